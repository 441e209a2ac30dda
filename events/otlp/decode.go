// Package otlp turns OpenTelemetry traces into events. It reads the GenAI conventions and
// OpenInference, from protobuf or JSON.
package otlp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	commonpb "go.opentelemetry.io/proto/slim/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/slim/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/doomstop/doomstop/events"
)

// An Export is the spans of one request, or of several documents. Spans are decoded one at a time,
// and only what doomstop needs of each is kept. The zero value is empty.
type Export struct {
	// Calls counts the spans of model calls and tool calls.
	Calls int
	// Rejected counts the spans that could not be read, and Cause says why the first could not.
	Rejected int
	Cause    error

	spans []*span
	byID  map[spanKey]*span
}

type spanKey struct{ trace, id string }

// origin is what the spans of one scope of one resource share.
type origin struct {
	owner owner
	scope string
}

// ErrNotOTLP is the cause of an error about a whole document.
var ErrNotOTLP = errors.New("this is not an OTLP export of traces")

// The numbers of protobuf fields. Each level has its description first, and then its list.
const (
	resourceSpansField protowire.Number = 1
	descriptionField   protowire.Number = 1
	listField          protowire.Number = 2
)

// AddProtobuf reads an ExportTraceServiceRequest. A span that cannot be read is only counted.
func (x *Export) AddProtobuf(data []byte) error {
	return eachField(data, resourceSpansField, func(resourceSpans []byte) error {
		var resource resourcepb.Resource
		if err := readDescription(resourceSpans, &resource); err != nil {
			return err
		}
		owner := ownerIn(attributesOf(resource.Attributes))
		return eachField(resourceSpans, listField, func(scopeSpans []byte) error {
			var scope commonpb.InstrumentationScope
			if err := readDescription(scopeSpans, &scope); err != nil {
				return err
			}
			return eachField(scopeSpans, listField, func(encoded []byte) error {
				var raw tracepb.Span
				x.add(origin{owner: owner, scope: scope.Name}, &raw, proto.Unmarshal(encoded, &raw))
				return nil
			})
		})
	})
}

func readDescription(message []byte, into proto.Message) error {
	return eachField(message, descriptionField, func(encoded []byte) error {
		if proto.Unmarshal(encoded, into) != nil {
			return fmt.Errorf("%w: a resource or a scope is not valid protobuf", ErrNotOTLP)
		}
		return nil
	})
}

// eachField visits the messages that stand in one field of a message.
func eachField(message []byte, field protowire.Number, visit func([]byte) error) error {
	for len(message) > 0 {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 || number == field && kind != protowire.BytesType {
			return fmt.Errorf("%w: the protobuf is damaged or cut off", ErrNotOTLP)
		}
		if number == field {
			_, _, tag := protowire.ConsumeTag(message)
			value, _ := protowire.ConsumeBytes(message[tag:])
			if err := visit(value); err != nil {
				return err
			}
		}
		message = message[length:]
	}
	return nil
}

type jsonExport struct {
	ResourceSpans []struct {
		Resource   jsontext.Value
		ScopeSpans []struct {
			Scope struct{ Name string }
			Spans []jsontext.Value
		}
	}
}

// AddJSON is AddProtobuf for the JSON encoding.
func (x *Export) AddJSON(data []byte) error {
	var document jsonExport
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	err := json.Unmarshal(data, &document, json.MatchCaseInsensitiveNames(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("%w: invalid JSON at byte %d", ErrNotOTLP, syntax.ByteOffset+1)
	}
	if err != nil {
		return fmt.Errorf("%w: it must be an object with lists of resourceSpans, scopeSpans and spans", ErrNotOTLP)
	}
	for _, resourceSpans := range document.ResourceSpans {
		var resource resourcepb.Resource
		if resourceSpans.Resource.Kind() == '{' && readJSON(resourceSpans.Resource, &resource) != nil {
			return fmt.Errorf("%w: a resource's attributes are malformed", ErrNotOTLP)
		}
		owner := ownerIn(attributesOf(resource.Attributes))
		for _, scopeSpans := range resourceSpans.ScopeSpans {
			for _, encoded := range scopeSpans.Spans {
				var raw tracepb.Span
				x.add(origin{owner: owner, scope: scopeSpans.Scope.Name}, &raw, readJSON(encoded, &raw))
			}
		}
	}
	return nil
}

func readJSON(value jsontext.Value, into proto.Message) error {
	// This mends the halves of emoji that a limit on an attribute's length leaves.
	if err := value.Format(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)); err != nil {
		return err
	}
	return protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(value, into)
}

// add keeps a span, once. The decoder's own error is not passed on, since it may quote content.
func (x *Export) add(from origin, raw *tracepb.Span, decodeErr error) {
	if decodeErr != nil {
		x.reject(errors.New("a span is malformed"))
		return
	}
	s, err := readSpan(from, raw)
	if err != nil {
		x.reject(err)
		return
	}
	key := spanKey{trace: s.Trace, id: s.ID}
	if x.byID[key] != nil {
		return
	}
	if x.byID == nil {
		x.byID = map[spanKey]*span{}
	}
	x.byID[key] = s
	x.spans = append(x.spans, s)
	if s.isCall() {
		x.Calls++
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
		tenant := x.inherited(s).or(s.resource).Tenant
		if tenant == "" || tenant == events.Default || !forbidden(tenant) {
			return false
		}
		x.reject(cause)
		return true
	})
	return x.Rejected - before
}
