package session

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/outside"
)

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestOutsideCases(t *testing.T) {
	dir := outside.Path(t, "cases")
	for line := range bytes.Lines(readFile(t, filepath.Join(dir, "expected.jsonl"))) {
		var want struct {
			Name                 string
			Observe, Block, Stop events.Step
			Quiet                bool
			ActsBy               int           `json:"acts_by"`
			Cost                 *events.Money `json:"cost_usd"`
			Reason               events.Reason
		}
		if err := json.Unmarshal(line, &want, json.MatchCaseInsensitiveNames(true)); err != nil {
			t.Fatal(err)
		}
		t.Run(want.Name, func(t *testing.T) {
			text, _ := os.ReadFile(filepath.Join(dir, want.Name+".policy.yaml"))
			p, err := policy.Parse("policy", string(text))
			if err != nil {
				t.Fatal(err)
			}
			var s State
			first, actedAt := map[events.Action]events.Command{}, 0
			for line := range bytes.Lines(readFile(t, filepath.Join(dir, want.Name+".jsonl"))) {
				e, err := events.Decode(line)
				if err != nil {
					t.Fatal(err)
				}
				for _, c := range new(Folder).Fold(p, &s, e, 0).Commands {
					if _, ok := first[c.Action]; !ok {
						first[c.Action] = c
					}
					if actedAt == 0 && (c.Action == events.Block || c.Action == events.Stop) {
						actedAt = int(s.steps)
					}
				}
			}
			for action, step := range map[events.Action]events.Step{events.Observe: want.Observe, events.Block: want.Block, events.Stop: want.Stop} {
				if step != "" && first[action].Step != step {
					t.Errorf("first %s at step %q, want %s", action, first[action].Step, step)
				}
			}
			if want.Quiet && actedAt != 0 || want.ActsBy > 0 && (actedAt == 0 || actedAt > want.ActsBy) {
				t.Errorf("acted at step %d, want %+v", actedAt, want)
			}
			if want.Reason != "" && first[events.Stop].Reason != want.Reason {
				t.Errorf("stopped for %q, want %s", first[events.Stop].Reason, want.Reason)
			}
			if got := s.Summary().Cost; want.Cost != nil && got != *want.Cost {
				t.Errorf("cost %s, want %s", got, want.Cost)
			}
		})
	}
}
