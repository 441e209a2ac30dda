package agents_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/programs"
	"github.com/doomstop/doomstop/test/rig"
)

const endedInALoop = `{"text":"` + model.FinalAnswer + `","reason":"doom_loop"}` + "\n"

// An sdk is a script of testdata/typescript, and the way in which it is run.
type sdk struct{ script, way string }

func forEachSDK(t *testing.T, test func(t *testing.T, s sdk)) {
	for _, script := range []string{"ai", "openrouter"} {
		for _, way := range []string{"whole", "stream"} {
			t.Run(script+"/"+way, func(t *testing.T) { test(t, sdk{script: script, way: way}) })
		}
	}
}

// run returns what the script printed, and how often its tool ran.
func (s sdk) run(w *world) (output string, runs int) {
	p := programs.TypeScript(w.t, "testdata/typescript/"+s.script+".mjs", w.direct()).Set("DOOMSTOP_URL=" + w.url)
	return p.Run(s.way, prompt).Succeeds(), p.Runs()
}

func TestTypeScriptEndsALoop(t *testing.T) {
	forEachSDK(t, func(t *testing.T, s sdk) {
		w := newWorld(t, "", nil)
		output, runs := s.run(w)
		rig.Equal(t, output, endedInALoop)
		rig.Equal(t, runs, 2)

		requests := w.model.Requests()
		rig.Equal(t, len(requests), 7)
		rig.Equal(t, requests[6].Tools, []string{"fetch_invoice"})
		checkTruthful(t, requests[6], runs)
		w.awaitCharged()
	})
}

func TestTypeScriptKeepsTheRunsOfOneAgentApart(t *testing.T) {
	w := newWorld(t, "", nil)
	output, runs := sdk{script: "ai", way: "agent"}.run(w)
	rig.Equal(t, output, endedInALoop+endedInALoop)
	rig.Equal(t, runs, 4)
	w.awaitCharged()
}

func TestTypeScriptChargesAStreamWhoseCallerExitsWithItsText(t *testing.T) {
	answering := func(*model.Request) model.Reply { return model.Reply{Text: "Done."} }
	for name, script := range map[string]model.Script{"an answer": answering, "a stop": nil} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "", script)
			sdk{script: "ai", way: "text"}.run(w)
			w.awaitCharged()
		})
	}
}

func TestTypeScriptThrowsAStopWithNoFinalResponse(t *testing.T) {
	forEachSDK(t, func(t *testing.T, s sdk) {
		w := newWorld(t, "allow_final_response: false", nil)
		output, _ := s.run(w)
		rig.Equal(t, output, `{"thrown":"doom_loop"}`+"\n")
		rig.Equal(t, len(w.model.Requests()), 6)
		w.awaitCharged()
	})
}

func TestTypeScriptEndsALoopOfInvalidCalls(t *testing.T) {
	script := func(r *model.Request) model.Reply {
		reply := model.Failing(r)
		for i := range reply.Calls {
			reply.Calls[i].Args = `{"number":1}`
		}
		return reply
	}
	forEachSDK(t, func(t *testing.T, s sdk) {
		output, runs := s.run(newWorld(t, "", script))
		rig.Equal(t, output, endedInALoop)
		rig.Equal(t, runs, 0)
	})
}

func TestTypeScriptSteersAndEscalates(t *testing.T) {
	const policy = `
rules: {repeat_failing: {observe: 2, steer: 3, escalate: 4, block: 5, stop: 7}}
escalation: {model: gpt-4.1, max: 1}
`
	forEachSDK(t, func(t *testing.T, s sdk) {
		w := newWorld(t, policy, nil)
		output, _ := s.run(w)
		rig.Equal(t, output, endedInALoop)

		var escalated []int
		var before []model.Item
		requests := w.model.Requests()
		for i, request := range requests {
			if request.Model == "gpt-4.1" {
				escalated = append(escalated, i+1)
			}
			rig.Equal(t, append(before[:0:0], request.History[:len(before)]...), before)
			before = request.History
		}
		rig.Equal(t, escalated, []int{5})
		last := func(request *model.Request) string { return request.History[len(request.History)-1].Role }
		rig.Equal(t, []string{last(requests[2]), last(requests[3])}, []string{"tool", "user"})
		w.awaitCharged()
	})
}

// compile compiles a program's script, strictly, against the packed client's types.
func compile(t *testing.T, p *programs.Program) {
	tools := programs.NodeModules(t, filepath.Join(rig.Root(t), "clients", "typescript"))
	p.Command(filepath.Join(tools, ".bin", "tsc"), "--strict", "--skipLibCheck", "--module", "nodenext", p.Args[1]).Succeeds()
}

func TestTypeScriptKeepsTypes(t *testing.T) {
	compile(t, programs.TypeScript(t, "testdata/typescript/types.mts", programs.Endpoint{}))
}

func TestTypeScriptExamples(t *testing.T) {
	rig.Need(t, "node", "npm")
	loopback, err := filepath.Abs("testdata/typescript/loopback.mjs")
	rig.Must(t, err)
	for i, example := range rig.Examples(t, "ts") {
		t.Run(fmt.Sprint(i+1), func(t *testing.T) {
			// The examples keep the default timeouts, so on a loaded machine an answer may come too late.
			var output string
			for range 3 {
				w := newWorld(t, "", nil)
				p := programs.TypeScript(t, rig.File(t, "example.mts", example), w.direct())
				p.Set("DOOMSTOP_URL="+w.url, "OPENROUTER_API_KEY=dummy")
				compile(t, p)
				output = p.Command("node", "--import", loopback, "example.mjs").Succeeds()
				if strings.Count(output, "fetching INV-1") == 2 && strings.HasSuffix(output, "doom_loop\n") {
					return
				}
			}
			t.Errorf("the example printed:\n%s", output)
		})
	}
}

// checkTruthful demands that the model hears of a refusal for the calls that were not run, and only for those.
func checkTruthful(t *testing.T, request *model.Request, runs int) {
	t.Helper()
	for i, result := range request.Results() {
		refused := strings.Contains(result.Text, "not run") || strings.Contains(result.Text, "has been stopped")
		if refused != (i >= runs) {
			t.Errorf("%d calls ran, and the model was told of call %d: %s", runs, i+1, result.Text)
		}
	}
}
