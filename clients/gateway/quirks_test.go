package gateway

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/seeded"
)

func TestARefusedCapIsLoweredToNearWhatTheModelTakes(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		takes := rapid.Int64Range(leastOutput, usualOutputLimit-1).Draw(t, "takes")
		prompt := rapid.Int64Range(1, 100_000).Draw(t, "prompt")
		words := rapid.SampledFrom([]string{"at most %[2]d", "too large", "%[1]d is over %[2]d", "%[3]d in the prompt and %[1]d in the reply"}).Draw(t, "words")
		limit := int64(usualOutputLimit)
		for tries := 1; limit > takes; tries++ {
			complaint := words
			if words != "too large" {
				complaint = fmt.Sprintf(words, limit, takes, prompt)
			}
			lower, _ := lowerCap(limit, complaint)
			if lower >= limit || tries == maxAdaptations {
				t.Fatalf("try %d: %d after %q", tries, lower, complaint)
			}
			limit = lower
		}
		if limit < takes/2 && takes >= 2*leastOutput {
			t.Fatalf("the model takes %d and gets %d", takes, limit)
		}
	})
}

func TestOneKeysLessonsAreNotAnothers(t *testing.T) {
	var learned lessons[quirks]
	mine, theirs := events.Account{Tenant: "acme", KeyID: "a"}, events.Account{Tenant: "zeta", KeyID: "a"}
	learned.add(mine, topic{model: "m"}, quirks{noStreamOptions: true})
	for i := range 2 * lessonsPerKey {
		learned.add(theirs, topic{model: fmt.Sprint(i)}, quirks{noCap: true})
	}
	if own, _ := learned.get(mine, topic{model: "m"}); !own.noStreamOptions {
		t.Error("another key's lessons crowded one out")
	}
	if _, found := learned.get(mine, topic{model: fmt.Sprint(2*lessonsPerKey - 1)}); found {
		t.Error("a key has another's lesson")
	}
}
