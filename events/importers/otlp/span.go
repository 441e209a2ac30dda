package otlp

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

type kind uint8

const (
	// unknownSpan is one that no instrumentation claims. With a model and usage, it is a model call.
	unknownSpan kind = iota
	// otherSpan only links the spans below it to those above.
	otherSpan
	// agentSpan repeats the usage of the model spans below it, so its own is never charged.
	agentSpan
	// outcomeSpan says whether the call of the span above it has failed.
	outcomeSpan
	modelSpan
	embeddingSpan
	toolSpan
)

func (k *kind) UnmarshalText(text []byte) error {
	number := slices.Index([]string{"unknown", "other", "agent", "outcome", "model", "embedding", "tool"}, string(text))
	if number < 0 {
		return fmt.Errorf("no span is of the kind %q", text)
	}
	*k = kind(number)
	return nil
}

type (
	traceID [16]byte
	spanID  [8]byte
)

func (id traceID) String() string { return hex.EncodeToString(id[:]) }

// String is "" for a span that has no parent.
func (id spanID) String() string {
	if id == (spanID{}) {
		return ""
	}
	return hex.EncodeToString(id[:])
}

type spanKey struct {
	trace traceID
	id    spanID
}

// A span is what doomstop needs of one. Most spans only link others, so this is kept small.
type span struct {
	spanKey
	parent spanID
	kind   kind
	// named is whom the span itself names, and resource whom its process does. Either may be nil.
	named    *owner
	resource *owner
	// call is nil for a span that makes no events.
	*call
}

// A call is what a span says has happened.
type call struct {
	// tie is what its events say of their span.
	tie events.Span

	// usage is nil for a model call that failed before it was billed.
	usage   *events.Event
	failure *events.Event
	// A model span may quote what it was sent and what it answered. A tool span has one call and its result.
	input
	text    string
	calls   []provider.ToolCall
	results []provider.ToolResult
	// tracePerCall is set if a new trace does not mean a new run.
	tracePerCall bool
}

func (s *span) isCall() bool { return s.kind >= modelSpan }

// An owner is whom a span's events belong to. Any field may be empty.
type owner struct {
	Tenant  string `json:"tenant,omitzero"`
	KeyID   string `json:"key_id,omitzero"`
	Session string `json:"session_id,omitzero"`
	Agent   string `json:"-"`
}

// ownerIn returns nil if the attributes name nobody.
func ownerIn(a *attributes) *owner {
	o := owner{Tenant: a.label(tenantFact), KeyID: a.label(keyFact), Session: a.label(sessionFact), Agent: a.label(agentFact)}
	if o == (owner{}) {
		return nil
	}
	return new(o)
}

// or fills the fields that are empty from another owner, which may be nil.
func (o owner) or(other *owner) owner {
	if other == nil {
		return o
	}
	return owner{
		Tenant:  cmp.Or(o.Tenant, other.Tenant),
		KeyID:   cmp.Or(o.KeyID, other.KeyID),
		Session: cmp.Or(o.Session, other.Session),
		Agent:   cmp.Or(o.Agent, other.Agent),
	}
}

// The fields of a span, and of its status.
const (
	traceIDField    protowire.Number = 1
	spanIDField     protowire.Number = 2
	parentField     protowire.Number = 4
	nameField       protowire.Number = 5
	startField      protowire.Number = 7
	endField        protowire.Number = 8
	attributesField protowire.Number = 9
	eventsField     protowire.Number = 11
	statusField     protowire.Number = 15

	statusMessageField protowire.Number = 2
	statusCodeField    protowire.Number = 3
	statusError                         = 2
)

var (
	spanSchema = schema{traceIDField: "traceid", spanIDField: "spanid", parentField: "parentspanid", nameField: "name",
		startField: "starttimeunixnano", endField: "endtimeunixnano", attributesField: "attributes", eventsField: "events", statusField: "status"}
	statusSchema = schema{statusMessageField: "message", statusCodeField: "code"}
)

var errNoID = errors.New("a span needs a traceId of 32 hex digits and a spanId of 16")

// A header is the fields of a span that place it.
type header struct {
	spanKey
	parent     spanID
	start, end uint64
}

// readFields returns a span's header, and leaves the rest of it in the attributes.
func readFields(a *attributes, encoded field) (h header) {
	a.reset()
	a.each(encoded, spanSchema, func(number protowire.Number, f field) {
		switch number {
		case traceIDField:
			a.id(h.trace[:], f)
		case spanIDField:
			a.id(h.id[:], f)
		case parentField:
			a.id(h.parent[:], f)
		case nameField:
			a.name = f.data
		case startField:
			h.start = a.unsigned(f)
		case endField:
			h.end = a.unsigned(f)
		case attributesField:
			a.add(f)
		case eventsField:
			a.addEvent(f)
		case statusField:
			code := a.last(f, statusSchema, statusCodeField)
			a.isError = code.number == statusError || code.data == "2" || code.data == "STATUS_CODE_ERROR"
			a.status = a.last(f, statusSchema, statusMessageField).data
		}
	})
	return h
}

func readSpan(a *attributes, from origin, encoded field) (*span, error) {
	h := readFields(a, encoded)
	if h.trace == (traceID{}) || h.id == (spanID{}) {
		return nil, errNoID
	}
	a.finish()
	s := &span{spanKey: h.spanKey, parent: h.parent, named: ownerIn(a), resource: from.owner}
	var convention string
	s.kind, convention = a.kind()
	var err error
	switch s.kind {
	case modelSpan, embeddingSpan:
		s.call, err = readModelCall(a, s.kind)
	case toolSpan:
		s.call = readToolCall(a)
	case outcomeSpan:
		s.call = readOutcome(a)
	default:
		s.kind, s.call, err = readOtherSpan(a, s.kind)
	}
	if err != nil {
		return nil, fmt.Errorf("span %s: %w", s.id, err)
	}
	if s.call != nil {
		s.tie.Trace = h.trace.String()
		s.tie.ID = h.id.String()
		s.tie.Parent = h.parent.String()
		s.tie.Start = readTime(cmp.Or(h.start, h.end))
		s.tie.End = readTime(max(h.start, h.end))
		s.tie.Source = fit(from.scope + " " + convention)
		s.tie.Run = a.label(runFact)
		s.tracePerCall = a.is(tracePerCallFlag)
	}
	return s, nil
}

func readTime(nanoseconds uint64) time.Time {
	return time.Unix(0, int64(min(nanoseconds, math.MaxInt64))).UTC()
}
