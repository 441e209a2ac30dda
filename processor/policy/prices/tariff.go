package prices

import (
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
)

// A tariff is all that a book knows about the price of one model at one provider.
type tariff struct {
	source Source
	entry  *entry
	guess  bool
	// listed is the list's entry, even if a policy's price wins. It may be empty.
	listed listing
	// maker is the entry of the model's own maker, or nil. Resellers and policies seldom list tiers
	// or searches, so those follow the maker's.
	maker       *entry
	surcharges  []surcharge
	conventions *conventions
}

// A condition is one fact about how a call was served, in the words of genai-prices.
type condition struct{ key, value string }

// A service is how a call was served. The zero value is the standard way.
type service struct{ tier, speed, region condition }

func serviceOf(tier, speed, region string) service {
	return service{tier: tierCondition(tier), speed: conditionOf("speed", speed), region: conditionOf("region", region)}
}

func tierCondition(tier string) condition {
	tier = strings.ToLower(tier)
	for _, prefix := range [...]string{"on_demand", "service_tier", "_"} { // Gemini's spellings
		tier = strings.TrimPrefix(tier, prefix)
	}
	if tier == "batch" {
		return condition{key: "processing", value: tier}
	}
	return conditionOf("service_tier", tier)
}

func conditionOf(key, value string) condition {
	if value == "" || value == "standard" || value == "default" {
		return condition{}
	}
	return condition{key: key, value: strings.ToLower(value)}
}

func (s *service) conditions() [3]*condition { return [...]*condition{&s.tier, &s.speed, &s.region} }

func (s service) meets(served map[string]string) bool {
	met := 0
	for _, c := range s.conditions() {
		if c.key != "" && served[c.key] == c.value {
			met++
		}
	}
	return met == len(served)
}

// rates are the prices for one call. A unit that has none is billed as the unit that it is part of.
type rates struct {
	price  [unitCount]events.Money
	priced [unitCount]bool
	guess  bool
}

func (r *rates) set(u unit, price events.Money) {
	r.price[u] = price
	r.priced[u] = true
}

// fill sets the units that have no price yet.
func (r *rates) fill(card *rateCard, promptTokens int64) {
	for u, rate := range card {
		if rate != nil && !r.priced[u] {
			r.set(unit(u), rate.at(promptTokens))
		}
	}
}

// or returns the price of the first of some units that has one.
func (r *rates) or(units ...unit) events.Money {
	for _, u := range units {
		if r.priced[u] {
			return r.price[u]
		}
	}
	return 0
}

func (r *rates) scaleTokens(times factor) {
	for u := range tokenUnits {
		r.price[u] = scale(r.price[u], times, unitFactor)
	}
}

// rates returns an entry's prices, and what is left of the service once its variants have been applied.
func (e *entry) rates(at time.Time, s service, promptTokens int64) (r rates, rest service) {
	rest = s
	if s != (service{}) {
		s.tier = e.tierAsListed(s.tier, at)
		for i := range e.Variants {
			v := &e.Variants[i]
			if !v.When.active(at) || !s.meets(v.Served) {
				continue
			}
			r.fill(&v.Rates, promptTokens)
			for j, c := range s.conditions() {
				if c.key != "" && v.Served[c.key] == c.value {
					*rest.conditions()[j] = condition{}
				}
			}
		}
	}
	r.fill(e.Prices.at(at), promptTokens)
	return r, rest
}

// tierAsListed exists because OpenAI reports both its fast and its priority tier as priority, and
// an entry may list only one of them.
func (e *entry) tierAsListed(tier condition, at time.Time) condition {
	if tier.value != "priority" && tier.value != "fast" {
		return tier
	}
	for _, name := range [...]string{tier.value, "priority", "fast"} {
		if slices.ContainsFunc(e.Variants, func(v variant) bool { return v.Served[tier.key] == name && v.When.active(at) }) {
			return condition{key: tier.key, value: name}
		}
	}
	return tier
}

// rates returns the prices for a call. What the entry does not say is taken from the maker's entry,
// and then from the conventions.
func (t *tariff) rates(at time.Time, s service, promptTokens int64) rates {
	r, rest := t.entry.rates(at, s, promptTokens)
	r.guess = t.guess
	if !r.priced[longCacheWrite] && t.conventions.LongCacheWrite > 0 {
		assumed := scale(r.price[input], t.conventions.LongCacheWrite, unitFactor)
		r.set(longCacheWrite, max(assumed, r.price[cacheWrite]))
	}
	if rest != (service{}) && t.maker != nil && t.maker != t.entry {
		rest = t.followMaker(&r, at, rest, promptTokens)
	}
	for _, c := range rest.conditions() {
		if c.key == "" {
			continue
		}
		i := slices.IndexFunc(t.surcharges, func(s surcharge) bool { return s.Served[c.key] == c.value })
		if i >= 0 {
			r.scaleTokens(t.surcharges[i].Factor)
			r.guess = r.guess || t.surcharges[i].Guess
		}
	}
	return r
}

// followMaker changes rates by as much as the maker changes its own for a service.
func (t *tariff) followMaker(r *rates, at time.Time, s service, promptTokens int64) (rest service) {
	standard, _ := t.maker.rates(at, service{}, promptTokens)
	served, rest := t.maker.rates(at, s, promptTokens)
	for u := range tokenUnits {
		like := u
		if standard.price[like] == 0 {
			like = input
		}
		if standard.price[like] > 0 {
			r.price[u] = scale(r.price[u], served.price[like], standard.price[like])
		}
	}
	return rest
}

// searchRate returns the price of a thousand searches, and whether it is a guess.
func (t *tariff) searchRate(r *rates, u unit, at time.Time) (price events.Money, guess bool) {
	if r.priced[u] || r.priced[request] { // a fee for each request pays for its searches
		return r.price[u], false
	}
	if t.maker != nil {
		if rate := t.maker.Prices.at(at)[u]; rate != nil {
			return rate.Base, false
		}
	}
	assumed := t.conventions.WebSearches
	if u == fileSearch {
		assumed = t.conventions.FileSearches
	}
	return assumed, assumed > 0
}
