package events

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

// setUsageField reads a field that a call is billed by. It reports whether it took the field.
func (d *Decoder) setUsageField(e *Event, name []byte, value token, depth int) (bool, error) {
	var err error
	switch string(name) {
	case "provider":
		if value.isObject() { // OpenRouter's routing preferences, which name no provider
			return true, nil
		}
		err = readName(d, &e.Provider, value)
	case "model":
		err = readName(d, &e.Model, value)
	case "service_tier":
		if value.isObject() { // as Bedrock writes it
			return false, nil
		}
		err = readName(d, &e.ServiceTier, value)
	case "speed":
		err = readName(d, &e.Speed, value)
	case "region":
		err = readName(d, &e.Region, value)
	case "input_tokens":
		err = readBounded(&e.InputTokens, value, MaxTokens)
	case "output_tokens":
		err = readBounded(&e.OutputTokens, value, MaxTokens)
	case "cache_read_tokens":
		err = readBounded(&e.CacheReadTokens, value, MaxTokens)
	case "cache_write_tokens":
		err = readBounded(&e.CacheWriteTokens, value, MaxTokens)
	case "cache_write_long_tokens":
		err = readBounded(&e.CacheWriteLongTokens, value, MaxTokens)
	case "reasoning_tokens":
		err = readBounded(&e.ReasoningTokens, value, MaxTokens)
	case "citation_tokens":
		err = readBounded(&e.CitationTokens, value, MaxTokens)
	case "input_audio_tokens":
		err = readBounded(&e.InputAudioTokens, value, MaxTokens)
	case "cache_read_audio_tokens":
		err = readBounded(&e.CacheReadAudioTokens, value, MaxTokens)
	case "output_audio_tokens":
		err = readBounded(&e.OutputAudioTokens, value, MaxTokens)
	case "output_image_tokens":
		err = readBounded(&e.OutputImageTokens, value, MaxTokens)
	case "web_searches":
		err = readBounded(&e.WebSearches, value, MaxCount)
	case "file_searches":
		err = readBounded(&e.FileSearches, value, MaxCount)
	case "requests":
		err = readBounded(&e.Requests, value, MaxCount)
	case "cost_usd":
		err = readAmount(&e.Cost, value, 0)
	case "byok":
		err = readBool(&e.BYOK, value)
	case "upstream_cost_usd":
		err = readAmount(&e.UpstreamCost, value, 0)
	case "estimated":
		err = readBool(&e.Estimated, value)
	case "parts":
		err = d.readParts(e, value, depth)
	default:
		return false, nil
	}
	return true, err
}

func (d *Decoder) readParts(e *Event, list token, depth int) error {
	if !list.isList() {
		return errors.New("must be a list of objects")
	}
	if depth == maxPartDepth {
		return fmt.Errorf("are nested more than %d deep", maxPartDepth)
	}
	// A part takes far more memory than its text, so they are counted as they come.
	count := e.countParts()
	var part Event
	for item := range list.items() {
		if !item.isObject() {
			return errors.New("must be a list of objects")
		}
		part = Event{Type: Usage}
		if err := d.readObject(item.raw, &part, depth+1); err != nil {
			return err
		}
		// A part that says nothing costs nothing, and keeping it would only take memory.
		if !part.HasUsage() && part.Model == "" && !part.Estimated {
			continue
		}
		count += 1 + part.countParts()
		if count > MaxParts {
			return fmt.Errorf("an event may have %d", MaxParts)
		}
		if len(e.Parts) == cap(e.Parts) {
			e.Parts = slices.Grow(e.Parts, min(len(e.Parts), MaxParts-count))
		}
		e.Parts = append(e.Parts, part.AsPart())
	}
	return nil
}

// readOtherSpellings reads a usage event that has fields which are not ours. They may be a
// provider's names, at the top or in a nested object. Ignoring those would make the call free.
func readOtherSpellings(e *Event, object token) error {
	top := report{besideText: true}
	var nested []member
	var stranger []byte
	buffer := make([]byte, 0, maxPathBytes)
	for name, value := range object.members() {
		path := appendPlain(buffer, name.text())
		if holdsUsage(path) && value.isObject() {
			if len(nested) == maxUsageObjects {
				return fmt.Errorf("%.64s: an event may have %d objects of usage; put the rest in parts", name.text(), maxUsageObjects)
			}
			nested = append(nested, member{name, value})
			continue
		}
		before := top.has
		top.readMember(buffer, name, value, 1)
		if top.has == before && looksLikeUsage(path, value) {
			stranger = name.text()
		}
	}
	if top.hasForeignCounts(e) {
		e.setTokens(&Event{})
	}
	top.addTo(e)
	if top.fault != nil {
		return top.fault
	}
	for _, m := range nested {
		if err := e.readUsage(m.value); err != nil {
			return fmt.Errorf("%s: %w", m.name.text(), err)
		}
	}
	if len(nested) > 0 && !e.HasUsage() {
		e.Estimated = true
	}
	counted := (top.has[promptTokens] || top.has[inputTokens]) && top.has[outputTokens]
	if stranger != nil && e.Cost == nil && !counted && len(nested) == 0 {
		return fmt.Errorf("%.64q cannot be read as usage; send input_tokens and output_tokens, or cost_usd, or the provider's object as usage", stranger)
	}
	return nil
}

// looksLikeUsage reports whether an unknown field seems to hold tokens or money.
func looksLikeUsage(path []byte, value token) bool {
	if bytes.HasPrefix(path, []byte("max")) || value.isNull() {
		return false
	}
	if holdsUsage(path) {
		return true
	}
	_, _, err := parseDecimal(bytes.TrimPrefix(value.text(), []byte("$")), 0)
	if err != nil && !value.isObject() && !value.isList() {
		return false
	}
	for _, word := range [...]string{"token", "cost", "price", "usd", "dollar", "cents", "spend", "amount", "usage"} {
		if bytes.Contains(path, []byte(word)) {
			return true
		}
	}
	return false
}

// hasForeignCounts reports whether the top level of an event holds counts that its own fields do
// not. All its counts are then in a provider's terms, where input_tokens may leave out the cache.
func (r *report) hasForeignCounts(e *Event) bool {
	n := &r.counts
	input, output := e.Tokens()
	return max(n[promptTokens], n[inputTokens]) > e.InputTokens ||
		n[outputTokens] > e.OutputTokens ||
		n[totalTokens] > input+output ||
		max(n[readsInside], n[readsApart]) > e.CacheReadTokens ||
		max(n[writesInside], n[writesApart], n[shortWrites]) > e.CacheWriteTokens ||
		n[longWrites] > e.CacheWriteLongTokens ||
		max(n[reasoningInside], n[reasoningApart]) > e.ReasoningTokens ||
		r.iterations.isList()
}
