package events

// SetUsage replaces what e is billed by with what from is billed by. It leaves the ids, the step
// and the time of e as they are.
func (e *Event) SetUsage(from *Event) {
	e.Provider = from.Provider
	e.Model = from.Model
	e.ServiceTier = from.ServiceTier
	e.Speed = from.Speed
	e.Region = from.Region
	e.InputTokens = from.InputTokens
	e.OutputTokens = from.OutputTokens
	e.CacheReadTokens = from.CacheReadTokens
	e.CacheWriteTokens = from.CacheWriteTokens
	e.CacheWriteLongTokens = from.CacheWriteLongTokens
	e.ReasoningTokens = from.ReasoningTokens
	e.WebSearches = from.WebSearches
	e.FileSearches = from.FileSearches
	e.Requests = from.Requests
	e.Cost = from.Cost
	e.BYOK = from.BYOK
	e.UpstreamCost = from.UpstreamCost
	e.Estimated = from.Estimated
	e.Parts = from.Parts
}

// AsPart returns a usage event as a part for another, which then costs as much more as this one costs.
func (e *Event) AsPart() Event {
	own := Event{Time: e.Time}
	own.SetUsage(e)
	return own
}
