package prices

import (
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
)

// Any stands for a tier, speed or region that is not known before the reply. It covers every one
// that the model is known to be served at.
const Any = "*"

// Request is what is known about a model call before it is made.
type Request struct {
	Provider string
	Model    string
	Time     time.Time
	// The call may be served as these ask, or in the standard way. Each may be Any.
	ServiceTier string
	Speed       string
	Region      string
	// LongCache is set if the call may write to a cache that lasts an hour or more.
	LongCache bool
	// InputTokens is the most that the prompt can hold.
	InputTokens int64
}

// Ceiling holds the dearest rates at which a request can be billed.
type Ceiling struct {
	// Input and Output are for a million tokens.
	Input  events.Money
	Output events.Money
	// Search and Request are for one each.
	Search  events.Money
	Request events.Money
	// ContextWindow is in tokens, and 0 if it is not known.
	ContextWindow int64
}

// Cost is the most that a request of this size can cost.
func (c Ceiling) Cost(input, output, searches int64) events.Money {
	var total bill
	total.addTokens(input, c.Input)
	total.addTokens(output, c.Output)
	total.addFees(searches, scale(c.Search, thousand, 1))
	return events.Sum(total.total(), c.Request)
}

// OutputFor returns how many output tokens a credit pays for, after the input and the searches.
func (c Ceiling) OutputFor(credit events.Money, input, searches int64) int64 {
	left := credit - c.Cost(input, 0, searches)
	if left < 0 {
		return 0
	}
	high, low := bits.Mul64(uint64(left), million)
	if high >= uint64(c.Output) {
		return math.MaxInt64
	}
	tokens, _ := bits.Div64(high, low, uint64(c.Output))
	return int64(min(tokens, math.MaxInt64))
}

// Ceiling returns the dearest rates at which a request can be billed, if it ends within the hour.
func (b *Book) Ceiling(req Request) Ceiling {
	t := b.tariff(req.Provider, req.Model)
	var c Ceiling
	for _, e := range [...]*entry{t.maker, t.listed.entry} {
		if e != nil && e.ContextWindow > 0 {
			c.ContextWindow = e.ContextWindow
		}
	}
	start := b.timeOf(req.Time)
	for _, s := range t.services(req) {
		for _, at := range [...]time.Time{start, start.Add(time.Hour)} {
			for _, prompt := range [...]int64{0, req.InputTokens} {
				c.raise(t, t.rates(at, s, prompt), at, req.LongCache)
			}
		}
	}
	return c
}

func (c *Ceiling) raise(t *tariff, r rates, at time.Time, longCache bool) {
	for _, u := range [...]unit{input, cacheRead, cacheWrite, audioInput, audioCacheRead} {
		c.Input = max(c.Input, r.price[u])
	}
	if longCache {
		c.Input = max(c.Input, r.price[longCacheWrite])
	}
	for _, u := range [...]unit{output, audioOutput, imageOutput, reasoning, citation} {
		c.Output = max(c.Output, r.price[u])
	}
	for _, u := range [...]unit{webSearch, fileSearch} {
		price, _ := t.searchRate(&r, u, at)
		c.Search = max(c.Search, forOne(price))
	}
	c.Request = max(c.Request, forOne(r.price[request]))
}

// forOne rounds up, since it is for a ceiling.
func forOne(perThousand events.Money) events.Money {
	return events.Sum(perThousand, thousand-1) / thousand
}

// services returns every way in which a request may be served.
func (t *tariff) services(req Request) []service {
	var all []service
	for _, tier := range t.choices("service_tier", req.ServiceTier) {
		for _, speed := range t.choices("speed", req.Speed) {
			for _, region := range t.choices("region", req.Region) {
				all = append(all, serviceOf(tier, speed, region))
			}
		}
	}
	return all
}

func (t *tariff) choices(key, asked string) []string {
	choices := []string{""}
	add := func(choice string) {
		if !slices.Contains(choices, choice) {
			choices = append(choices, choice)
		}
	}
	if asked != Any {
		add(asked)
		return choices
	}
	for _, e := range [...]*entry{t.entry, t.maker} {
		for i := 0; e != nil && i < len(e.Variants); i++ {
			add(e.Variants[i].Served[key])
		}
	}
	for _, s := range t.surcharges {
		if !s.Guess {
			add(s.Served[key])
		}
	}
	return choices
}
