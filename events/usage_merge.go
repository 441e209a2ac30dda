package events

import "time"

// Prices change on the half hour, and with the length of a prompt at multiples of this many tokens.
const (
	pricePeriod     = 30 * time.Minute
	promptSizeClass = 4000
)

// AddUsage adds the counts of other to those of e, and reports whether it did. It does so only if
// the sum costs what the two cost apart, and is within the limits of one event.
func (e *Event) AddUsage(other *Event) bool {
	if len(e.Parts) > 0 || len(other.Parts) > 0 || e.billingClass() != other.billingClass() {
		return false
	}
	sum := e.AsPart()
	added := other.AsPart()
	sum.Requests = max(1, sum.Requests)
	added.Requests = max(1, added.Requests)
	fits := addWithin(sum.tokenCounts(), added.tokenCounts(), MaxTokens) &&
		addWithin(sum.otherCounts(), added.otherCounts(), MaxCount) &&
		addAmount(&sum.Cost, added.Cost) &&
		addAmount(&sum.UpstreamCost, added.UpstreamCost)
	if fits {
		e.SetUsage(&sum)
	}
	return fits
}

// A billingClass is equal for calls that are billed at the same rates.
type billingClass struct {
	provider, model, tier, speed, region string

	period      int64
	promptSize  int64
	byok        bool
	estimated   bool
	hasUsage    bool
	hasTokens   bool
	hasCost     bool
	hasUpstream bool
}

func (e *Event) billingClass() billingClass {
	input, _ := e.Tokens()
	return billingClass{
		provider:    e.Provider,
		model:       e.Model,
		tier:        e.ServiceTier,
		speed:       e.Speed,
		region:      e.Region,
		period:      e.Time.Truncate(pricePeriod).Unix(),
		promptSize:  (input - 1) / max(1, e.Requests) / promptSizeClass,
		byok:        e.BYOK,
		estimated:   e.Estimated,
		hasUsage:    e.HasUsage(),
		hasTokens:   e.hasTokens(),
		hasCost:     e.Cost != nil,
		hasUpstream: e.UpstreamCost != nil,
	}
}

// tokenCounts first makes the totals hold their shares, so that they add up.
func (e *Event) tokenCounts() []*int64 {
	e.InputTokens, e.OutputTokens = e.Tokens()
	e.CacheWriteTokens = max(e.CacheWriteTokens, e.CacheWriteLongTokens)
	return []*int64{
		&e.InputTokens, &e.OutputTokens, &e.CacheReadTokens, &e.CacheWriteTokens, &e.CacheWriteLongTokens,
		&e.ReasoningTokens, &e.CitationTokens,
		&e.InputAudioTokens, &e.CacheReadAudioTokens, &e.OutputAudioTokens, &e.OutputImageTokens,
	}
}

func (e *Event) otherCounts() []*int64 {
	return []*int64{&e.WebSearches, &e.FileSearches, &e.Requests}
}

func addWithin(sums, added []*int64, limit int64) bool {
	for i, sum := range sums {
		*sum = Sum(*sum, *added[i])
		if *sum > limit {
			return false
		}
	}
	return true
}

func addAmount(sum **Money, added *Money) bool {
	if added == nil {
		return true
	}
	*sum = new(Sum(**sum, *added))
	return **sum <= MaxAmount
}
