package otlp

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// usageIn returns what a model call used, and the name of a count that could not be read, if any.
func usageIn(a *attributes) (usage *events.Event, unread string, err error) {
	counts, unread := countsIn(a)
	object, err := json.Marshal(counts, json.Deterministic(true), lenient)
	if err != nil {
		return nil, "", err
	}
	var counted events.Event
	if err := counted.ReadUsage(object); err != nil {
		return nil, "", err
	}

	// What the provider itself said has more detail than the attributes, and stands.
	usage = providersUsage(a)
	_ = usage.ReadUsage(object) // it was read without fault above
	if len(usage.Parts) == 0 {
		// Of a stream, only the first or the last chunk may have been kept.
		usage.InputTokens = cmp.Or(usage.InputTokens, counted.InputTokens)
		usage.OutputTokens = max(usage.OutputTokens, counted.OutputTokens)
	}
	if a.is(longWritesFlag) {
		usage.CacheWriteLongTokens = usage.CacheWriteTokens
	}
	usage.Estimated = usage.Estimated || a.is(partialUsageFlag)
	if a.is(freeFlag) {
		usage.Cost = new(events.Money)
	}
	usage.Model = cmp.Or(a.label(servedModelFact), usage.Model, a.label(askedModelFact))
	usage.ResponseID = cmp.Or(a.label(responseIDFact), usage.ResponseID)
	usage.Provider = providerIn(a)
	return usage, fit(unread), nil
}

// countsIn gathers a span's usage under the names that events.Event.ReadUsage knows.
func countsIn(a *attributes) (counts map[string]string, unread string) {
	counts = map[string]string{}
	for _, in := range a.inUse {
		for name, places := range in.Usage {
			for _, p := range places {
				if text, _ := a.at(p); counts[name] == "" && text != "" && !isPlaceholder(text) {
					counts[name] = text
				}
			}
		}
	}
	if cost := a.first(ownCostFact); counts["cost"] == "" && isPositive(cost) {
		counts["cost"] = cost
	}
	if a.is(cacheApartFlag) {
		rename(counts, "prompt_tokens", "input_tokens")
		rename(counts, "cache_read_tokens", "cache_read_input_tokens")
		rename(counts, "cache_write_tokens", "cache_creation_input_tokens")
	}
	// An instrumentation that we have never met most likely keeps a provider's own names.
	for _, count := range a.counts {
		text, _ := a.text(count.value)
		if !isPositive(text) || a.NotBilled.matches(count.key) {
			continue
		}
		_, name, _ := strings.Cut(count.key, "usage.")
		if isUsageName(name) {
			counts[name] = cmp.Or(counts[name], text)
		} else {
			unread = cmp.Or(unread, count.key)
		}
	}
	return counts, unread
}

func rename(counts map[string]string, from, to string) {
	if count, present := counts[from]; present {
		counts[to] = count
		delete(counts, from)
	}
}

func isPositive(text string) bool {
	if text == "" {
		return false
	}
	n, err := strconv.ParseFloat(text, 64)
	return err == nil && n > 0
}

// isUsageName reports whether any provider has a count by this name.
func isUsageName(name string) bool {
	_, known := provider.ReadUsage(slices.Concat([]byte("{"), appendQuoted(nil, name), []byte(":1}")))
	return known
}

// firstCount returns the name of an attribute that counts usage above 0, or "".
func firstCount(a *attributes) string {
	for _, list := range [...][]attribute{a.named, a.counts} {
		for _, candidate := range list {
			if !a.namesUsage(candidate.key) || a.NotBilled.matches(candidate.key) {
				continue
			}
			if text, _ := a.text(candidate.value); isPositive(text) {
				return candidate.key
			}
		}
	}
	return ""
}

// providersUsage reads the provider's own reply or usage object, which some instrumentations keep.
func providersUsage(a *attributes) *events.Event {
	reply := objectIn(a, replyFact)
	if message := gjson.Get(reply, "generations.0.0.message"); message.Exists() {
		reply = provider.LangChainFields(message).Raw
	}
	usage, found := provider.Read(bytesOf(reply))
	if object := objectIn(a, usageObjectFact); !found && object != "" {
		usage, _ = provider.ReadUsage(bytesOf(object))
	}
	return &usage
}

// objectIn returns the first value for a fact that is a whole JSON object, or "".
func objectIn(a *attributes, f fact) string {
	for text := range a.all(f) {
		if text = structureIn(text); strings.HasPrefix(text, "{") && !isCrowded(text) {
			return text
		}
	}
	return ""
}

func providerIn(a *attributes) string {
	name := a.first(providerFact)
	switch host := a.first(hostFact); {
	case a.NotAProvider.matches(name):
		return ""
	case name == "openai" && host != "": // its SDK is used with many providers, and only the address tells which
		return fit("https://" + host)
	}
	return fit(name)
}
