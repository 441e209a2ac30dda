package session

import (
	"strconv"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

var timeout = attempt{tool: "fetch", arguments: "1", status: events.Failed, output: "timeout"}

// crowdOf returns the ids of a root and its sub-agents.
func crowdOf(subAgents int) []string {
	ids := []string{""}
	for i := range subAgents {
		ids = append(ids, strconv.Itoa(i))
	}
	return ids
}

func TestEachOfAFullCrowdClimbsTheLadder(t *testing.T) {
	r := newRuntime(policy.Default(), habits{})
	r.try("", work(0))
	for _, want := range []events.Action{events.Allow, events.Observe, events.Block, events.Block, events.Block, events.Stop, events.Stop} {
		for _, id := range crowdOf(policy.MaxAgentsLimit)[1:] {
			if got := r.try(id, timeout); got.Action != want || got.Scope == events.ScopeSession {
				t.Fatalf("step %d of %s got %+v, want %s", r.steps[id], id, got, want)
			}
		}
		must(t, r.state.Decode(r.state.Encode(nil)))
	}
	if sum := r.state.Summary(); sum.Stopped || len(sum.Stops) != policy.MaxAgentsLimit {
		t.Errorf("stopped is %t, with %d stops", sum.Stopped, len(sum.Stops))
	}
}

func TestEachOfAFullCrowdHasItsStepCap(t *testing.T) {
	p, err := policy.Parse("policy", "max_steps: 4")
	must(t, err)
	r := newRuntime(p, habits{})
	for step := 1; step <= 4; step++ {
		for _, id := range append(crowdOf(policy.MaxAgentsLimit)[1:], "") {
			if got := r.try(id, work(step)); (got.Reason == events.MaxSteps && got.Action == events.Stop) != (step == 4) {
				t.Fatalf("step %d of %s got %+v", step, id, got)
			}
		}
	}
}

// All the calls are out before any result, and then everything comes a second time.
func TestAFullCrowdLosesNoCallEventOrResponse(t *testing.T) {
	p := policy.Default()
	var s State
	var folder Folder
	var batch []events.Event
	agents := crowdOf(policy.MaxAgentsLimit)
	for _, id := range agents {
		batch = append(batch,
			events.Event{Type: events.Usage, ID: "u" + id, AgentID: id, Step: "1", ResponseID: "r" + id, Cost: new(events.Money(1))},
			events.Event{Type: events.ToolCall, ID: "c" + id, AgentID: id, Step: "1", CallID: "c" + id, Tool: "t" + id})
	}
	for _, id := range agents {
		batch = append(batch,
			events.Event{Type: events.ToolResult, ID: "o" + id, CallID: "c" + id, Status: events.OK},
			events.Event{Type: events.Usage, ID: "final" + id, AgentID: id, Step: "1", ResponseID: "r" + id, Cost: new(events.Money(2))})
	}
	for round := range 2 {
		for i, e := range batch {
			out := folder.Fold(p, &s, &e, 1)
			if out.Repeat != (round == 1) || round == 0 && e.Type == events.ToolResult && out.Tool != "t"+e.ID[1:] {
				t.Fatalf("round %d: %+v gave %+v", round, e, out)
			}
			if i%100 == 0 {
				must(t, s.Decode(s.Encode(nil)))
			}
		}
	}
	if got := s.Summary().Cost; got != events.Money(2*len(agents)) {
		t.Errorf("the cost is %s", got)
	}
}

func TestMoreActiveAgentsThanCanBeWatchedStopTheSession(t *testing.T) {
	for _, subAgents := range []int{policy.MaxAgentsLimit + 1, 3 * policy.MaxAgentsLimit} {
		r := newRuntime(policy.Default(), habits{})
		for range 2 {
			for _, id := range crowdOf(subAgents) {
				r.try(id, timeout)
			}
		}
		if stops := r.state.Summary().Stops; len(stops) != 1 || stops[0].Reason != events.MaxAgents {
			t.Fatalf("%d sub-agents: %+v", subAgents, stops)
		}
		r.folder.Resume(r.policy, &r.state, Order{ID: "resume"}, r.clock.UnixMilli())
		if got := r.try("0", timeout); got.Action != events.Allow {
			t.Errorf("after a resume: %+v", got)
		}
	}
}

func TestFinishedSubAgentsMakeRoom(t *testing.T) {
	r := newRuntime(policy.Default(), habits{})
	for range 6 {
		r.try("stuck", timeout)
	}
	for _, id := range crowdOf(4 * policy.MaxAgentsLimit) {
		if got := r.try(id, work(1)); got.Action != events.Allow {
			t.Fatalf("%s got %+v", id, got)
		}
	}
	if got := r.try("1", work(2)); got.Action != events.Allow {
		t.Errorf("one that came back got %+v", got)
	}
	if got := r.try("stuck", timeout); got.Action != events.Stop || got.Scope != events.ScopeAgent {
		t.Errorf("the stopped one got %+v", got)
	}
}

func BenchmarkCrowd(b *testing.B) {
	p, err := policy.Parse("policy", "max_steps: off")
	must(b, err)
	for _, subAgents := range []int{1, policy.MaxAgentsLimit} {
		b.Run(strconv.Itoa(subAgents), func(b *testing.B) {
			r := newRuntime(p, habits{namesAgent: true})
			agents := crowdOf(subAgents)
			for i := 0; b.Loop(); i++ {
				r.try(agents[i%len(agents)], attempt{tool: "edit", arguments: strconv.Itoa(i), status: events.OK, output: "done"})
			}
		})
	}
}
