package agents_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/programs"
	"github.com/doomstop/doomstop/test/rig"
)

// Both kinds of smolagents send results as user messages, and keep no tool call in their histories.
var crews = []string{"CodeAgent", "ToolCallingAgent", "CrewAI"}

const allPaid = "All the invoices are paid."

// fetching fetches one invoice so many times, in the way that each kind of agent wants, and then
// answers. It answers in plain words if it is told to stop, which CodeAgent cannot parse.
func fetching(kind, id string, times int64) model.Script {
	var steps atomic.Int64
	return func(r *model.Request) model.Reply {
		step := steps.Add(1)
		last := r.History[len(r.History)-1]
		code := func(line string) model.Reply {
			return model.Reply{Text: fmt.Sprintf("Thought: this is step %d.\n<code>\n%s\n</code>", step, line)}
		}
		switch done := step > times; {
		case (&model.Request{History: []model.Item{last}}).Told("This run has been stopped"):
			return model.Reply{Text: model.FinalAnswer}
		case done && kind == "CodeAgent":
			return code(fmt.Sprintf("final_answer(%q)", allPaid))
		case done && slices.Contains(r.Tools, "final_answer"):
			return model.Reply{Calls: []model.Call{{Tool: "final_answer", Args: fmt.Sprintf(`{"answer":%q}`, allPaid)}}}
		case done:
			return model.Reply{Text: allPaid}
		case kind == "CodeAgent":
			return code(fmt.Sprintf("print(fetch_invoice(id=%q))", id))
		}
		return model.Reply{Calls: []model.Call{{Tool: "fetch_invoice", Args: fmt.Sprintf(`{"id":%q}`, id)}}}
	}
}

func TestGatewayStopsACrewByItsURLAlone(t *testing.T) {
	for _, kind := range crews {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t, "", fetching(kind, "INV-1", 30))
			p := programs.Crew(t, "testdata/gateway/run_crew.py", w.gateway())
			result := p.Run(kind, prompt)

			steps := len(w.model.Requests())
			t.Logf("the model took %d steps, and the tool ran %d times", steps, p.Runs())
			if steps > 12 || p.Runs() == 0 {
				t.Fatalf("the loop did not run, or was not stopped in time: %s", result)
			}
			w.awaitStop(events.DoomLoop)
			w.awaitCharged()
		})
	}
}

func TestGatewayLeavesAHealthyCrewAlone(t *testing.T) {
	const invoices = 20
	for _, kind := range crews {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t, "", fetching(kind, "next", invoices))
			p := programs.Crew(t, "testdata/gateway/run_crew.py", w.gateway())
			rig.Contains(t, p.Run(kind, prompt).Succeeds(), allPaid)

			rig.Equal(t, p.Runs(), invoices)
			rig.Equal(t, len(w.model.Requests()), invoices+1)
			w.awaitCharged()
			commands, _ := w.Control()
			for _, command := range commands {
				rig.Equal(t, command.Action, events.Allow)
			}
		})
	}
}
