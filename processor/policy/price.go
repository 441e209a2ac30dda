package policy

import (
	"cmp"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy/prices"
)

// priceDefaults is the part of the built-in defaults that is about prices.
const priceDefaults = `fallback_price: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}
fallback_usage: {input_tokens: 10000, output_tokens: 1000}
`

// pricing is the part of Settings that prices usage.
type pricing struct {
	list     *prices.List
	fallback prices.Price
	book     *prices.Book
	// A call whose usage was not reported is taken to have used these.
	assumedInput  int64
	assumedOutput int64
}

// Charge is what one usage event costs.
type Charge struct {
	Cost   events.Money
	BYOK   events.Money // part of Cost
	Tokens int64
	// TokenCounts divides Tokens up.
	TokenCounts TokenCounts
	// Estimated is set if Unpriced or Unreported is.
	Estimated bool
	// Unpriced is set if a price of UnpricedModel was missing, so that a guess stood in for it.
	Unpriced      bool
	UnpricedModel string
	// Unreported is set if the usage itself is a guess.
	Unreported bool
	// OtherModels are the shares of Cost that parts ran up at another model than the event's.
	OtherModels []Share
}

// A Share is what one part of a usage event costs.
type Share struct {
	Model     string
	Cost      events.Money
	Estimated bool
	Tokens    TokenCounts
}

// Charge takes the cost that a usage event reports, or else prices its tokens at its own time.
func (s *Settings) Charge(e *events.Event) Charge { return s.ChargeAt(e, e.Time) }

// ChargeAt is Charge for an event that may have no time of its own.
func (s *Settings) ChargeAt(e *events.Event, at time.Time) Charge {
	call := callOf(e, prices.Call{Time: at})
	c := s.ownCharge(call, e)
	s.addParts(&c, e.Model, call, e.Parts)
	return c
}

// callOf gives an event or a part the provider, model and time of what holds it, unless it has its own.
func callOf(e *events.Event, holder prices.Call) prices.Call {
	call := prices.Call{Provider: cmp.Or(e.Provider, holder.Provider), Model: cmp.Or(e.Model, holder.Model), Time: e.Time}
	if e.Time.IsZero() {
		call.Time = holder.Time
	}
	return call
}

func (s *Settings) addParts(c *Charge, eventModel string, holder prices.Call, parts []events.Event) {
	for i := range parts {
		call := callOf(&parts[i], holder)
		own := s.ownCharge(call, &parts[i])
		c.Cost = events.Sum(c.Cost, own.Cost)
		c.BYOK = events.Sum(c.BYOK, own.BYOK)
		c.Tokens = events.Sum(c.Tokens, own.Tokens)
		c.TokenCounts = c.TokenCounts.Plus(own.TokenCounts)
		c.Estimated = c.Estimated || own.Estimated
		c.Unreported = c.Unreported || own.Unreported
		if own.Unpriced {
			c.Unpriced = true
			c.UnpricedModel = own.UnpricedModel
		}
		if call.Model != eventModel && (own.Cost > 0 || own.Tokens > 0) {
			c.OtherModels = append(c.OtherModels, Share{Model: call.Model, Cost: own.Cost, Estimated: own.Estimated, Tokens: own.TokenCounts})
		}
		s.addParts(c, eventModel, call, parts[i].Parts)
	}
}

// ownCharge is that of an event or a part, without its parts.
func (s *Settings) ownCharge(call prices.Call, e *events.Event) Charge {
	// An event that names no model and reports nothing only marks a step.
	if !e.HasUsage() && (e.Model != "" || e.Estimated) && s.assumedInput > 0 {
		e = s.assumedUsage(e)
	}
	c := Charge{Tokens: events.Sum(e.Tokens()), TokenCounts: tokensOf(e), Unreported: e.Estimated}
	var upstream events.Money
	switch {
	case e.BYOK && e.UpstreamCost != nil: // the tokens' real price, so they are not priced again
		upstream = *e.UpstreamCost
	case e.Cost == nil && (c.Tokens > 0 || e.WebSearches > 0 || e.FileSearches > 0):
		upstream, c.Unpriced = s.book.Cost(call, e)
	}
	c.Cost = upstream
	if e.Cost != nil {
		c.Cost = events.Sum(*e.Cost, upstream)
	}
	if e.BYOK {
		c.BYOK = upstream
	}
	if c.Unpriced {
		c.UnpricedModel = call.Model
	}
	c.Estimated = c.Unpriced || c.Unreported
	return c
}

func (s *Settings) assumedUsage(e *events.Event) *events.Event {
	assumed := e.AsPart()
	requests := max(1, e.Requests)
	assumed.InputTokens = s.assumedInput * requests
	assumed.OutputTokens = s.assumedOutput * requests
	assumed.Estimated = true
	return &assumed
}

// Ceiling returns the dearest rates at which a request can be billed.
func (s *Settings) Ceiling(r prices.Request) prices.Ceiling { return s.book.Ceiling(r) }

// PriceSource says where a model's price comes from.
func (s *Settings) PriceSource(provider, model string) prices.Source {
	return s.book.Source(provider, model)
}

// ProviderAt names the provider whose API is at a URL, or returns "".
func (s *Settings) ProviderAt(url string) string { return s.book.ProviderAt(url) }

// Quote says what a model costs, and why.
func (s *Settings) Quote(call prices.Call) prices.Quote { return s.book.Quote(call) }

func readPricing(n node, s *pricing) {
	own := map[string]prices.Price{}
	for model, entry := range n.child("prices").entries() {
		own[model] = readPrice(entry)
	}
	if entry := n.child("fallback_price"); entry.value != nil {
		s.fallback = readPrice(entry)
		if s.fallback.Input == 0 || s.fallback.Output == 0 {
			entry.fail("a model with no price is never free; give a free model its own entry under prices")
		}
	}
	s.book = prices.NewBook(s.list, own, s.fallback)

	usage := n.child("fallback_usage")
	usage.only("input_tokens", "output_tokens")
	readAssumedTokens(usage.child("input_tokens"), &s.assumedInput)
	readAssumedTokens(usage.child("output_tokens"), &s.assumedOutput)
}

func readAssumedTokens(n node, into *int64) {
	n.count(into)
	if n.off() || *into > events.MaxTokens {
		n.fail("must be from 1 to %d, since a call whose usage is not reported is never free", events.MaxTokens)
	}
}

func readPrice(n node) prices.Price {
	n.only("input", "output", "cache_read", "cache_write", "cache_write_long", "web_search", "request")
	if n.child("input").value == nil || n.child("output").value == nil {
		n.fail("needs input and output, in dollars per million tokens")
	}
	var p prices.Price
	n.child("input").money(&p.Input)
	n.child("output").money(&p.Output)
	p.CacheRead = p.Input
	p.CacheWrite = p.Input
	n.child("cache_read").money(&p.CacheRead)
	n.child("cache_write").money(&p.CacheWrite)
	p.CacheWriteLong = optionalMoney(n.child("cache_write_long"))
	p.WebSearch = optionalMoney(n.child("web_search"))
	p.Request = optionalMoney(n.child("request"))
	return p
}

func optionalMoney(n node) *events.Money {
	if n.value == nil {
		return nil
	}
	amount := new(events.Money)
	n.money(amount)
	return amount
}
