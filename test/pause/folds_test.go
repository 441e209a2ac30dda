package pause_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/rig"
	"github.com/doomstop/doomstop/test/seeded"
)

func TestAPauseIsOneTenantsAndNeedsThePolicy(t *testing.T) {
	w := newWorld(t, pausable)
	for range 20 {
		w.call(call{session: fmt.Sprint("one of four ", w.offset/2%4), fails: true})
		w.wait(time.Second)
	}
	rig.Equal(t, w.paused(), false)
	w.breakDown(call{})
	answer := w.call(call{session: "s"})
	rig.Equal(t, answer.Action, events.Block)
	rig.Equal(t, answer.Reason, events.ToolPaused)
	rig.Contains(t, answer.Message, "down for everyone", "other work")
	rig.Contains(t, answer.Evidence, "calls failed within 1m")
	rig.Equal(t, w.call(call{tenant: "globex", session: "s"}).Action, events.Allow)
	rig.Equal(t, w.call(call{session: "unaware", unawaited: true}).Action, events.Observe)

	w.apply("")
	rig.Equal(t, w.paused(), false)
	rig.Contains(t, w.alerts[1].Summary, "the policy has changed")
	w.breakDown(call{})
	rig.Equal(t, w.call(call{session: "s"}).Action, events.Allow)
}

func TestACasePausesOnlyTheCallsThatItMatches(t *testing.T) {
	w := newWorld(t, `tools: {fetch: {when: [
		{arguments: {url: "https://billing/*"}, pause_when_failing: true},
		{arguments: {url: "https://mail/*"}, pause_when_failing: true}]}}`)
	w.breakDown(call{arguments: `{"url":"https://other/1"}`})
	rig.Equal(t, w.paused(), false)
	w.breakDown(call{arguments: `{"url":"https://billing/1"}`})
	rig.Equal(t, w.circuits[0].Calls, `{"url":"https://billing/*"}`)
	rig.Equal(t, w.call(call{session: "s", arguments: `{"url":"https://billing/2"}`}).Action, events.Block)
	rig.Equal(t, w.call(call{session: "s", arguments: `{"url":"https://mail/2"}`}).Action, events.Allow)
	rig.Equal(t, w.call(call{session: "s", arguments: `{"url":"https://other/2"}`}).Action, events.Allow)
}

func TestShadowModeSaysWhatWouldHaveBeenPaused(t *testing.T) {
	w := newWorld(t, "enforce: false\n"+pausable)
	w.breakDown(call{})
	for _, c := range []events.Command{*w.circuits[0], w.call(call{session: "s", unawaited: true})} {
		rig.Equal(t, c.Action, events.Observe)
		rig.Equal(t, c.Shadow && c.Would != "", true)
	}
	w.wait(time.Hour)
	rig.Contains(t, w.alerts[0].Summary, "would have been paused")
	rig.Contains(t, w.alerts[1].Summary, "1 call would have been spared")
}

func TestRecoveryLiftsOnlyTheStopsForThatTool(t *testing.T) {
	w := newWorld(t, "max_steps: 12\n"+pausable)
	w.breakDown(call{})
	same := `{"invoice":1}`
	var told []events.Action
	for range 6 {
		told = append(told, w.call(call{session: "insists", arguments: same}).Action)
	}
	rig.Equal(t, fmt.Sprint(told), "[block block block block block stop]")
	for range 4 {
		w.call(call{session: "gave up", arguments: same})
	}
	w.call(call{session: "capped", arguments: same})
	for range 8 {
		w.call(call{session: "capped", arguments: same})
		w.send(&events.Event{Type: events.Usage, Tenant: "acme", SessionID: "capped", Step: events.StepNumber(int(w.offset))})
		w.send(&events.Event{Type: events.Usage, Tenant: "acme", SessionID: "capped", Step: events.StepNumber(int(w.offset))})
	}
	w.traffic(call{}, 10, 35*time.Second)

	rig.Equal(t, w.paused(), false)
	rig.Equal(t, fmt.Sprint(w.resumed), "[insists]")
	rig.Equal(t, w.call(call{session: "insists", arguments: same}).Action, events.Allow)
	rig.Equal(t, w.call(call{session: "gave up", arguments: same}).Action, events.Allow)
	rig.Equal(t, w.call(call{session: "capped"}).Reason, events.MaxSteps)
}

func TestFewCallsProbeAtAnyPaceAndTheRestGrowsToABound(t *testing.T) {
	for _, template := range []call{{fails: true}, {slow: true}} {
		for _, perSecond := range []int{2, 30, 2000} {
			w := newWorld(t, pausable)
			w.breakDown(call{})
			w.wait(30*time.Second - totalsEvery)
			if ran := w.traffic(template, perSecond, 6*time.Second); ran < 3 || ran > 6 {
				t.Errorf("%d calls of %d a second probed: %+v", ran, perSecond, template)
			}
		}
	}
	w := newWorld(t, pausable)
	w.breakDown(call{})
	w.traffic(call{fails: true}, 1, 20*time.Minute)
	var rests []time.Duration
	for _, c := range w.circuits {
		rests = append(rests, c.RetryAt.Sub(c.Time).Truncate(time.Second))
	}
	rig.Equal(t, fmt.Sprint(rests[:8]), "[30s 45s 1m7s 1m41s 2m31s 3m47s 5m0s 5m0s]")
}

func TestAWindowFullOfSuccessesDoesNotHideAnOutage(t *testing.T) {
	w := newWorld(t, pausable)
	w.traffic(call{}, 33, time.Minute)
	w.traffic(call{fails: true}, 1000, 500*time.Millisecond) // a blip
	w.traffic(call{}, 33, 5*time.Second)
	rig.Equal(t, w.paused(), false)
	if ran := w.traffic(call{fails: true}, 33, 10*time.Second); ran > 2*33 {
		t.Errorf("%d calls failed before the pause", ran)
	}
}

func TestOldFailuresInABacklogPauseNothing(t *testing.T) {
	w := newWorld(t, pausable)
	for n := range 10 {
		w.call(call{session: fmt.Sprint(n), fails: true})
	}
	w.clock += time.Hour.Milliseconds()
	w.flush()
	rig.Equal(t, w.paused(), false)
}

func TestAPauseLapsesWithoutTheFleetFold(t *testing.T) {
	w := newWorld(t, pausable)
	w.breakDown(call{})
	w.clock = w.circuits[0].Until.UnixMilli()
	rig.Equal(t, w.call(call{session: "s"}).Action, events.Allow)
}

type result struct {
	at      int64
	session string
	failed  bool
}

// evidenceAt reports whether some span that ends with the results, and is no longer than the window,
// has enough failing sessions and a high enough rate. A span shorter than the window needs 30 calls.
func evidenceAt(results []result, rule *policy.Pause) bool {
	end := results[len(results)-1].at
	window := rule.Window.Milliseconds()
	var calls, failed float64
	sessions := map[string]bool{}
	for i, r := range slices.Backward(results) {
		if end-r.at > window+totalsEvery.Milliseconds() {
			break
		}
		calls++
		if r.failed {
			failed++
			sessions[r.session] = true
		}
		wholeWindow := i == 0 || end-results[i-1].at >= window*9/10-totalsEvery.Milliseconds()
		if (wholeWindow || calls >= 30) && int64(len(sessions)) >= rule.Sessions && failed/calls >= rule.ErrorRate {
			return true
		}
	}
	return false
}

func TestAPauseNeedsItsErrorRateAndAlwaysEnds(t *testing.T) {
	began := 0
	seeded.Check(t, func(t *rapid.T) {
		w := newWorld(t, fmt.Sprintf("tools: {fetch: {pause_when_failing: {sessions: %d, error_rate: %v, window: %ds, rest: %ds}}}",
			rapid.IntRange(1, 6).Draw(t, "sessions"), rapid.SampledFrom([]float64{0.3, 0.8, 1}).Draw(t, "rate"),
			rapid.IntRange(1, 60).Draw(t, "window"), rapid.IntRange(1, 30).Draw(t, "rest")))
		rule := w.policy.For("acme").Tool("fetch").Pause
		chance := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		var results []result
		for range rapid.IntRange(1, 6).Draw(t, "spells") {
			share := rapid.SampledFrom([]float64{0, 0.2, 0.6, 0.9, 1}).Draw(t, "share")
			gap := time.Duration(rapid.SampledFrom([]int{50, 400, 5000}).Draw(t, "gap")) * time.Millisecond
			for range rapid.IntRange(1, 50).Draw(t, "calls") {
				c := call{session: fmt.Sprint(chance.IntN(40)), fails: chance.Float64() < share}
				if !refuses(w.call(c)) {
					results = append(results, result{at: w.clock, session: c.session, failed: c.fails})
				}
				before := len(w.alerts)
				w.wait(gap)
				if !slices.ContainsFunc(w.alerts[before:], func(a *events.Alert) bool { return a.Status == events.Firing }) {
					continue
				}
				began++
				if !evidenceAt(results, rule) {
					t.Fatalf("paused under its threshold: %s", w.alerts[before].Summary)
				}
			}
			w.restart()
		}
		if !w.paused() {
			return
		}
		// A trial that has begun may have had its failures already, so one more rest may follow.
		rest := w.circuits[len(w.circuits)-1].RetryAt.Sub(w.circuits[len(w.circuits)-1].Time)
		bound := rest*5/2 + 2*rule.Rest + 3*time.Second
		if rapid.Bool().Draw(t, "somebody calls") {
			for end := w.clock + bound.Milliseconds(); w.paused() && w.clock < end; w.wait(rule.Rest / 10) {
				w.call(call{session: fmt.Sprint("new ", w.offset)})
			}
		} else {
			w.wait(bound)
		}
		if w.paused() || refuses(w.call(call{session: "last"})) || w.alerts[len(w.alerts)-1].Status != events.Resolved {
			t.Fatalf("still paused after %s", bound)
		}
	})
	if began < 20 {
		t.Errorf("only %d pauses were tried", began)
	}
}
