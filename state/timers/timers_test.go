package timers

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/test/seeded"
)

func TestASetAgreesWithAMap(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		var set Set[int]
		model := map[int]int64{}
		times := rapid.Int64Range(0, 20)
		for range rapid.IntRange(1, 60).Draw(t, "steps") {
			key := rapid.IntRange(0, 15).Draw(t, "key")
			if _, had := model[key]; rapid.IntRange(0, 3).Draw(t, "action") > 0 {
				model[key] = times.Draw(t, "at")
				set.Set(key, model[key])
			} else if delete(model, key); set.Delete(key) != had {
				t.Fatalf("key %d had a time: %t", key, had)
			}
			now, next := times.Draw(t, "now"), int64(Never)
			var due []int
			for key, at := range model {
				if next = min(next, at); at <= now {
					due = append(due, key)
				}
				if got, _ := set.Get(key); got != at {
					t.Fatalf("key %d has %d, want %d", key, got, at)
				}
			}
			got := set.Due(now)
			slices.Sort(got)
			slices.Sort(due)
			if !slices.Equal(got, due) || set.Next() != next || set.Len() != len(model) {
				t.Fatalf("%v are due at %d and the next is %d, with %v", got, now, set.Next(), model)
			}
		}
	})
}
