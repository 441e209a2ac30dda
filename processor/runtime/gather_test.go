package runtime

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/seeded"
)

func TestGatheringKeepsEachSessionsOrder(t *testing.T) {
	var g gathered
	seeded.Check(t, func(t *rapid.T) {
		want, got := map[string][]int64{}, map[string][]int64{}
		for offset, n := range rapid.SliceOfN(rapid.IntRange(0, 9), 0, 100).Draw(t, "sessions") {
			id := fmt.Sprint("s", n)
			g.add(&stream.Record{Offset: int64(offset), Value: []byte(id)}, []byte(id), int64(offset))
			want[id] = append(want[id], int64(offset))
		}
		for r, clock := range g.take() {
			got[string(r.Value)] = append(got[string(r.Value)], clock)
		}
		for id := range want {
			if !slices.Equal(got[id], want[id]) || len(got) != len(want) {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
	})
}
