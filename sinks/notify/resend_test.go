package notify

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
)

func (b bench) resend(receiver string, since time.Time, wantSent, wantEarlier int) {
	b.Helper()
	eventually(b.T, "the dead letters", func() bool {
		recent, earlier, err := givenUp(b.Context(), b.cluster, receiver, since)
		return err == nil && len(recent) == wantSent && earlier == wantEarlier
	})
	sent, earlier, err := Resend(b.Context(), b.cluster, receiver, since)
	if err != nil || sent != wantSent || earlier != wantEarlier {
		b.Fatalf("%d are sent again and %d left out, %v", sent, earlier, err)
	}
}

func TestAResendGoesToOneReceiverAndLeavesNoIncidentOpenThatHasResolved(t *testing.T) {
	b := newBench(t)
	var mended atomic.Bool
	var other inbox
	picky := inbox{answer: func(a *events.Alert) error {
		if a.Status == events.Firing && !mended.Load() {
			return &StatusError{Status: 400}
		}
		return nil
	}}
	b.start(Route{Name: "picky", Receiver: &picky}, Route{Name: "picky-too", Receiver: &other})
	b.publish(alert("over", events.Firing, ""), alert("open", events.Firing, ""), alert("over", events.Resolved, ""))
	picky.expect(t, "over resolved")
	mended.Store(true)

	b.resend("picky", time.Now().Add(time.Hour), 0, 2)
	b.resend("picky", time.Time{}, 2, 0)
	b.publish(alert("last", events.Firing, ""))
	picky.expect(t, "over resolved", "over firing", "open firing", "over resolved", "last firing")
	other.expect(t, "over firing", "open firing", "over resolved", "last firing")
}

func TestAfterA410NothingIsPostedUntilAResendOrANewAddress(t *testing.T) {
	b := newBench(t)
	var posts atomic.Int64
	gone := inbox{answer: func(*events.Alert) error {
		posts.Add(1)
		return &StatusError{Status: 410}
	}}
	for _, incident := range []string{"before a restart", "after it"} {
		running := b.start(Route{Name: "kept", Address: "a", Receiver: &gone}, Route{Name: "moved", Address: "a", Receiver: &gone})
		b.publish(alert(incident, events.Firing, ""))
		eventually(t, "both to give up and move on", func() bool {
			return running.metric("failures_total", "refused") == 2 && running.metric("pending_alerts", "kept")+running.metric("pending_alerts", "moved") == 0
		})
		running.stop()
	}
	if posts.Load() != 2 {
		t.Errorf("two receivers got %d posts", posts.Load())
	}

	var kept, moved inbox
	b.start(Route{Name: "kept", Address: "a", Receiver: &kept}, Route{Name: "moved", Address: "b", Receiver: &moved})
	b.resend("kept", time.Time{}, 2, 0)
	b.publish(alert("last", events.Firing, ""))
	kept.expect(t, "before a restart firing", "after it firing", "last firing")
	moved.expect(t, "last firing")
}
