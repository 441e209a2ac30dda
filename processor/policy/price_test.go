package policy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy/prices"
	"github.com/doomstop/doomstop/test/seeded"
)

const ownPrices = `prices:
  my-model: {input: 2, output: 8, cache_read: 0.5}
  gpt-5-mini: {input: 1, output: 1}
  searcher: {input: 1, output: 1, cache_write_long: 7, web_search: 0.05, request: 0.01}
`

func decodeUsage(t testing.TB, fields string) *events.Event {
	t.Helper()
	e, err := events.Decode([]byte(`{"type":"usage","session_id":"s","step":1,` + fields + `}`))
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func describeCharge(c Charge) string {
	text := c.Cost.String()
	if c.BYOK > 0 {
		text += " byok " + c.BYOK.String()
	}
	if c.Unpriced {
		text += " unpriced " + c.UnpricedModel
	}
	if c.Unreported {
		text += " unreported"
	}
	for _, share := range c.OtherModels {
		text += fmt.Sprint(" ", "{"+fmt.Sprint(share.Model, " ", share.Cost, " ", share.Estimated)+"}")
	}
	return strings.TrimSpace(text)
}

func TestCharges(t *testing.T) {
	s := parse(t, ownPrices).For("")
	const in = `"input_tokens":100000`
	for usage, want := range map[string]string{
		// A cost that is reported stands.
		`"model":"unheard-of","output_tokens":1000000,"cost_usd":0`: "0",
		`"cost_usd":0.05,"upstream_cost_usd":1`:                     "0.05",
		`"cost_usd":0.05,"upstream_cost_usd":1,"byok":true`:         "1.05 byok 1",
		`"cost_usd":0.05,"estimated":true`:                          "0.05 unreported",

		// The policy wins, under any dress of the name. Its tiers follow the maker's.
		`"model":"my-model","cache_read_tokens":50000,"output_tokens":1000,` + in: "0.133",
		`"model":"openai/gpt-5-mini-2025-08-07",` + in:                            "0.1",
		`"model":"gpt-5-mini[1m]","service_tier":"flex",` + in:                    "0.05",
		`"model":"my-model","service_tier":"priority",` + in:                      "0.5 unpriced my-model",
		`"model":"my-model","cache_write_long_tokens":100000`:                     "0.4",
		`"model":"searcher","cache_write_long_tokens":100000,"web_searches":2`:    "0.81",

		// Names.
		`"model":"openai/gpt-4.1-2025-04-14",` + in:                                           "0.2",
		`"model":"gpt-4o-2024-05-13",` + in:                                                   "0.5",
		`"model":"gpt-5.2-20251211",` + in:                                                    "0.175",
		`"model":"Claude-Sonnet-4-6[1m]",` + in:                                               "0.3",
		`"model":"us.anthropic.claude-sonnet-4-6",` + in:                                      "0.33",
		`"model":"bedrock/global.anthropic.claude-sonnet-4-6",` + in:                          "0.3",
		`"model":"claude-sonnet-4-6","provider":"aws.bedrock",` + in:                          "0.33",
		`"model":"deepseek-chat","provider":"openai",` + in:                                   "0.014",
		`"model":"models/gemini-3.5-flash",` + in:                                             "0.15",
		`"model":"groq/llama-3.3-70b-versatile",` + in:                                        "0.059",
		`"model":"llama-3.3-70b-versatile","provider":"https://api.groq.com/openai/v1",` + in: "0.059",
		`"model":"llama-3.3-70b-versatile",` + in:                                             "0.059 unpriced llama-3.3-70b-versatile",
		`"model":"openai/gpt-4.1:nitro",` + in:                                                "0.2 unpriced openai/gpt-4.1:nitro",
		`"model":"meta-llama/llama-3.3-70b-instruct:free",` + in:                              "0",

		// How and when it was served.
		`"model":"gpt-4.1","service_tier":"priority",` + in:                       "0.35",
		`"model":"gpt-4.1","service_tier":"batch",` + in:                          "0.1",
		`"model":"openai/gpt-4.1","service_tier":"priority",` + in:                "0.35",
		`"model":"gemini-3.7-flash","service_tier":"ON_DEMAND_FLEX",` + in:        "0.0375",
		`"model":"claude-opus-5","speed":"fast","region":"us",` + in:              "1.1",
		`"model":"claude-opus-5","service_tier":"priority",` + in:                 "0.5",
		`"model":"claude-haiku-5-5",` + in:                                        "0.01",
		`"model":"claude-haiku-5-5","input_tokens":100001`:                        "0.0500005",
		`"model":"claude-haiku-5-5","input_tokens":200000,"requests":2`:           "0.02",
		`"model":"sonar-pro","requests":2,"web_searches":9,` + in:                 "0.328",
		`"model":"gpt-5.6-sol","time":"2026-09-01",` + in:                         "0.4",
		`"model":"gpt-5.6-sol","time":"2026-12-01",` + in:                         "0.5",
		`"model":"deepseek-v4-pro","time":"2026-12-01T03:59:59Z",` + in:           "0.132",
		`"model":"deepseek-v4-pro","time":"2026-12-01T04:00:00Z",` + in:           "0.066",
		`"model":"deepseek-v4-pro","time":"2026-12-04T09:59:59Z",` + in:           "0.132", // a Friday
		`"model":"deepseek-v4-pro","time":"2026-12-05T01:00:00Z",` + in:           "0.066",
		`"model":"deepseek-flash","time":"2026-12-06T06:00:00Z",` + in:            "0.015",
		`"model":"deepseek-v4-pro","time":"2026-12-06T17:00:00-08:00",` + in:      "0.132",  // Monday in UTC
		`"model":"deepseek-v4-pro","time":"2026-10-01T02:00:00Z",` + in:           "0.066",  // a holiday in China
		`"model":"deepseek-v4-pro","time":"2026-08-14T02:00:00Z",` + in:           "0.0435", // before there were peaks
		`"model":"deepseek-r1","time":"2025-03-01T02:00:00Z",` + in:               "0.055",  // another span, on a Saturday
		`"model":"anthropic/claude-sonnet-4.6","web_searches":3`:                  "0.03",
		`"model":"anthropic/claude-sonnet-4.6","cache_write_long_tokens":100000`:  "0.6",
		`"model":"gpt-4.1","parts":[{` + in + `},{"model":"x",` + in + `}],` + in: "0.9 unpriced x {x 0.5 true}",

		// Nothing is free by accident.
		`"model":"unheard-of","output_tokens":1000000`:         "25 unpriced unheard-of",
		`"model":"gemma-3n","provider":"google",` + in:         "0.5 unpriced gemma-3n",
		`"model":"whisper-1",` + in:                            "0.5 unpriced whisper-1",
		`"model":"my-model","web_searches":1`:                  "0.01 unpriced my-model",
		`"model":"gpt-4.1"`:                                    "0.028 unreported",
		`"model":"gpt-4.1","input_tokens":0,"output_tokens":0`: "0.028 unreported",
		`"usage":{}`:                 "0.075 unpriced  unreported",
		`"note":"only marks a step"`: "0",
	} {
		c := s.Charge(decodeUsage(t, usage))
		if got := describeCharge(c); got != want || c.Estimated != (c.Unpriced || c.Unreported) {
			t.Errorf("%s: %s, want %s", usage, got, want)
		}
	}
}

func TestUnreportedUsageCannotBeMadeFree(t *testing.T) {
	for _, text := range []string{"fallback_usage: {input_tokens: off}", "fallback_usage: {output_tokens: 0}", "fallback_price: {input: 0, output: 1}"} {
		if _, err := Parse("policy", text); err == nil {
			t.Errorf("%s was taken", text)
		}
	}
	s := parse(t, "fallback_usage: {input_tokens: 1000000}").For("")
	if got := s.Charge(decodeUsage(t, `"model":"gpt-4.1"`)); got.Cost.String() != "2.008" || got.Tokens != 1_001_000 {
		t.Errorf("%+v", got)
	}
}

func drawUsage(t *rapid.T, model string) *events.Event {
	count := func(name string, most int64) int64 { return rapid.Int64Range(0, most).Draw(t, name) }
	e := &events.Event{
		Model:        model,
		Time:         time.Date(2026, 12, 1, 0, int(count("minute", 90)), 0, 0, time.UTC),
		ServiceTier:  rapid.SampledFrom([]string{"", "", "", "flex", "priority"}).Draw(t, "tier"),
		InputTokens:  rapid.SampledFrom([]int64{1000, 98_000, 270_000}).Draw(t, "size") + count("input", 4000),
		OutputTokens: count("output", 9000),
		WebSearches:  count("searches", 2),
	}
	e.CacheReadTokens = count("reads", e.InputTokens)
	e.CacheWriteTokens = count("writes", e.InputTokens-e.CacheReadTokens)
	e.CacheWriteLongTokens = count("long", e.CacheWriteTokens)
	return e
}

var variedModels = rapid.SampledFrom([]string{"gpt-5.4", "openai/gpt-5.4", "claude-haiku-5-5", "deepseek-v4-pro", "sonar-pro", "searcher", "unheard-of"})

func TestMergedUsageCostsTheSame(t *testing.T) {
	s := parse(t, ownPrices).For("")
	seeded.Check(t, func(t *rapid.T) {
		model := variedModels.Draw(t, "model")
		var merged events.Event
		var apart events.Money
		const calls = 30
		for range calls {
			e := drawUsage(t, model)
			apart += s.Charge(e).Cost
			added := false
			for i := 0; i < len(merged.Parts) && !added; i++ {
				added = merged.Parts[i].AddUsage(e)
			}
			if !added {
				merged.Parts = append(merged.Parts, e.AsPart())
			}
		}
		// Each charge is rounded to a nano-dollar.
		if together := s.Charge(&merged).Cost; max(together-apart, apart-together) > calls {
			t.Fatalf("%s in %d parts, and %s apart", together, len(merged.Parts), apart)
		}
	})
}

func TestNoCallCostsMoreThanItsCeiling(t *testing.T) {
	s := parse(t, ownPrices).For("")
	seeded.Check(t, func(t *rapid.T) {
		e := drawUsage(t, variedModels.Draw(t, "model"))
		request := prices.Request{
			Model:       e.Model,
			Time:        e.Time.Add(-10 * time.Minute),
			ServiceTier: e.ServiceTier,
			LongCache:   e.CacheWriteLongTokens > 0,
			InputTokens: e.InputTokens + rapid.Int64Range(0, 5000).Draw(t, "slack"),
		}
		ceiling := s.Ceiling(request)
		most := ceiling.Cost(request.InputTokens, e.OutputTokens, e.WebSearches)
		if cost := s.Charge(e).Cost; cost > most {
			t.Fatalf("%s is past %s of %+v", cost, most, ceiling)
		}
		credit := most + events.Money(rapid.Int64Range(0, 1e9).Draw(t, "credit"))
		allowed := ceiling.OutputFor(credit, request.InputTokens, e.WebSearches)
		if allowed < e.OutputTokens-1 || ceiling.Cost(request.InputTokens, allowed, e.WebSearches) > credit {
			t.Fatalf("%s allows %d tokens at %+v", credit, allowed, ceiling)
		}
	})
}

func TestCeilings(t *testing.T) {
	s := parse(t, ownPrices).For("")
	for _, c := range []struct {
		request prices.Request
		want    string
	}{
		{prices.Request{Model: "gpt-5.4", InputTokens: 272_000}, "2.5 15 1050000"},
		{prices.Request{Model: "gpt-5.4", InputTokens: 272_001}, "5 22.5 1050000"},
		{prices.Request{Model: "gpt-5.4", ServiceTier: "flex"}, "2.5 15 1050000"},
		{prices.Request{Model: "gpt-5.4", ServiceTier: prices.Any}, "5 30 1050000"},
		{prices.Request{Model: "claude-opus-5"}, "6.25 25 1000000"},
		{prices.Request{Model: "claude-opus-5", LongCache: true, Speed: prices.Any, Region: prices.Any}, "22 55 1000000"},
		{prices.Request{Model: "gpt-5-mini"}, "1 1 400000"},
		{prices.Request{Model: "unheard-of", ServiceTier: prices.Any}, "6.25 25 0"},
	} {
		ceiling := s.Ceiling(c.request)
		if got := fmt.Sprint(ceiling.Input, ceiling.Output, ceiling.ContextWindow); got != c.want {
			t.Errorf("%+v: %s, want %s", c.request, got, c.want)
		}
	}
}

func BenchmarkCharge(b *testing.B) {
	s := Default().For("")
	e := decodeUsage(b, `"model":"gpt-4.1-2025-04-14","time":"2026-12-01","input_tokens":1200,"output_tokens":80,"cache_read_tokens":1000`)
	for b.Loop() {
		s.Charge(e)
	}
}
