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
