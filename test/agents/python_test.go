package agents_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/programs"
	"github.com/doomstop/doomstop/test/rig"
)

// guidingPolicy advises at a call's second failure, and escalates at the next.
const guidingPolicy = `
rules: {repeat_failing: {steer: 2, escalate: 3, block: 4}}
escalation: {model: gpt-5, max: 1}
`

// runPython runs a framework with its adapter, and returns what it printed and how often its tool ran.
func runPython(w *world, framework, variant string) (output string, runs int) {
	p := programs.Python(w.t, "testdata/python/with_"+framework+".py", w.direct()).Set("DOOMSTOP_URL=" + w.url)
	return strings.TrimSpace(p.Run(variant).Succeeds()), p.Runs()
}

func TestPythonFrameworksAreStopped(t *testing.T) {
	for framework, variants := range map[string][]string{
		"langchain":     {"streaming", "responses async"},
		"openai_agents": {"responses", "chat streaming"},
		"pydantic_ai":   {"responses", "chat streaming"},
	} {
		for _, variant := range variants {
			t.Run(framework+" "+variant, func(t *testing.T) {
				w := newWorld(t, "", nil)
				output, runs := runPython(w, framework, variant)
				rig.Equal(t, output, "doom_loop "+model.FinalAnswer)
				rig.Equal(t, runs, 2)
				requests := w.model.Requests()
				rig.Equal(t, len(requests), 7)
				if last := requests[6]; !last.ToolsOff || !slices.Contains(last.Tools, "fetch_invoice") || !last.Told("was not run") {
					t.Errorf("the final request must keep its tools, forbid them and say why:\n%s", last.Body)
				}
				w.awaitCharged()
			})
		}
	}
}

func TestPythonFrameworksAreSteeredAndEscalated(t *testing.T) {
	for _, framework := range []string{"langchain", "openai_agents", "pydantic_ai"} {
		t.Run(framework, func(t *testing.T) {
			w := newWorld(t, guidingPolicy, nil)
			runPython(w, framework, "responses")
			advice := w.AwaitCommand("advice", func(c *events.Command) bool { return c.Advice != "" }).Advice
			var models []string
			var before []model.Item
			for i, request := range w.model.Requests() {
				models = append(models, request.Model)
				if request.Told(advice) != (i >= 2) {
					t.Errorf("the advice is due from the third request on, and this is number %d:\n%s", i+1, request.Body)
				}
				same := func(a, b model.Item) bool { return a.Role == b.Role && a.Text == b.Text }
				if !slices.EqualFunc(before, request.History[:len(before)], same) {
					t.Errorf("request %d changes the history:\n%s", i+1, request.Body)
				}
				before = request.History
			}
			rig.Equal(t, strings.Join(models, " "), "gpt-4.1 gpt-4.1 gpt-4.1 gpt-5 gpt-4.1 gpt-4.1 gpt-4.1")
			w.awaitCharged()
		})
	}
}

func TestAPythonAgentThatRunsAsAToolIsASubAgent(t *testing.T) {
	delegating := func(r *model.Request) model.Reply {
		switch {
		case !slices.Contains(r.Tools, "delegate"):
			return model.Failing(r)
		case len(r.Results()) == 0:
			return model.Reply{Calls: []model.Call{{Tool: "delegate", Args: `{"input":"Fetch it."}`}}}
		}
		return model.Reply{Text: "The clerk said: " + r.Results()[0].Text}
	}
	for _, framework := range []string{"openai_agents", "pydantic_ai"} {
		t.Run(framework, func(t *testing.T) {
			w := newWorld(t, "", delegating)
			output, runs := runPython(w, framework, "nested")
			rig.Equal(t, output, "None The clerk said: "+model.FinalAnswer)
			rig.Equal(t, runs, 2)
			rig.Equal(t, w.awaitStop(events.DoomLoop).Scope, events.ScopeAgent)
			w.awaitCharged()
		})
	}
}
