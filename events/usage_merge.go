package events

import (
	"cmp"
	"time"
)

// A Grain says how far calls may differ in time and in the length of their prompts, and still be
// summed. A sum is priced at the time of its first call and the mean length of its prompts.
type Grain int

const (
	// ExactGrain sums calls of one minute whose prompts are equally long, which is right for any price list.
	ExactGrain Grain = iota
	// RoundGrain makes far fewer sums. They are right for a list whose prices change only on the half
	// hour, and at or just below multiples of 1,000 or 1,024 tokens, as the built-in list's do.
	RoundGrain
)

// UsageSums adds up usage in as few parts as its Grain allows.
type UsageSums struct {
	Grain Grain
	Parts []Event
	open  map[billingClass]int // the latest part of each class
}

// Add takes in a usage event with all its parts.
func (s *UsageSums) Add(e *Event) {
	own := e.AsPart()
	own.Parts = nil
	// With nothing of its own it would be charged an estimate, which its parts now spare it.
	if own.HasUsage() || len(e.Parts) == 0 {
		s.addPart(&own)
	}
	for _, part := range e.Parts {
		part.Provider = cmp.Or(part.Provider, e.Provider)
		part.Model = cmp.Or(part.Model, e.Model)
		part.Time = cmp.Or(part.Time, e.Time)
		s.Add(&part)
	}
}

func (s *UsageSums) addPart(part *Event) {
	class := part.billingClass(s.Grain)
	if i, ok := s.open[class]; ok && s.Parts[i].AddUsage(part) {
		return
	}
	if s.open == nil {
		s.open = map[billingClass]int{}
	}
	s.open[class] = len(s.Parts)
	s.Parts = append(s.Parts, *part)
}

// AddUsage adds the counts of other to those of e, and reports whether it did. It does so only if
// RoundGrain allows it, and the sum is within the limits of one event.
func (e *Event) AddUsage(other *Event) bool {
	if len(e.Parts) > 0 || len(other.Parts) > 0 || e.billingClass(RoundGrain) != other.billingClass(RoundGrain) {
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
	promptSize  [4]int64
	cachedAudio bool // more audio came in than the uncached input can hold
	byok        bool
	estimated   bool
	hasUsage    bool
	hasTokens   bool
	hasCost     bool
	hasUpstream bool
}

func (e *Event) billingClass(grain Grain) billingClass {
	period, tokens := time.Minute, int64(1)
	if grain == RoundGrain {
		period, tokens = 30*time.Minute, 1000
	}
	input, _ := e.Tokens()
	uncached := input - e.CacheReadTokens - max(e.CacheWriteTokens, e.CacheWriteLongTokens)
	// Rounding both ways gives a multiple a class of its own: some rates begin at it, and some after it.
	decimal := max(1, e.Requests) * tokens
	binary := max(1, e.Requests) * 1024
	return billingClass{
		provider:    e.Provider,
		model:       e.Model,
		tier:        e.ServiceTier,
		speed:       e.Speed,
		region:      e.Region,
		period:      e.Time.Truncate(period).Unix(),
		promptSize:  [...]int64{input / decimal, (input + decimal - 1) / decimal, input / binary, (input + binary - 1) / binary},
		cachedAudio: e.InputAudioTokens-e.CacheReadAudioTokens > uncached,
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
