package events

import (
	"os"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/test/seeded"
)

func TestMaskVectors(t *testing.T) {
	data, err := os.ReadFile("testdata/masks.json")
	if err != nil {
		t.Fatal(err)
	}
	var vectors []struct {
		Output       jsontext.Value
		Masked, Hash string
	}
	if err := json.Unmarshal(data, &vectors, json.MatchCaseInsensitiveNames(true)); err != nil || len(vectors) == 0 {
		t.Fatal(len(vectors), err)
	}
	for _, v := range vectors {
		if got := string(new(Outcomes).masked(v.Output)); got != v.Masked || OutputHash(v.Output) != v.Hash {
			t.Errorf("%s is masked as %q, want %q", v.Output, got, v.Masked)
		}
	}
}

func TestMaskOnlyReplaces(t *testing.T) {
	pieces := []string{"1", "09", "2026", "-11-12", "T", ":", "=", ":00", ".", " ", "s", "m", "h", "µ", "req", "uest ", "_", "id", "time", `"`, "x", "Z", "+"}
	seeded.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 60).Draw(t, "text"), "")
		rest := text
		for kept := range strings.SplitSeq(string(Mask(nil, []byte(text))), "#") {
			var found bool
			if _, rest, found = strings.Cut(rest, kept); !found {
				t.Fatalf("%q gained %q", text, kept)
			}
		}
	})
}

func TestMissingAndEmptyOutputs(t *testing.T) {
	var o Outcomes
	empty := jsontext.Value(`""`)
	if o.Hash(&Event{}) != NoOutput || o.Hash(&Event{Output: empty}) != EmptyOutput || o.Hash(&Event{OutputHash: OutputHash(empty)}) != EmptyOutput {
		t.Error("a missing or empty output is not recognised")
	}
}
