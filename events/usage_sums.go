package events

import (
	"cmp"
	"fmt"
	"slices"
)

// addTo fills in what e lacks.
func (r *report) addTo(e *Event) {
	e.ServiceTier = cmp.Or(e.ServiceTier, r.tier)
	e.Speed = cmp.Or(e.Speed, r.speed)
	e.Region = cmp.Or(e.Region, r.region)
	e.WebSearches = max(e.WebSearches, r.counts[webSearches])
	e.FileSearches = max(e.FileSearches, r.counts[fileSearches])
	if r.counts[requestCount] > 1 {
		e.Requests = cmp.Or(e.Requests, r.counts[requestCount])
	}
	e.Cost = cmp.Or(e.Cost, r.cost)
	e.BYOK = e.BYOK || r.byok
	if e.BYOK {
		e.UpstreamCost = cmp.Or(e.UpstreamCost, r.upstream)
	}
	if e.hasTokens() {
		return
	}
	r.setTokens(e)
	if e.Cost == nil { // a cost that is reported covers every iteration
		r.setIterations(e)
	}
}

// setTokens puts the counts in the terms of an event, where the input includes the cache and the
// output includes the reasoning.
func (r *report) setTokens(e *Event) {
	n := &r.counts
	e.CacheReadTokens = max(n[readsInside], n[readsApart])
	e.CacheWriteTokens = max(n[writesInside], n[writesApart], n[shortWrites]+n[longWrites])
	e.CacheWriteLongTokens = n[longWrites]
	e.ReasoningTokens = max(n[reasoningInside], n[reasoningApart])
	e.CitationTokens = n[citationTokens]
	e.InputAudioTokens = n[inputAudio] + n[toolInputAudio]
	e.CacheReadAudioTokens = n[cachedAudio]
	e.OutputAudioTokens = n[outputAudio]
	e.OutputImageTokens = n[outputImage]

	cached := e.CacheReadTokens + e.CacheWriteTokens
	e.InputTokens = cmp.Or(n[promptTokens], n[inputTokens])
	cacheAdded := r.countsCacheApart() || e.InputTokens < cached
	if cacheAdded {
		e.InputTokens += cached
	}
	e.InputTokens += n[toolInputTokens]

	e.OutputTokens = n[outputTokens]
	if r.countsReasoningApart(e.InputTokens) {
		e.OutputTokens += e.ReasoningTokens
	}
	e.OutputTokens += e.CitationTokens

	// What the total holds beyond these was billed too. It is nearly always reasoning.
	rest := n[totalTokens] - e.InputTokens - e.OutputTokens
	switch {
	case rest <= 0:
	case e.InputTokens == 0:
		e.InputTokens = rest
		e.Estimated = e.Estimated || e.OutputTokens == 0 && e.Cost == nil
	case rest == cached && rest != e.ReasoningTokens && !cacheAdded:
		e.InputTokens += rest
	default:
		e.OutputTokens += rest
	}
	if input, output := e.Tokens(); max(input, output) > MaxTokens {
		r.fault = cmp.Or(r.fault, fmt.Errorf("its tokens add up past the limit of %d for one event", MaxTokens))
		e.setTokens(&Event{})
	}
}

// countsCacheApart is true of Anthropic and Bedrock. A relay that keeps their names beside
// OpenAI's has already added the cache to the input.
func (r *report) countsCacheApart() bool {
	n := &r.counts
	if n[promptTokens] > 0 || n[readsApart]+n[writesApart] == 0 {
		return false
	}
	return !r.has[readsInside] || n[readsInside] < n[readsApart]
}

func (r *report) countsReasoningApart(input int64) bool {
	n := &r.counts
	switch {
	case max(n[reasoningInside], n[reasoningApart]) > n[outputTokens]:
		return true
	case r.has[citationTokens]: // Perplexity, whose total leaves out both
		return true
	}
	return n[reasoningApart] > 0 && n[totalTokens] != input+n[outputTokens]
}

// An iteration is one of the model calls behind a single Anthropic reply.
type iteration struct {
	kind  string
	usage Event
}

func (it iteration) answers() bool { return it.kind == "message" || it.kind == "fallback_message" }

// setIterations replaces the top-level counts, which leave out advisors and compactions. The last
// call that answered becomes the event's own usage, and the others become its parts.
func (r *report) setIterations(e *Event) {
	calls := r.readIterations()
	last := -1
	for i, call := range calls {
		if call.answers() {
			last = i
		}
	}
	// Only the top level is sure to tell the cache's lifetime.
	unplaced := e.CacheWriteLongTokens
	for _, call := range calls {
		unplaced -= call.usage.CacheWriteLongTokens
	}
	for i, call := range calls {
		part := call.usage
		if call.answers() && unplaced > 0 {
			long := min(unplaced, part.CacheWriteTokens-part.CacheWriteLongTokens)
			part.CacheWriteLongTokens += long
			unplaced -= long
		}
		if i == last {
			e.setTokens(&part)
			if call.kind == "fallback_message" {
				e.Model = cmp.Or(part.Model, e.Model)
			}
			continue
		}
		part.ServiceTier = e.ServiceTier
		part.Region = e.Region
		part.BYOK = e.BYOK
		if call.kind != "advisor_message" {
			part.Speed = e.Speed
		}
		e.Parts = append(e.Parts, part)
	}
}

// readIterations returns those that are billed.
func (r *report) readIterations() []iteration {
	var calls []iteration
	fellBack := false
	for item := range r.iterations.items() {
		if !item.isObject() {
			continue
		}
		var call iteration
		for name, value := range item.members() {
			text, err := identifier(value)
			if err != nil {
				continue
			}
			switch string(name.text()) {
			case "type":
				call.kind = string(text)
			case "model":
				call.usage.Model = string(text)
			}
		}
		var own report
		own.read(item)
		own.setTokens(&call.usage)
		r.fault = cmp.Or(r.fault, own.fault)
		fellBack = fellBack || call.kind == "fallback_message"
		if !call.usage.hasTokens() {
			continue
		}
		if len(calls) == maxIterations {
			r.fault = cmp.Or(r.fault, fmt.Errorf("iterations: a reply may have %d", maxIterations))
			break
		}
		calls = append(calls, call)
	}
	return slices.DeleteFunc(calls, func(call iteration) bool {
		declined := fellBack && call.kind == "message" && call.usage.OutputTokens == 0
		return declined
	})
}
