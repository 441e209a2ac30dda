package corpus_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/outside"
	"github.com/doomstop/doomstop/test/rig"
)

// A want is a line of a folder's expected.jsonl.
type want struct {
	Name, Kind           string
	Observe, Block, Stop events.Step // of the first command with that action
	Quiet                bool
	ActsBy               int           `json:"acts_by"`
	Cost                 *events.Money `json:"cost_usd"`
	Reason               events.Reason
}

func TestLoopsAndWorkThatResemblesThem(t *testing.T) { checkCases(t, "testdata/loops") }

func TestOutsideCases(t *testing.T) {
	for _, dir := range []string{"cases", "loops", "reports"} {
		checkCases(t, outside.Path(t, dir))
	}
}

func checkCases(t *testing.T, dir string) {
	expected, err := os.ReadFile(filepath.Join(dir, "expected.jsonl"))
	rig.Must(t, err)
	for line := range bytes.Lines(expected) {
		var w want
		rig.Must(t, json.Unmarshal(line, &w, json.MatchCaseInsensitiveNames(true)))
		if w.Kind != "" && w.Kind != "loop" {
			continue
		}
		t.Run(w.Name, func(t *testing.T) {
			policy, _ := os.ReadFile(filepath.Join(dir, w.Name+".policy.yaml"))
			files, _ := filepath.Glob(filepath.Join(dir, w.Name+".jsonl*"))
			whole := fold(t, string(policy), asItCame, files...)
			if len(whole) != 1 {
				t.Fatalf("%v holds %d sessions", files, len(whole))
			}
			for _, s := range whole {
				w.check(t, s)
			}
			sameCommands(t, whole, fold(t, string(policy), concealed, files...))
		})
	}
}

func (w *want) check(t *testing.T, s *session) {
	for action, step := range map[events.Action]events.Step{events.Observe: w.Observe, events.Block: w.Block, events.Stop: w.Stop} {
		if got := s.first(action).Step; step != "" && got != step {
			t.Errorf("first %s at step %q, want %s", action, got, step)
		}
	}
	act := s.first(events.Block, events.Stop)
	actedAt, _ := strconv.Atoi(string(act.Step))
	if w.Quiet && act.Action != "" || w.ActsBy > 0 && (actedAt == 0 || actedAt > w.ActsBy) {
		t.Errorf("got %q for %s at step %q, want %+v", act.Action, act.Rule, act.Step, *w)
	}
	if got := s.first(events.Stop).Reason; w.Reason != "" && got != w.Reason {
		t.Errorf("stopped for %q, want %s", got, w.Reason)
	}
	if w.Cost != nil && s.Cost != *w.Cost {
		t.Errorf("cost %s, want %s", s.Cost, w.Cost)
	}
}
