// Package prices_test checks that a call costs what genai-prices says, whichever way it is reported.
package prices_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/prices"
	"github.com/doomstop/doomstop/test/programs"
	"github.com/doomstop/doomstop/test/rig"
)

const (
	casesPerShape = 1100
	millionth     = events.Dollar / 1_000_000
)

// A question is a reply for both to price.
type question struct {
	Provider string            `json:"provider"`
	Flavor   string            `json:"flavor"`
	Hinted   bool              `json:"hinted"` // or else the provider is found from the model's name
	Model    string            `json:"model"`
	Time     time.Time         `json:"time"`
	Context  map[string]string `json:"context"`
	Reply    jsontext.Value    `json:"reply"`
}

// An answer is that of genai-prices.
type answer struct {
	Unknown bool         `json:"unknown"`
	Cost    events.Money `json:"cost"`
	Entry   string       `json:"entry"`
	Keys    []string     `json:"keys"`    // of the rates that it used
	Variant bool         `json:"variant"` // the entry has rates for the tier
}

func (a answer) lacks(key string) bool { return !slices.Contains(a.Keys, key) }

// meantDifference names the reason why doomstop may charge otherwise, or returns "". Each is a rate
// that the list lacks, and docs/guarantees.md lists them. None depends on what doomstop charged.
func meantDifference(q question, e *events.Event, a answer) string {
	switch {
	case a.Unknown:
		return "genai-prices does not know the name"
	case a.lacks("input_mtok") && a.lacks("output_mtok") && !strings.HasSuffix(q.Model, ":free"):
		return "the entry has no price for tokens"
	case e.CacheWriteLongTokens > 0 && a.lacks("cache_write_1h_mtok"):
		return "the entry has no rate for long cache writes"
	case e.WebSearches > 0 && a.lacks("web_searches_kcount") && a.lacks("requests_kcount"):
		return "the entry has no rate for searches"
	case len(q.Context) > 0 && !a.Variant:
		return "the entry has no rates for the tier"
	}
	return ""
}

// isOffPeak reports whether a call to DeepSeek was in the hours of a peak, on a day that had none.
func isOffPeak(q question) bool {
	hour := q.Time.Hour()
	weekend := q.Time.Weekday() == time.Saturday || q.Time.Weekday() == time.Sunday
	earlier := q.Time.Before(time.Date(2026, 8, 17, 0, 0, 0, 0, time.UTC))
	day := q.Time.Format(time.DateOnly)
	holiday := day == "2026-09-25" || day >= "2026-10-01" && day <= "2026-10-07" || day == "2027-01-01"
	inHours := hour >= 1 && hour < 4 || hour >= 6 && hour < 10
	return q.Provider == "deepseek" && inHours && (weekend || earlier || holiday)
}

// modelNames returns every id of a provider, and every name that its match rules spell out.
func modelNames(providerID string) []string {
	var names []string
	var collect func(key, value gjson.Result) bool
	collect = func(key, value gjson.Result) bool {
		switch key.Str {
		case "id", "equals", "starts_with", "contains":
			names = append(names, value.Str)
		case "", "match", "or", "and":
			value.ForEach(collect)
		}
		return true
	}
	gjson.GetBytes(prices.Default().Encode(), `providers.#(id=="`+providerID+`").models`).ForEach(collect)
	return names
}

func drawQuestions(t *testing.T) []question {
	random := rand.New(rand.NewPCG(13, 13))
	var questions []question
	for _, s := range shapes() {
		models := modelNames(s.provider)
		for range casesPerShape {
			c := drawCall(random, models, s.tiers)
			reply, err := json.Marshal(s.reply(c))
			rig.Must(t, err)
			q := question{Provider: s.provider, Flavor: s.flavor, Model: c.model, Time: c.time, Reply: reply}
			// A reseller's names say nothing of it to genai-prices.
			q.Hinted = s.provider == "aws" || s.provider == "openrouter" || strings.Contains(c.model, "/") || random.IntN(3) > 0
			switch c.tier {
			case "batch":
				q.Context = map[string]string{"processing": c.tier}
			case "fast":
				q.Context = map[string]string{"speed": c.tier}
			case "flex", "priority":
				q.Context = map[string]string{"service_tier": c.tier}
			}
			questions = append(questions, q)
		}
	}
	return questions
}

func askGenaiPrices(t *testing.T, questions []question) []answer {
	var lines strings.Builder
	for _, q := range questions {
		rig.Must(t, json.MarshalWrite(&lines, q))
		lines.WriteByte('\n')
	}
	output := programs.Python(t, "testdata/genai.py", programs.Endpoint{}).Run(rig.File(t, "cases.jsonl", lines.String())).Succeeds()
	var answers []answer
	for line := range strings.Lines(output) {
		var a answer
		rig.Must(t, json.Unmarshal([]byte(line), &a))
		answers = append(answers, a)
	}
	rig.Equal(t, len(answers), len(questions))
	return answers
}

func TestCostsAgreeWithGenaiPrices(t *testing.T) {
	rig.Need(t, "python3")
	settings := policy.Default().For("")
	questions := drawQuestions(t)
	agreed := map[string]int{}
	differed := map[string]int{}
	total, wrong := 0, 0
	for i, a := range askGenaiPrices(t, questions) {
		q := questions[i]
		e, _ := provider.Read(q.Reply)
		e.Model = cmp.Or(e.Model, q.Model)
		if q.Hinted {
			e.Provider = q.Provider
		}
		cost := settings.ChargeAt(&e, q.Time).Cost
		reason := meantDifference(q, &e, a)
		// A rate that stands in for a missing one only adds, but for the tiers that cost half.
		least := a.Cost
		if q.Context["processing"] == "batch" || q.Context["service_tier"] == "flex" {
			least = a.Cost/2 - millionth
		}
		switch {
		case !a.Unknown && max(cost-a.Cost, a.Cost-cost) <= millionth:
			agreed[q.Provider]++
			total++
		case isOffPeak(q) && !a.Unknown && cost > 0 && cost < a.Cost:
			differed["DeepSeek had no peak on that day"]++
		case reason != "" && cost > max(0, least):
			differed[reason]++
		case wrong < 10:
			wrong++
			t.Errorf("%s at %s (hinted: %v) on %s: %s, and genai-prices says %s by %s\n%s", q.Model, q.Provider, q.Hinted, q.Time, cost, a.Cost, a.Entry, q.Reply)
		}
	}
	t.Logf("%d of %d agree: %v\ndifferences that are meant: %v", total, len(questions), agreed, differed)
	if total < 10_000 {
		t.Errorf("only %d agree", total)
	}
	for _, s := range shapes() {
		if agreed[s.provider] < casesPerShape/2 {
			t.Errorf("only %d of %s agree", agreed[s.provider], s.provider)
		}
	}
}

func TestTheBuiltInListIsWhatTheScriptWrites(t *testing.T) {
	output := programs.Python(t, "../../processor/policy/prices/generate.py", programs.Endpoint{}).Run("--date", prices.Default().Date).Succeeds()
	list, err := prices.Import([]byte(output), time.Now())
	rig.Must(t, err)
	rig.Equal(t, list.Digest, prices.Default().Digest)
}
