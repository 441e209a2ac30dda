package events_test

import (
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
)

// bill prices usage as a list does whose rates double past one length of prompt.
func bill(e *events.Event, threshold int64) (cost int64) {
	cost = e.InputTokens + 5*e.OutputTokens
	if e.InputTokens > threshold*max(1, e.Requests) {
		cost *= 2
	}
	for i := range e.Parts {
		cost += bill(&e.Parts[i], threshold)
	}
	return cost
}

// checkSums sums calls around a threshold twice over, as a long outage does, and returns how many parts are left.
func checkSums(t *testing.T, random *rand.Rand, grain events.Grain, threshold int64, spread int) int {
	t.Helper()
	call := func() events.Event {
		prompt := threshold + int64(random.IntN(2*spread+1)-spread)
		return events.Event{Model: "m", InputTokens: prompt, OutputTokens: random.Int64N(900)}
	}
	var apart int64
	var merged events.Event
	for range 2 {
		sums := events.UsageSums{Grain: grain}
		sums.Add(&merged)
		for range 500 {
			e := call()
			e.Time = time.Unix(1_800_000_000, 0)
			if random.IntN(4) == 0 {
				e.Parts = []events.Event{call()}
			}
			apart += bill(&e, threshold)
			sums.Add(&e)
		}
		merged.Parts = sums.Parts
	}
	if together := bill(&merged, threshold); together != apart {
		t.Errorf("with a threshold of %d: %d summed, and %d apart", threshold, together, apart)
	}
	return len(merged.Parts)
}

func TestExactSumsCostTheSameAtAnyThreshold(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 1))
		if parts := checkSums(t, random, events.ExactGrain, 10+random.Int64N(900_000), 5); parts > 12 {
			t.Errorf("11 lengths of prompt took %d parts", parts)
		}
	}
}

func TestRoundSumsCostTheSameUnderTheBuiltInList(t *testing.T) {
	list, err := os.ReadFile("../processor/policy/prices/data/genai-prices.json")
	if err != nil {
		t.Fatal(err)
	}
	thresholds := map[int64]bool{}
	for _, found := range regexp.MustCompile(`"start": ?(\d+)`).FindAllSubmatch(list, -1) {
		threshold, _ := strconv.ParseInt(string(found[1]), 10, 64)
		thresholds[threshold] = true
	}
	if len(thresholds) == 0 {
		t.Fatal("found no threshold in the list")
	}
	for threshold := range thresholds {
		for _, spread := range []int{3, 2000} {
			if parts := checkSums(t, rand.New(rand.NewPCG(1, 2)), events.RoundGrain, threshold, spread); parts > 18 {
				t.Errorf("a span of %d tokens took %d parts", 2*spread, parts)
			}
		}
	}
	for _, found := range regexp.MustCompile(`"(?:start|end)_time": ?"\d\d:(\d\d:\d\d)`).FindAllSubmatch(list, -1) {
		if minutes := string(found[1]); minutes != "00:00" && minutes != "30:00" {
			t.Errorf("a price changes at %s", found[0])
		}
	}
}
