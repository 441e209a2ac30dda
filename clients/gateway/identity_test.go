package gateway

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
	"github.com/doomstop/doomstop/test/seeded"
)

func TestOnlyARandomCallIdCanNameARun(t *testing.T) {
	for id, want := range map[string]bool{
		"call_Xk29fPq0LmZ8aB3dT7vW1yUe":  true,
		"toolu_01A09q90qw90lq917835lq9":  true,
		"D681PevKs":                      true,
		"":                               false,
		"call_0":                         false,
		"call_12345678":                  false,
		"functions.fetchInvoiceByName:3": false,
	} {
		if got := unique(provider.ToolCall{ID: id, Tool: "fetchInvoiceByName"}); got != want {
			t.Errorf("%q: got %t", id, got)
		}
	}
}

func TestLongNamesFitAnEventAndStayApart(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		start := strings.Repeat(rapid.StringN(1, 5, -1).Draw(t, "start"), rapid.IntRange(0, 300).Draw(t, "times"))
		a, b := identifier(start+"a"), identifier(start+"b")
		if a == b || len(a) > events.MaxIdentifier || !utf8.ValidString(a) {
			t.Fatalf("got %q and %q", a, b)
		}
	})
}

func TestAStepsCallsGetDifferentLabelsWhateverTheirIds(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		calls := rapid.SliceOf(rapid.Custom(func(t *rapid.T) provider.ToolCall {
			return provider.ToolCall{
				ID:        rapid.SampledFrom([]string{"", "call_0", "call_1", "call_2"}).Draw(t, "id"),
				Tool:      "search",
				Arguments: []byte(rapid.SampledFrom([]string{`{}`, `{"q":1}`}).Draw(t, "arguments")),
			}
		})).Draw(t, "calls")
		got := labels(calls)
		different := slices.Compact(slices.Sorted(slices.Values(got)))
		if len(different) != len(calls) || slices.Contains(got, "") {
			t.Fatalf("got %q", got)
		}
	})
}
