// Package otlp turns OpenTelemetry traces into events, from protobuf or JSON. The code has the
// rules: where content may be, and which span is the call. What each instrumentation calls things
// is data, in instrumentations.json.
package otlp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/doomstop/doomstop/events"
)

// An Export is the spans of one request, or of several documents. Spans are read one at a time,
// and only what doomstop needs of each is kept. The zero value is empty.
type Export struct {
	// MaxCalls, unless it is 0, is how many spans of calls the export may have. Reading ends with
	// ErrTooMany at the first past that, or once they make more than eventsPerCall times as many events.
	MaxCalls int
	// Calls counts the spans of model calls and tool calls.
	Calls int
	// Rejected counts the spans that could not be read, and Cause says why the first could not.
	Rejected int
	Cause    error

	spans  []*span
	byID   map[spanKey]*span
	events int
}

const eventsPerCall = 6

var (
	// ErrNotOTLP is the cause of an error about a whole document.
	ErrNotOTLP = errors.New("this is not an OTLP export of traces")
	// ErrTooMany is the error for an export that passes its MaxCalls.
	ErrTooMany = errors.New("the export has too many calls")

	errMalformed = errors.New("a span is malformed")
)

// The fields of the levels above a span. Each level has its description first, and then its list.
const (
	resourceSpansField protowire.Number = 1
	descriptionField   protowire.Number = 1
	listField          protowire.Number = 2

	resourceAttributesField protowire.Number = 1
	scopeNameField          protowire.Number = 1
)

var (
	exportSchema        = schema{resourceSpansField: "resourcespans"}
	resourceSpansSchema = schema{descriptionField: "resource", listField: "scopespans"}
	scopeSpansSchema    = schema{descriptionField: "scope", listField: "spans"}
	resourceSchema      = schema{resourceAttributesField: "attributes"}
	scopeSchema         = schema{scopeNameField: "name"}
)

// AddProtobuf reads an ExportTraceServiceRequest. A span that cannot be read is only counted.
func (x *Export) AddProtobuf(data []byte) error {
	return x.read(wire{}, field{shape: asBytes, data: stringOf(data)}, "the protobuf is damaged or cut off")
}

// AddJSON is AddProtobuf for the JSON encoding.
func (x *Export) AddJSON(data []byte) error {
	text := stringOf(bytes.TrimPrefix(data, []byte("\ufeff")))
	if err := syntaxError(text); err != nil {
		var at int64
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			at = syntax.ByteOffset
		}
		return fmt.Errorf("%w: invalid JSON at byte %d", ErrNotOTLP, at+1)
	}
	document := field{shape: asLiteral, data: text}
	if jsontext.Value(bytesOf(text)).Kind() == '{' {
		document.shape = asObject
	}
	return x.read(wire{isJSON: true}, document, "it must be an object with lists of resourceSpans, scopeSpans and spans")
}

func (x *Export) read(w wire, document field, ifDamaged string) error {
	a := &attributes{wire: &w, vocabulary: names()}
	w.each(document, exportSchema, func(number protowire.Number, resourceSpans field) {
		if number == resourceSpansField {
			x.readResource(a, resourceSpans)
		}
	})
	switch {
	case w.damaged:
		return fmt.Errorf("%w: %s", ErrNotOTLP, ifDamaged)
	case x.isFull():
		return ErrTooMany
	}
	return nil
}

func (x *Export) isFull() bool {
	return x.MaxCalls > 0 && (x.Calls > x.MaxCalls || x.events > eventsPerCall*x.MaxCalls)
}

// origin is what the spans of one scope of one resource share.
type origin struct {
	owner *owner
	scope string
}

func (x *Export) readResource(a *attributes, resourceSpans field) {
	a.reset()
	resource := a.last(resourceSpans, resourceSpansSchema, descriptionField)
	a.each(resource, resourceSchema, func(number protowire.Number, pair field) {
		if number == resourceAttributesField {
			a.add(pair)
		}
	})
	var from origin
	if len(a.named) > 0 {
		a.finish()
		from.owner = ownerIn(a)
	}
	a.each(resourceSpans, resourceSpansSchema, func(number protowire.Number, scopeSpans field) {
		if number == listField {
			x.readScope(a, from, scopeSpans)
		}
	})
}

func (x *Export) readScope(a *attributes, from origin, scopeSpans field) {
	scope := a.last(scopeSpans, scopeSpansSchema, descriptionField)
	from.scope = fit(a.last(scope, scopeSchema, scopeNameField).data)
	a.each(scopeSpans, scopeSpansSchema, func(number protowire.Number, encoded field) {
		if number != listField || a.damaged || x.isFull() {
			return
		}
		s, err := readSpan(a, from, encoded)
		if a.damaged { // that costs only this span
			a.damaged = false
			err = errMalformed
		}
		if err != nil {
			x.reject(err)
			return
		}
		x.add(s)
	})
}

// add keeps a span, once.
func (x *Export) add(s *span) {
	if x.byID[s.spanKey] != nil {
		return
	}
	if x.byID == nil {
		x.byID = map[spanKey]*span{}
	}
	x.byID[s.spanKey] = s
	x.spans = append(x.spans, s)
	if s.isCall() {
		x.Calls++
	}
	if s.call != nil {
		x.events += 1 + len(s.calls) + len(s.results)
	}
}

func (x *Export) reject(cause error) {
	x.Rejected++
	x.Cause = cmp.Or(x.Cause, cause)
}

// RejectTenants drops the spans that name a tenant which the sender may not use, and returns how many.
func (x *Export) RejectTenants(forbidden func(tenant string) bool, cause error) int {
	before := x.Rejected
	x.spans = slices.DeleteFunc(x.spans, func(s *span) bool {
		if s.call == nil && s.named == nil { // it tells nothing of anyone
			return false
		}
		tenant := x.inherited(s).or(s.resource).Tenant
		if tenant == "" || tenant == events.Default || !forbidden(tenant) {
			return false
		}
		x.reject(cause)
		return true
	})
	return x.Rejected - before
}
