package policy

import (
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/prices"
)

// priceDefaults is the part of the built-in defaults that is about prices.
const priceDefaults = "fallback_price: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}\n"

// pricing is the part of Settings that prices usage.
type pricing struct {
	list      *prices.List
	ownPrices map[string]prices.Price
	fallback  prices.Price
}

// Price returns a model's price from the policy or the built-in table. If neither has it,
// known is false and the price is the fallback.
func (s *Settings) Price(model string) (price prices.Price, known bool) {
	if p, ok := s.ownPrices[model]; ok {
		return p, true
	}
	plain := prices.PlainModel(model)
	if p, ok := s.ownPrices[plain]; ok {
		return p, true
	}
	if p, ok := s.list.Models[plain]; ok {
		return p, true
	}
	return s.fallback, false
}

// Charge is what one usage event costs.
type Charge struct {
	Cost, BYOK events.Money // BYOK is part of Cost
	Tokens     int64
	// Estimated is set if the usage was not reported, or if a price was missing.
	Estimated bool
	// Unpriced is set if UnpricedModel was charged the fallback price.
	Unpriced      bool
	UnpricedModel string
	// Unreported is set if the usage itself is a guess.
	Unreported bool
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
		if !known {
			c.Unpriced = true
			c.UnpricedModel = e.Model
		}
	}
	c.Unreported = e.Estimated
	c.Estimated = c.Unpriced || c.Unreported
	return c
}

// ChargeAt is Charge for an event that may have no time of its own.
func (s *Settings) ChargeAt(e *events.Event, _ time.Time) Charge { return s.Charge(e) }

// Ceiling returns the dearest rates at which a request can be billed.
func (s *Settings) Ceiling(r prices.Request) prices.Ceiling {
	price, _ := s.Price(r.Model)
	return prices.Ceiling{Input: max(price.Input, price.CacheWrite), Output: price.Output}
}

// PriceSource says where a model's price comes from.
func (s *Settings) PriceSource(provider, model string) prices.Source {
	_, exact := s.ownPrices[model]
	_, plain := s.ownPrices[prices.PlainModel(model)]
	if exact || plain {
		return prices.FromPolicy
	}
	if _, known := s.Price(model); known {
		return prices.FromList
	}
	return prices.FromFallback
}

// ProviderAt names the provider whose API is at a URL, or returns "".
func (s *Settings) ProviderAt(url string) string { return "" }

func readPricing(n node, s *pricing) {
	s.ownPrices = map[string]prices.Price{}
	for model, entry := range n.child("prices").entries() {
		s.ownPrices[model] = readPrice(entry)
		// gpt-4.1 also prices openai/gpt-4.1, but a name with a provider or date prices only itself.
		if !prices.Dressed(model) {
			s.ownPrices[prices.PlainModel(model)] = s.ownPrices[model]
		}
	}
	if entry := n.child("fallback_price"); entry.value != nil {
		s.fallback = readPrice(entry)
		if s.fallback.Input == 0 || s.fallback.Output == 0 {
			entry.fail("a model with no price is never free; give a free model its own entry under prices")
		}
	}
}

func readPrice(n node) (p prices.Price) {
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
