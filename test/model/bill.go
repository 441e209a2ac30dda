package model

import (
	"path"
	"regexp"
	"strings"

	"github.com/doomstop/doomstop/events"
)

// Price is a model's rates, in nano-dollars a token, which is also thousandths of a dollar a
// million tokens.
type Price struct {
	Input, Output, CacheRead events.Money
}

// ListPrices returns the published rates for prompts of ordinary length, of models whose rates do
// not depend on the date.
func ListPrices() map[string]Price {
	return map[string]Price{
		"gpt-4.1":                {Input: 2000, Output: 8000, CacheRead: 500},
		"gpt-5":                  {Input: 1250, Output: 10000, CacheRead: 125},
		"gpt-5-mini":             {Input: 250, Output: 2000, CacheRead: 25},
		"gpt-5.4":                {Input: 2500, Output: 15000, CacheRead: 250},
		"gpt-6.3-astra":          {Input: 8000, Output: 40000, CacheRead: 400},
		"claude-haiku-4-5":       {Input: 1000, Output: 5000, CacheRead: 100},
		"claude-sonnet-4-5":      {Input: 3000, Output: 15000, CacheRead: 300},
		"claude-opus-4-5":        {Input: 5000, Output: 25000, CacheRead: 500},
		"text-embedding-3-small": {Input: 20},
		"gemini-3.1-pro-preview": {Input: 2000, Output: 12000, CacheRead: 200},
	}
}

var dateSuffix = regexp.MustCompile(`-\d{4}-?\d\d-?\d\d$`)

// price finds a model by its name, which may have a vendor before it and a date after it.
func (m *Model) price(name string) (Price, bool) {
	if price, ok := m.options.Prices[name]; ok {
		return price, true
	}
	price, ok := ListPrices()[dateSuffix.ReplaceAllString(path.Base(name), "")]
	return price, ok
}

// Usage is the tokens of one answer. The four kinds of input do not overlap.
type Usage struct {
	Input        int64
	CacheRead    int64
	CacheWrite   int64 // kept for five minutes, at 1.25 times the input rate
	CacheWrite1h int64 // kept for an hour, at twice the input rate
	Output       int64 // with Reasoning
	Reasoning    int64
}

// Prompt is all the input.
func (u Usage) Prompt() int64 { return u.Input + u.CacheRead + u.CacheWrite + u.CacheWrite1h }

func (p Price) of(u Usage) events.Money {
	return events.Money(u.Input)*p.Input +
		events.Money(u.CacheRead)*p.CacheRead +
		events.Money(u.CacheWrite)*p.Input*5/4 +
		events.Money(u.CacheWrite1h)*p.Input*2 +
		events.Money(u.Output)*p.Output
}

func tokensIn(text string) int64 { return int64(len(text) / 4) }

// measure counts a token for four bytes of the request. Half of them come from the cache once the
// history has a result. Anthropic caches only when asked, and then writes a quarter.
func measure(r *Request) Usage {
	prompt := tokensIn(r.Body) + r.storedTokens
	usage := Usage{Output: r.Reply.outputTokens()}
	if r.MaxOutput > 0 {
		usage.Output = min(usage.Output, r.MaxOutput)
	}
	usage.Reasoning = usage.Output / 4

	asked := r.API == Messages && strings.Contains(r.Body, `"cache_control"`)
	if len(r.Results()) > 0 && (asked || r.API != Messages) {
		usage.CacheRead = prompt / 2
	}
	switch {
	case asked && strings.Contains(r.Body, `"1h"`):
		usage.CacheWrite1h = prompt / 4
	case asked:
		usage.CacheWrite = prompt / 4
	}
	usage.Input = prompt - usage.Prompt()
	return usage
}
