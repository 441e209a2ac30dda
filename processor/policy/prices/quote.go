package prices

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
)

// A Quote says what a model costs at one time, and why.
type Quote struct {
	Model string    `json:"model"`
	Time  time.Time `json:"time"`
	// Source is policy, list or fallback.
	Source string `json:"source"`
	// Provider and Entry name the entry that matched.
	Provider string `json:"provider,omitempty"`
	Entry    string `json:"entry,omitempty"`
	Why      string `json:"why"`
	// Estimated is set if usage at these rates is marked as an estimate.
	Estimated     bool  `json:"estimated"`
	ContextWindow int64 `json:"context_window,omitzero"`
	// Rates begins with the standard rates.
	Rates []QuotedRates `json:"rates"`
	// Periods says when the entry has other rates than these.
	Periods []string `json:"other_periods,omitempty"`
}

// QuotedRates are the rates for one kind of call, under the keys of genai-prices.
type QuotedRates struct {
	For    string                  `json:"for"`
	Prices map[string]events.Money `json:"prices"`
}

// RateKeys returns the keys that QuotedRates can have, in the order in which to show them.
func RateKeys() []string { return slices.Clone(unitKeys[:]) }

// Quote says what a model costs, and why.
func (b *Book) Quote(call Call) Quote {
	t := b.tariff(call.Provider, call.Model)
	at := b.timeOf(call.Time)
	q := Quote{Model: call.Model, Time: at, Entry: t.entry.ID, Estimated: t.guess}
	q.ContextWindow = b.Ceiling(Request{Provider: call.Provider, Model: call.Model}).ContextWindow
	switch t.source {
	case FromPolicy:
		q.Source = "policy"
		q.Why = fmt.Sprintf("the policy's prices have %q, and they win over the list", t.entry.ID)
	case FromList:
		q.Source = "list"
		q.Provider = t.entry.provider.ID
		q.Why = t.listed.String()
	case FromFallback:
		q.Source = "fallback"
		q.Why = "neither the policy nor the list has a price for it, so it is charged fallback_price"
	}
	for _, way := range t.quotedServices() {
		q.addRates(t, way)
	}
	for i := range t.entry.Prices {
		p := &t.entry.Prices[i]
		if p.When != nil && &p.Rates != t.entry.Prices.at(at) {
			q.Periods = append(q.Periods, p.When.String())
		}
	}
	return q
}

type namedService struct {
	name    string
	service service
}

func (t *tariff) quotedServices() []namedService {
	ways := []namedService{{name: "standard"}}
	for _, tier := range append(t.choices("service_tier", Any)[1:], "batch") {
		ways = append(ways, namedService{name: tier + " tier", service: serviceOf(tier, "", "")})
	}
	for _, speed := range t.choices("speed", Any)[1:] {
		ways = append(ways, namedService{name: speed + " speed", service: serviceOf("", speed, "")})
	}
	for _, region := range t.choices("region", Any)[1:] {
		ways = append(ways, namedService{name: "region " + region, service: serviceOf("", "", region)})
	}
	return ways
}

// addRates adds a row for each length of prompt, unless the service changes nothing.
func (q *Quote) addRates(t *tariff, way namedService) {
	var last map[string]events.Money
	for _, start := range t.entry.stepStarts() {
		row := QuotedRates{For: way.name, Prices: t.quotedPrices(q.Time, way.service, start+1)}
		if last == nil && len(q.Rates) > 0 && maps.Equal(row.Prices, q.Rates[0].Prices) {
			return
		}
		if start > 0 {
			row.For += fmt.Sprintf(", over %d tokens", start)
		}
		if !maps.Equal(row.Prices, last) {
			q.Rates = append(q.Rates, row)
		}
		last = row.Prices
	}
}

func (t *tariff) quotedPrices(at time.Time, s service, promptTokens int64) map[string]events.Money {
	r := t.rates(at, s, promptTokens)
	// A provider that bills no writes has no long ones.
	r.priced[longCacheWrite] = r.priced[longCacheWrite] && r.priced[cacheWrite]
	prices := map[string]events.Money{}
	for u, key := range unitKeys {
		if r.priced[u] || unit(u) <= output {
			prices[key] = r.price[u]
		}
	}
	return prices
}

// stepStarts returns 0 and each length of prompt past which a rate changes.
func (e *entry) stepStarts() []int64 {
	starts := []int64{0}
	for _, p := range e.Prices {
		for _, r := range p.Rates {
			for i := 0; r != nil && i < len(r.Steps); i++ {
				starts = append(starts, r.Steps[i].Start)
			}
		}
	}
	slices.Sort(starts)
	return slices.Compact(starts)
}
