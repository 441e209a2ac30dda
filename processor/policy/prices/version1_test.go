package prices

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/seeded"
)

// version1 prices usage as release 6a4e4a5 did, from its table, in thousandths of a dollar.
type version1 struct {
	table    map[string]Price
	dressing *regexp.Regexp
}

func readVersion1(t *testing.T) version1 {
	data, err := os.ReadFile("testdata/version1.txt")
	if err != nil {
		t.Fatal(err)
	}
	old := version1{
		table:    map[string]Price{},
		dressing: regexp.MustCompile(`^.*(/|\banthropic\.)|([-@]20\d\d-?\d\d-?\d\d|-latest|-v\d:0)+$`),
	}
	const unit = events.Dollar / 1000
	for line := range strings.Lines(string(data)) {
		var name string
		var in, out, read, write events.Money
		if _, err := fmt.Sscan(line, &name, &in, &out, &read, &write); err != nil {
			t.Fatal(err)
		}
		old.table[name] = Price{Input: in * unit, Output: out * unit, CacheRead: cmp.Or(read, in) * unit, CacheWrite: cmp.Or(write, in) * unit}
	}
	return old
}

func (old version1) plain(model string) string {
	return strings.TrimSuffix(strings.ReplaceAll(old.dressing.ReplaceAllString(strings.ToLower(model), ""), ".", "-"), "-0")
}

func (old version1) price(own map[string]Price, model string) (Price, bool) {
	byName := map[string]Price{}
	for _, name := range slices.Sorted(maps.Keys(own)) {
		byName[name] = own[name]
		if !old.dressing.MatchString(name) {
			byName[old.plain(name)] = own[name]
		}
	}
	for _, name := range []string{model, old.plain(model)} {
		if price, ok := byName[name]; ok {
			return price, true
		}
	}
	price, ok := old.table[old.plain(model)]
	return price, ok
}

func exactCost(p Price, e *events.Event) events.Money {
	sum := big.NewInt(million / 2)
	add := func(tokens int64, price events.Money) {
		sum.Add(sum, new(big.Int).Mul(big.NewInt(tokens), big.NewInt(int64(price))))
	}
	add(max(0, e.InputTokens-e.CacheReadTokens-e.CacheWriteTokens), p.Input)
	add(e.OutputTokens, p.Output)
	add(e.CacheReadTokens, p.CacheRead)
	add(e.CacheWriteTokens, p.CacheWrite)
	if !sum.Div(sum, big.NewInt(million)).IsInt64() {
		return events.MaxMoney
	}
	return events.Money(sum.Int64())
}

func TestVersion1PricesAsItsReleaseDid(t *testing.T) {
	old := readVersion1(t)
	bases := rapid.SampledFrom(append(slices.Sorted(maps.Keys(old.table)), "", "mine", "gpt-4.1", "Claude-3.5-Sonnet", "gpt-5.4-pro"))
	prefixes := rapid.SampledFrom([]string{"", "", "openai/", "built-in/", "a/b/", "us.anthropic.", "xanthropic.", "~", " ", "X"})
	suffixes := rapid.SampledFrom([]string{"-0", ".0", "-latest", "-20250514", "-2024-05-13", "@20250101", "-v1:0", "[1m]", ":free", "-x"})
	names := rapid.Custom(func(t *rapid.T) string {
		return prefixes.Draw(t, "prefix") + bases.Draw(t, "base") + strings.Join(rapid.SliceOfN(suffixes, 0, 2).Draw(t, "suffixes"), "")
	})
	amounts := rapid.Custom(func(t *rapid.T) Price {
		amount := func() events.Money { return events.Money(rapid.Int64Min(0).Draw(t, "amount")) }
		return Price{Input: amount(), Output: amount(), CacheRead: amount(), CacheWrite: amount()}
	})
	seeded.Check(t, func(t *rapid.T) {
		own := rapid.MapOfN(names, amounts, 0, 20).Draw(t, "own")
		fallback := amounts.Draw(t, "fallback")
		book := NewBook(Version1(), own, fallback)
		for range 30 {
			tokens := rapid.Int64Range(0, events.MaxTokens)
			e := &events.Event{
				InputTokens:      tokens.Draw(t, "input"),
				OutputTokens:     tokens.Draw(t, "output"),
				CacheReadTokens:  tokens.Draw(t, "reads"),
				CacheWriteTokens: tokens.Draw(t, "writes"),
				ServiceTier:      "priority", // which version 1 ignored, as it did the next two
				WebSearches:      3,
			}
			call := Call{Provider: "aws", Model: names.Draw(t, "model"), Time: time.Unix(rapid.Int64Range(0, 2e9).Draw(t, "time"), 0)}
			price, known := old.price(own, call.Model)
			if !known {
				price = fallback
			}
			if got, guess := book.Cost(call, e); got != exactCost(price, e) || guess == known {
				t.Fatalf("%q: %s, guess %v; want %s, known %v", call.Model, got, guess, exactCost(price, e), known)
			}
		}
	})
}

func TestVersion1IsFrozen(t *testing.T) {
	if got := Version1().Digest; got != "648e712b7433c4a2" {
		t.Errorf("its digest is %s", got)
	}
}

func TestEveryModelOfVersion1StillHasAPrice(t *testing.T) {
	book := NewBook(Default(), nil, Price{})
	for name := range readVersion1(t).table {
		if book.Source("", name) != FromList {
			t.Errorf("%s has none", name)
		}
	}
}
