package otlp

import (
	_ "embed"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
)

//go:embed instrumentations.json
var instrumentationsJSON []byte

// names is read on first use, because a hook pays for every start of the program.
var names = sync.OnceValue(func() *vocabulary {
	v := &vocabulary{attributes: map[string]bool{}, events: map[string]bool{}, starred: map[[2]string]string{}}
	if err := json.Unmarshal(instrumentationsJSON, v, json.RejectUnknownMembers(true)); err != nil {
		panic(err)
	}
	v.index()
	return v
})

// A vocabulary is all that doomstop knows of the names and habits of instrumentations.
type vocabulary struct {
	// Placeholder matches what stands in place of content, and CutMark the end of content that was
	// cut short. Heading matches a first line that is no part of the content.
	Placeholder pattern        `json:"placeholder"`
	CutMark     pattern        `json:"cut_mark"`
	Heading     *regexp.Regexp `json:"heading"`

	// UsageLike matches the names of counts of usage. NotBilled matches those of them that add
	// nothing to a bill: settings, timings, and shares of a count that have its price.
	UsageLike    pattern `json:"usage_like"`
	NotBilled    pattern `json:"not_billed"`
	NotAProvider pattern `json:"not_a_provider"`

	// PartTypes are the parts of messages that no model API's reader tells as we need.
	PartTypes map[string]partType `json:"part_types"`
	// Wrappers are words in the names of numbered attributes that add no meaning.
	Wrappers []string `json:"wrappers"`
	// MessageEvents gives the role of each span event that is one message of a model's input.
	MessageEvents map[string]string `json:"message_events"`
	ReplyEvent    string            `json:"reply_event"`

	// Instrumentations are asked in order, and the first that has an answer gives it.
	Instrumentations []*instrumentation `json:"instrumentations"`

	// The attributes, span events and prefixes that any instrumentation names. Others are not kept.
	attributes map[string]bool
	events     map[string]bool
	prefixes   []string
	// starred has the attributes with a *, by the words around it.
	starred map[[2]string]string
}

type instrumentation struct {
	Name string `json:"name"`
	Note string `json:"note"`
	// Only limits the entry to some spans, where its names are words that others use too.
	Only  condition `json:"only"`
	Kinds []struct {
		Kind kind      `json:"kind"`
		When condition `json:"when"`
	} `json:"kinds"`
	// A flag is set if any of its conditions holds.
	Flags  map[flag][]condition `json:"flags"`
	Places map[fact][]place     `json:"places"`
	// Numbered has the prefixes under which each value of a list of messages is an attribute.
	Numbered map[fact][]string `json:"numbered"`
	// Usage is by the names that events.Event.ReadUsage knows.
	Usage map[string][]place `json:"usage"`
}

// A fact is something that a span may tell.
type fact string

const (
	tenantFact  fact = "tenant"
	keyFact     fact = "key_id"
	sessionFact fact = "session"
	agentFact   fact = "agent"
	runFact     fact = "run"

	servedModelFact fact = "served_model"
	askedModelFact  fact = "asked_model"
	providerFact    fact = "provider"
	hostFact        fact = "host"
	responseIDFact  fact = "response_id"
	statusFact      fact = "status"
	replyFact       fact = "reply"        // the provider's whole reply
	usageObjectFact fact = "usage_object" // the provider's usage alone
	ownCostFact     fact = "own_cost"     // a cost that the instrumentation has worked out, or else 0
	inputFact       fact = "input"
	promptFact      fact = "prompt" // the input in a form that is only measured
	outputFact      fact = "output"
	outputTextFact  fact = "output_text"

	toolFact        fact = "tool"
	callIDFact      fact = "call_id"
	argumentsFact   fact = "arguments"
	resultFact      fact = "result"
	resultPartsFact fact = "result_parts" // the result as the parts of a message
	errorFact       fact = "error"
)

// A flag is something that may be true of a span.
type flag string

const (
	failedFlag       flag = "failed"
	contentOffFlag   flag = "content_off"
	cacheApartFlag   flag = "cache_apart" // the count of input leaves the cache out
	longWritesFlag   flag = "long_writes"
	partialUsageFlag flag = "partial_usage" // some of what is billed is never counted
	freeFlag         flag = "free"
	tracePerCallFlag flag = "trace_per_call"
)

// A place is where a span may keep a value, written [EVENT>]ATTRIBUTE[#PATH]. The path is gjson's,
// into the JSON that the attribute holds. In an attribute of three words, the second may be *, for any.
// @name and @status are the span's name and status message.
type place struct{ event, attribute, path string }

func (p *place) UnmarshalText(text []byte) error {
	p.attribute, p.path, _ = strings.Cut(string(text), "#")
	if event, attribute, inEvent := strings.Cut(p.attribute, ">"); inEvent {
		p.event = event
		p.attribute = attribute
	}
	return nil
}

// A condition holds if the text in each of its places matches. An absent value is "".
type condition []test

type test struct {
	place   place
	pattern pattern
}

func (c *condition) UnmarshalJSON(data []byte) error {
	var patterns map[place]pattern
	if err := json.Unmarshal(data, &patterns); err != nil {
		return err
	}
	for place, pattern := range patterns {
		*c = append(*c, test{place: place, pattern: pattern})
	}
	return nil
}

// A pattern is a regular expression for a whole text, in either case.
type pattern struct {
	expression   *regexp.Regexp
	matchesEmpty bool
}

func (p *pattern) UnmarshalText(text []byte) (err error) {
	p.expression, err = regexp.Compile(fmt.Sprintf("(?i)^(?:%s)$", text))
	p.matchesEmpty = err == nil && p.expression.MatchString("")
	return err
}

// longestMatched bounds the time that a pattern takes. A longer text is judged by its start.
const longestMatched = 256

func (p pattern) matches(text string) bool {
	if text == "" {
		return p.matchesEmpty
	}
	return p.expression.MatchString(text[:min(len(text), longestMatched)])
}

func (v *vocabulary) index() {
	v.events[v.ReplyEvent] = true
	for name := range v.MessageEvents {
		v.events[name] = true
	}
	for _, in := range v.Instrumentations {
		v.noteCondition(in.Only)
		for _, rule := range in.Kinds {
			v.noteCondition(rule.When)
		}
		for _, conditions := range in.Flags {
			for _, c := range conditions {
				v.noteCondition(c)
			}
		}
		for _, places := range in.Places {
			v.note(places...)
		}
		for _, places := range in.Usage {
			v.note(places...)
		}
		for _, prefixes := range in.Numbered {
			v.prefixes = append(v.prefixes, prefixes...)
		}
	}
}

func (v *vocabulary) noteCondition(c condition) {
	for _, t := range c {
		v.note(t.place)
	}
}

func (v *vocabulary) note(places ...place) {
	for _, p := range places {
		if p.event != "" {
			v.events[p.event] = true
		} else {
			v.attributes[p.attribute] = true
		}
		if first, last, found := strings.Cut(p.attribute, ".*."); found {
			v.starred[[2]string{first, last}] = p.attribute
		}
	}
}
