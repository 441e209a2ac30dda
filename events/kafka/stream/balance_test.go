package stream

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/test/seeded"
)

func TestBalanceIsEvenAndSticky(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		partitions := rapid.IntRange(1, 30).Draw(t, "partitions")
		shares := map[string][]int{}
		for generation := range int32(12) {
			before := maps.Clone(shares)
			leaving := len(shares) > 1 && rapid.Bool().Draw(t, "leave")
			if leaving {
				delete(shares, rapid.SampledFrom(slices.Sorted(maps.Keys(shares))).Draw(t, "who"))
			}
			var claims []claim
			for member, share := range shares {
				claims = append(claims, claim{member, generation, share})
			}
			if !leaving {
				// A newcomer may be an old owner, back from a pause.
				claims = append(claims, claim{fmt.Sprint("m", generation), generation - 1, rapid.SliceOf(rapid.IntRange(-1, 31)).Draw(t, "stale")})
			}
			shares = balance(claims, partitions)

			var all []int
			for member, share := range shares {
				all = append(all, share...)
				if fair := partitions / len(claims); len(share) != fair && len(share) != fair+1 {
					t.Fatalf("uneven: %v", shares)
				}
				// A member gains or loses, and never swaps.
				kept := slices.DeleteFunc(slices.Clone(share), func(p int) bool { return !slices.Contains(before[member], p) })
				if len(kept) != min(len(share), len(before[member])) {
					t.Fatalf("%s went from %v to %v", member, before[member], share)
				}
			}
			slices.Sort(all)
			if len(all) != partitions || len(slices.Compact(all)) != partitions || all[0] != 0 || all[partitions-1] != partitions-1 {
				t.Fatalf("not each partition once: %v", shares)
			}
		}
	})
}
