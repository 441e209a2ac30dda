package policy

import (
	"math/bits"
	"regexp"
	"strings"

	"github.com/doomstop/doomstop/events"
)

// Price is what a million tokens cost.
type Price struct{ Input, Output, CacheRead, CacheWrite events.Money }

// Price returns a model's price from the policy or the built-in table. If neither has it,
// known is false and the price is the fallback.
func (s *Settings) Price(model string) (price Price, known bool) {
	if p, ok := s.prices[model]; ok {
		return p, true
	}
	plain := plainModel(model)
	if p, ok := s.prices[plain]; ok {
		return p, true
	}
	if p, ok := s.builtIn[plain]; ok {
		return p, true
	}
	return s.fallback, false
}

// Charge is what one usage event costs.
type Charge struct {
	Cost, BYOK events.Money // BYOK is part of Cost
	Tokens     int64
	Estimated  bool // at the fallback price
}

// Charge takes the cost that a usage event reports, or else prices its tokens.
func (s *Settings) Charge(e *events.Event) (c Charge) {
	if e.Cost != nil {
		c.Cost = *e.Cost
	}
	input := max(e.InputTokens, events.Sum(e.CacheReadTokens, e.CacheWriteTokens))
	c.Tokens = events.Sum(input, e.OutputTokens)
	if e.BYOK && e.UpstreamCost != nil { // the tokens' real price, so they are not priced again
		c.Cost, c.BYOK = events.Sum(c.Cost, *e.UpstreamCost), *e.UpstreamCost
	} else if e.Cost == nil && c.Tokens > 0 {
		price, known := s.Price(e.Model)
		if c.Cost, c.Estimated = price.Cost(input, e.OutputTokens, e.CacheReadTokens, e.CacheWriteTokens), !known; e.BYOK {
			c.BYOK = c.Cost
		}
	}
	return c
}

var modelDressing = regexp.MustCompile(`^.*(/|\banthropic\.)|([-@]20\d\d-?\d\d-?\d\d|-latest|-v\d:0)+$`)

// plainModel drops a provider's prefix and a date, and spells dots as dashes. It never
// matches by prefix: gpt-5-pro costs twelve times what gpt-5 does.
func plainModel(model string) string {
	plain := strings.ReplaceAll(modelDressing.ReplaceAllString(strings.ToLower(model), ""), ".", "-")
	return strings.TrimSuffix(plain, "-0")
}

// Cost prices tokens exactly and rounds once. Input includes the cached tokens.
func (p Price) Cost(input, output, cacheRead, cacheWrite int64) events.Money {
	const million = 1_000_000
	var high, low uint64 = 0, million / 2
	for _, part := range [...][2]int64{
		{max(0, input-events.Sum(cacheRead, cacheWrite)), int64(p.Input)},
		{output, int64(p.Output)},
		{cacheRead, int64(p.CacheRead)},
		{cacheWrite, int64(p.CacheWrite)},
	} {
		h, l := bits.Mul64(uint64(part[0]), uint64(part[1]))
		var carry uint64
		low, carry = bits.Add64(low, l, 0)
		if high += h + carry; high >= million/2 {
			return events.MaxMoney
		}
	}
	cost, _ := bits.Div64(high, low, million)
	return events.Money(cost)
}

func readPrice(n node) (p Price) {
	n.only("input", "output", "cache_read", "cache_write")
	if n.child("input").value == nil || n.child("output").value == nil {
		n.fail("needs input and output, in dollars per million tokens")
	}
	n.child("input").money(&p.Input)
	n.child("output").money(&p.Output)
	p.CacheRead, p.CacheWrite = p.Input, p.Input
	n.child("cache_read").money(&p.CacheRead)
	n.child("cache_write").money(&p.CacheWrite)
	return p
}
