package transcript_test

import (
	"math"
	"os"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/transcript"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/replay"
	"github.com/doomstop/doomstop/sinks/report"
	"github.com/doomstop/doomstop/test/outside"
	"github.com/doomstop/doomstop/test/rig"
)

func TestLogsShapedLikeBugReportsCostWhatTheyShould(t *testing.T) {
	expected, err := os.ReadFile(outside.Path(t, "reports/expected.jsonl"))
	rig.Must(t, err)
	defaults, err := policy.Parse("policy", "")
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
			reader := &transcript.Reader{Problem: func(p *transcript.Problem) { t.Error(p) }}
			result, err := replay.Fold(t.Context(), replay.Files(reader, paths...), replay.Options{Policy: defaults})
			rig.Must(t, err)
			defer result.Close()

			var cost events.Money
			var calls int64
			rig.Must(t, result.Sessions(func(s *report.Session) error {
				cost += s.Cost
				calls += s.ToolCalls
				return nil
			}))
			rig.Equal(t, cost, events.Money(math.Round(c.Get("cost_usd").Float()*float64(events.Dollar))))
			if want := c.Get("tool_calls"); want.Exists() {
				rig.Equal(t, calls, want.Int())
			}
		})
	}
}
