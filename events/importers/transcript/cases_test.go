package transcript_test

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/importers/transcript"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/replay"
	"github.com/doomstop/doomstop/processor/replay/report"
	"github.com/doomstop/doomstop/test/outside"
	"github.com/doomstop/doomstop/test/rig"
)

// replayed folds logs under the default policy, and gives their sessions.
func replayed(t *testing.T, paths ...string) (sessions []report.Session) {
	defaults, err := policy.Parse("policy", "")
	rig.Must(t, err)
	reader := &transcript.Reader{Problem: func(p *transcript.Problem) { t.Error(p) }}
	result, err := replay.Fold(t.Context(), replay.Files(reader, paths...), replay.Options{Policy: defaults})
	rig.Must(t, err)
	defer result.Close()
	rig.Must(t, result.Sessions(func(s *report.Session) error {
		sessions = append(sessions, *s)
		return nil
	}))
	return sessions
}

func TestLogsShapedLikeBugReportsCostWhatTheyShould(t *testing.T) {
	expected, err := os.ReadFile(outside.Path(t, "reports/expected.jsonl"))
	rig.Must(t, err)
	cases := gjson.GetBytes(expected, `..#(kind=="log")#`).Array()
	if len(cases) == 0 {
		t.Fatal("there are no cases")
	}
	for _, c := range cases {
		t.Run(c.Get("name").Str, func(t *testing.T) {
			var paths []string
			for _, file := range c.Get("files").Array() {
				paths = append(paths, outside.Path(t, "reports/"+file.Str))
			}
			var cost events.Money
			var calls int64
			for _, s := range replayed(t, paths...) {
				cost += s.Cost
				calls += s.ToolCalls
			}
			rig.Equal(t, cost, events.Money(math.Round(c.Get("cost_usd").Float()*float64(events.Dollar))))
			if want := c.Get("tool_calls"); want.Exists() {
				rig.Equal(t, calls, want.Int())
			}
		})
	}
}

func interrupted(sessions []report.Session) bool {
	return slices.ContainsFunc(sessions, func(s report.Session) bool { return s.Worst == events.Block || s.Worst == events.Stop })
}

// word is new for each n, in letters, since the rules take digits for details.
func word(n int) string { return strings.Repeat(string(rune('a'+n%26)), 3+n/26) }

func TestAgentsWhoseCallsAreTextAreJudged(t *testing.T) {
	for name, c := range map[string]struct{ envelope, step string }{
		"a chat": {
			`{"messages":[{"role":"user","content":"Go."}%s]}`,
			`,{"role":"assistant","content":"<code>fetch('WORD')</code>"},{"role":"user","content":"Error: there is no WORD"}`,
		},
		"mini-swe-agent": {
			`{"trajectory_format":"mini-swe-agent-1","messages":[{"role":"user","content":"Go."}%s]}`,
			`,{"role":"assistant","content":"` + "```bash\\ncat WORD\\n```" + `"},{"role":"user","content":"<returncode>0</returncode> WORD"}`,
		},
		"SWE-agent": {`{"trajectory":[{"action":"ls"}%s]}`, `,{"action":"cat WORD","observation":"WORD"}`},
		"ATIF": {
			`{"schema_version":"ATIF-v1.2","steps":[{"source":"user","message":"Go."}%s]}`,
			`,{"source":"agent","message":"cat WORD","observation":{"results":[{"content":"WORD"}]}}`,
		},
	} {
		for _, stuck := range []bool{true, false} {
			var steps strings.Builder
			for n := range 12 {
				if stuck {
					n = 0
				}
				steps.WriteString(strings.ReplaceAll(c.step, "WORD", word(n)))
			}
			if interrupted(replayed(t, rig.File(t, "log.json", fmt.Sprintf(c.envelope, &steps)))) != stuck {
				t.Errorf("%s: stuck is %v, and it was judged otherwise", name, stuck)
			}
		}
	}
}

func TestAnImageBesideAResultIsPartOfIt(t *testing.T) {
	for name, c := range map[string]struct{ envelope, step string }{
		"Claude Code": {
			`{"type":"user","sessionId":"s","uuid":"u","message":{"content":"Go."}}%s`,
			`
			{"type":"assistant","sessionId":"s","uuid":"aSTEP","message":{"id":"mSTEP","content":[{"type":"tool_use","id":"cSTEP","name":"shot","input":{}}]}}
			{"type":"user","sessionId":"s","uuid":"rSTEP","message":{"content":[{"type":"tool_result","tool_use_id":"cSTEP","content":"Done."},{"type":"image","source":{"data":"IMAGE"}}]}}`,
		},
		"Gemini CLI": {
			`{"sessionId":"s","projectHash":"p"}%s`,
			`
			{"id":"mSTEP","type":"gemini","toolCalls":[{"id":"cSTEP","name":"shot","args":{},"status":"success","result":[{"functionResponse":{"id":"cSTEP","response":{"output":"Done."}}},{"inlineData":{"data":"IMAGE"}}]}]}`,
		},
		"opencode": {
			`{"info":{"id":"s"},"messages":[{"info":{"id":"u","role":"user"},"parts":[]}%s]}`,
			`,{"info":{"id":"mSTEP","role":"assistant"},"parts":[{"type":"tool","callID":"cSTEP","tool":"shot","state":{"status":"completed","input":{},"output":"Done.","attachments":[{"id":"fSTEP","url":"data:IMAGE"}]}}]}`,
		},
		"Copilot CLI": {
			`{"type":"session.start","data":{"sessionId":"s"}}%s`,
			`
			{"type":"assistant.message","data":{"toolRequests":[{"toolCallId":"cSTEP","name":"shot","arguments":{}}]}}
			{"type":"tool.execution_complete","data":{"toolCallId":"cSTEP","result":{"content":"Done.","binaryResultsForLlm":[{"type":"image","assetId":"sha256:IMAGE"}]}}}`,
		},
		"OpenHands": {
			`[{"id":0,"source":"user","action":"message","args":{"content":"Go."}}%s]`,
			`,{"id":1STEP,"source":"agent","action":"browse_interactive","args":{"browser_actions":"scroll(0, 400)"}}` +
				`,{"id":20STEP,"source":"agent","observation":"browse","cause":1STEP,"content":"Done.","extras":{"screenshot":"IMAGE"}}`,
		},
	} {
		for _, stuck := range []bool{true, false} {
			var steps strings.Builder
			for n := range 8 {
				image := word(n)
				if stuck {
					image = word(0)
				}
				steps.WriteString(strings.NewReplacer("STEP", fmt.Sprint(n), "IMAGE", image).Replace(c.step))
			}
			if interrupted(replayed(t, rig.File(t, "log.json", fmt.Sprintf(c.envelope, &steps)))) != stuck {
				t.Errorf("%s: stuck is %v, and it was judged otherwise", name, stuck)
			}
		}
	}
}

func TestLogsShapedLikeBugReportsGetTheRightVerdict(t *testing.T) {
	expected, err := os.ReadFile(outside.Path(t, "reports/logs/expected.jsonl"))
	rig.Must(t, err)
	for line := range strings.Lines(string(expected)) {
		c := gjson.Parse(line)
		sessions := replayed(t, outside.Path(t, "reports/logs/"+c.Get("files.0").Str))
		if len(sessions) == 0 || interrupted(sessions) != c.Get("acts").Bool() {
			t.Errorf("%s: got %+v. %s", c.Get("name"), sessions, c.Get("why"))
		}
	}
}

func TestAFooterAfterAResultHidesNoLoop(t *testing.T) {
	var steps strings.Builder
	for n := range 5 {
		fmt.Fprintf(&steps, `,{"role":"assistant","tool_calls":[{"id":"c%d","function":{"name":"read","arguments":"{}"}}]},
			{"role":"tool","tool_call_id":"c%[1]d","content":"helo"},
			{"role":"user","content":"<environment_details>\nContext used: %[1]d00 tokens\n</environment_details>"}`, n)
	}
	if !interrupted(replayed(t, rig.File(t, "log.json", `{"messages":[{"role":"user","content":"Go."}`+steps.String()+"]}"))) {
		t.Error("the loop ran on")
	}
}
