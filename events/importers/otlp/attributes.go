package otlp

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/doomstop/doomstop/events"
)

// attributes are what one span or resource says, as far as it may matter. They point into the
// export, and one value serves for span after span.
type attributes struct {
	*wire
	*vocabulary

	name   string
	status string
	// isError is set if the span's status says so.
	isError bool

	// named are those that an instrumentation names, each once. numbered are the values of lists of
	// messages, and counts the rest of those that are named like usage.
	named    []attribute
	numbered []attribute
	counts   []attribute
	// spanEvents are the last of those that an instrumentation names. Each has its name as its key.
	spanEvents []attribute

	// inUse are the instrumentations whose names may be on this span.
	inUse []*instrumentation
}

type attribute struct {
	key   string
	value field
}

// How many are kept of one span.
const (
	maxCounts     = 64
	maxSpanEvents = 1024
)

func (a *attributes) reset() {
	*a = attributes{
		wire:       a.wire,
		vocabulary: a.vocabulary,
		named:      a.named[:0],
		numbered:   a.numbered[:0],
		counts:     a.counts[:0],
		spanEvents: a.spanEvents[:0],
		inUse:      a.inUse[:0],
	}
}

// add takes a KeyValue.
func (a *attributes) add(pair field) {
	key, value := a.pair(pair)
	if !a.attributes[key] {
		key = cmp.Or(a.starredName(key), key)
	}
	switch {
	case a.attributes[key]:
		a.named = slices.DeleteFunc(a.named, func(earlier attribute) bool { return earlier.key == key })
		a.named = append(a.named, attribute{key: key, value: value})
	case slices.ContainsFunc(a.prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }):
		a.numbered = append(a.numbered, attribute{key: key, value: value})
	case len(a.counts) < maxCounts && a.namesUsage(key):
		a.counts = append(a.counts, attribute{key: key, value: value})
	}
}

// starredName returns the name with a * that matches a key, or "".
func (a *attributes) starredName(key string) string {
	first, rest, _ := strings.Cut(key, ".")
	_, last, _ := strings.Cut(rest, ".")
	return a.starred[[2]string{first, last}]
}

func (a *attributes) namesUsage(key string) bool {
	likely := strings.Contains(key, "oken") || strings.Contains(key, "sage.") // spares most keys the pattern
	return likely && a.UsageLike.matches(key)
}

// The fields of a span's event.
const (
	eventNameField       protowire.Number = 2
	eventAttributesField protowire.Number = 3
)

var eventSchema = schema{eventNameField: "name", eventAttributesField: "attributes"}

func (a *attributes) addEvent(event field) {
	name := a.last(event, eventSchema, eventNameField).data
	if !a.events[name] {
		return
	}
	if len(a.spanEvents) == maxSpanEvents {
		a.spanEvents = slices.Delete(a.spanEvents, 0, maxSpanEvents/2)
	}
	a.spanEvents = append(a.spanEvents, attribute{key: name, value: event})
}

// eachOfEvent visits the attributes of a span's event.
func (a *attributes) eachOfEvent(event attribute, visit func(attribute)) {
	a.each(event.value, eventSchema, func(number protowire.Number, pair field) {
		if number == eventAttributesField {
			key, value := a.pair(pair)
			visit(attribute{key: key, value: value})
		}
	})
}

// finish comes after the last attribute is added, and before any is looked up.
func (a *attributes) finish() {
	for _, in := range a.Instrumentations {
		if a.holds(in.Only) {
			a.inUse = append(a.inUse, in)
		}
	}
}

// at returns the value in a place: a string as it is, and any other value as JSON.
func (a *attributes) at(p place) (text string, present bool) {
	switch p.attribute {
	case "@name":
		return a.name, true
	case "@status":
		return a.status, a.status != ""
	}
	text, present = a.text(a.valueAt(p))
	if !present || p.path == "" {
		return text, present
	}
	inner := gjson.Get(text, p.path)
	switch {
	case inner.Type == gjson.Null || !gjson.Valid(inner.Raw): // the attribute may be cut off within it
		return "", false
	case inner.Type == gjson.String:
		return inner.Str, true
	}
	return inner.Raw, true
}

func (a *attributes) valueAt(p place) (found field) {
	if p.event == "" {
		for _, candidate := range a.named {
			if candidate.key == p.attribute {
				return candidate.value
			}
		}
		return found
	}
	for i := len(a.spanEvents) - 1; i >= 0 && found.shape == absent; i-- {
		if a.spanEvents[i].key != p.event {
			continue
		}
		a.eachOfEvent(a.spanEvents[i], func(candidate attribute) {
			if candidate.key == p.attribute {
				found = candidate.value
			}
		})
	}
	return found
}

func (a *attributes) holds(c condition) bool {
	for _, t := range c {
		if text, _ := a.at(t.place); !t.pattern.matches(text) {
			return false
		}
	}
	return true
}

func (a *attributes) is(f flag) bool {
	for _, in := range a.inUse {
		if slices.ContainsFunc(in.Flags[f], a.holds) {
			return true
		}
	}
	return false
}

// all yields each value that the span has for a fact, the best first.
func (a *attributes) all(f fact) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, in := range a.inUse {
			for _, p := range in.Places[f] {
				if text, present := a.at(p); present && !yield(text) {
					return
				}
			}
		}
	}
}

// first returns the best value for a fact that is not empty or a placeholder.
func (a *attributes) first(f fact) string {
	for text := range a.all(f) {
		if text != "" && !isPlaceholder(text) {
			return text
		}
	}
	return ""
}

// label is first for a name or an id, which may be kept.
func (a *attributes) label(f fact) string { return fit(a.first(f)) }

// fit returns a copy of a name or an id. One that is too long for an event is hashed.
func fit(label string) string {
	label = strings.ToValidUTF8(label, "\uFFFD")
	if len(label) > events.MaxIdentifier {
		return events.DeriveID(label)
	}
	return strings.Clone(label)
}

// kind also names the instrumentation by whose rule it could tell.
func (a *attributes) kind() (kind, string) {
	for _, in := range a.inUse {
		for _, rule := range in.Kinds {
			if a.holds(rule.When) {
				return rule.Kind, in.Name
			}
		}
	}
	return unknownSpan, ""
}

func (a *attributes) failed() bool { return a.isError || a.is(failedFlag) }
