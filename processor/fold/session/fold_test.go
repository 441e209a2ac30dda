package session

import (
	"bytes"
	"strconv"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

func TestAPingAsksAndChangesNothing(t *testing.T) {
	r := newRuntime(policy.Default(), habits{})
	ping := func(agent string, want events.Action) {
		t.Helper()
		before := r.state.Encode(nil)
		got := r.send(events.Event{Type: events.Ping, AgentID: agent, Await: true})
		if len(got) != 1 || got[0].Action != want || !bytes.Equal(before, r.state.Encode(nil)) {
			t.Errorf("got %+v, want %s and no change", got, want)
		}
	}
	ping("", events.Allow)
	if len(r.state.Encode(nil)) > 0 {
		t.Error("a session that was only asked about is stored")
	}
	r.goRound("a", []attempt{timeout}, func() {})
	ping("a", events.Stop)
	ping("b", events.Allow)
	r.goRound("", []attempt{timeout}, func() {})
	ping("b", events.Stop)
	r.clock = r.clock.AddDate(0, 0, 8)
	ping("a", events.Allow)
}

func TestUsageOutsideAnyRunIsOnlyCharged(t *testing.T) {
	p := policy.Default()
	var s State
	for i := range 600 {
		id := strconv.Itoa(i % 300)
		e := events.Event{Type: events.Usage, SessionID: events.Unattached + "key", ID: id, Step: events.Step(id), Cost: new(events.Dollar)}
		if out := new(Folder).Fold(p, &s, &e, 1); len(out.Commands) > 0 {
			t.Fatalf("got %+v", out.Commands)
		}
	}
	if got := s.Summary().Cost; got != 300*events.Dollar {
		t.Errorf("the cost is %s", got)
	}
}

func TestACallIDIsUniqueOnlyWithinItsStep(t *testing.T) {
	r := newRuntime(policy.Default(), habits{})
	call := func(step events.Step, tool string) {
		r.send(events.Event{Type: events.ToolCall, Step: step, CallID: "0", Tool: tool, Arguments: []byte("1")})
	}
	answers := func(step events.Step, want string) {
		t.Helper()
		r.send(events.Event{Type: events.ToolResult, Step: step, CallID: "0", Status: events.OK})
		if got := r.folder.out.Tool; got != want {
			t.Errorf("a result of step %q answered %q, want %q", step, got, want)
		}
	}
	call("1", "a")
	call("2", "b")
	call("3", "c")
	call("3", "d")
	answers("1", "a")
	answers("", "c")
	answers("", "d")
}

func TestASummaryTellsTheLatestCatchAndWhetherItStands(t *testing.T) {
	r := newRuntime(policy.Default(), habits{})
	r.try("", work(0))
	r.state.NoteOffset(7)
	if r.state.Caught() {
		t.Error("a healthy session is caught")
	}
	for range 3 {
		r.try("", timeout)
	}
	r.try("sibling", work(1))
	r.state.NoteOffset(20)
	must(t, r.state.Decode(r.state.Encode(nil)))
	sum := r.state.Summary()
	want := Catch{Action: events.Block, Reason: events.DoomLoop, Rule: "repeat_failing", Tool: "fetch", Time: r.clock, Evidence: "same call in 3 steps without progress"}
	if sum.Latest != want || sum.Observes != 1 || sum.Blocks != 1 || sum.Recovered || r.state.Place() != (Place{First: 7, Last: 20}) {
		t.Errorf("got %+v at %+v", sum, r.state.Place())
	}
	r.try("", work(2))
	if !r.state.Summary().Recovered {
		t.Error("progress is no recovery")
	}
}
