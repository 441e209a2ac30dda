package runtime

import (
	"testing"

	"github.com/go-json-experiment/json"
)

func TestTheSizeOfABatchChangesNoResult(t *testing.T) {
	for seed := range uint64(4) {
		history := newWorld(t, seed)
		history.fill(seed)
		input, err := json.Marshal(history.logs)
		history.must(err)
		outcome := func(batch int64) map[string]string {
			w := newWorld(t, seed)
			w.longestFetch = batch
			w.inputAt = history.inputAt
			w.must(json.Unmarshal(input, &w.logs))
			w.fixedAdmin = w.admin()
			w.settle(w.addNode())
			return w.outcome()
		}
		singly, gathered := outcome(1), outcome(500)
		if len(singly) < 20 || len(singly) != len(gathered) {
			t.Errorf("history %d has %d results one event at a time, and %d in large batches", seed, len(singly), len(gathered))
		}
		for key, want := range singly {
			if got, found := gathered[key]; !found || got != want {
				t.Errorf("history %d, %s: large batches gave %q, want %q", seed, key, got, want)
			}
		}
	}
}
