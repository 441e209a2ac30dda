package policy

import (
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/prices"
)

// OldPrice is what the gateway reserves by until it uses Ceiling.
type OldPrice prices.Price

// Cost prices fresh tokens.
func (p OldPrice) Cost(input, output, _, _ int64) events.Money {
	return prices.Ceiling{Input: p.Input, Output: p.Output}.Cost(input, output, 0)
}

// Price returns a model's dearest standard rates.
func (s *Settings) Price(model string) (OldPrice, bool) {
	c := s.Ceiling(prices.Request{Model: model})
	return OldPrice{Input: c.Input, Output: c.Output}, s.PriceSource("", model) != prices.FromFallback
}
