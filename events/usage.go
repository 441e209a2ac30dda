package events

import "fmt"

// Limits on what one usage event, or one part of it, may report. A figure past them is a fault
// of the sender, and charging it would lock a tenant out.
const (
	MaxAmount = 100_000 * Dollar
	MaxTokens = 1_000_000_000
	// MaxCount bounds searches and requests.
	MaxCount = 1_000_000
	// MaxParts bounds the parts of one event, at all depths together.
	MaxParts = 10_000
	// maxPartDepth is how deep parts may hold parts.
	maxPartDepth = 4
	// maxUsageObjects bounds a provider's objects in one event, and maxIterations the billed model calls in one of those.
	maxUsageObjects = 16
	maxIterations   = 1000
)

// SetUsage replaces what e is billed by with what from is billed by. It leaves the ids, the step
// and the time of e as they are.
func (e *Event) SetUsage(from *Event) {
	e.Provider = from.Provider
	e.Model = from.Model
	e.ServiceTier = from.ServiceTier
	e.Speed = from.Speed
	e.Region = from.Region
	e.setTokens(from)
	e.WebSearches = from.WebSearches
	e.FileSearches = from.FileSearches
	e.Requests = from.Requests
	e.Cost = from.Cost
	e.BYOK = from.BYOK
	e.UpstreamCost = from.UpstreamCost
	e.Estimated = from.Estimated
	e.Parts = from.Parts
}

func (e *Event) setTokens(from *Event) {
	e.InputTokens = from.InputTokens
	e.OutputTokens = from.OutputTokens
	e.CacheReadTokens = from.CacheReadTokens
	e.CacheWriteTokens = from.CacheWriteTokens
	e.CacheWriteLongTokens = from.CacheWriteLongTokens
	e.ReasoningTokens = from.ReasoningTokens
	e.CitationTokens = from.CitationTokens
	e.InputAudioTokens = from.InputAudioTokens
	e.CacheReadAudioTokens = from.CacheReadAudioTokens
	e.OutputAudioTokens = from.OutputAudioTokens
	e.OutputImageTokens = from.OutputImageTokens
}

// AsPart returns a usage event as a part for another, which then costs as much more as this one costs.
func (e *Event) AsPart() Event {
	part := Event{Time: e.Time}
	part.SetUsage(e)
	return part
}

// Tokens returns the input and output of a usage event without its parts. A total that is less
// than its own shares counts as their sum.
func (e *Event) Tokens() (input, output int64) {
	writes := max(e.CacheWriteTokens, e.CacheWriteLongTokens)
	input = max(e.InputTokens, Sum(e.CacheReadTokens, writes), e.InputAudioTokens)
	shares := Sum(Sum(e.ReasoningTokens, e.CitationTokens), Sum(e.OutputAudioTokens, e.OutputImageTokens))
	return input, max(e.OutputTokens, shares)
}

func (e *Event) hasTokens() bool {
	input, output := e.Tokens()
	return input > 0 || output > 0
}

// HasUsage reports whether an event says what a call used or cost. No real call uses no tokens, so
// counts of 0 say nothing.
func (e *Event) HasUsage() bool {
	return e.hasTokens() || e.Cost != nil || e.BYOK && e.UpstreamCost != nil ||
		e.WebSearches > 0 || e.FileSearches > 0 || len(e.Parts) > 0
}

func (e *Event) countParts() int {
	n := len(e.Parts)
	for i := range e.Parts {
		n += e.Parts[i].countParts()
	}
	return n
}

func readBounded(into *int64, value token, limit int64) error {
	var n int64
	if err := readCount(&n, value); err != nil {
		return err
	}
	if n > limit {
		return fmt.Errorf("is past the limit of %d for one event", limit)
	}
	*into = n
	return nil
}

// readAmount reads a cost that is written in units of 10^-places dollars.
func readAmount(into **Money, value token, places int) error {
	n, _, err := parseDecimal(value.text(), 9-places)
	if err != nil {
		return err
	}
	if Money(n) > MaxAmount {
		return fmt.Errorf("is past the limit of $%s for one event", MaxAmount)
	}
	*into = new(Money(n))
	return nil
}
