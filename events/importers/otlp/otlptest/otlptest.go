// Package otlptest writes spans and exports for tests.
package otlptest

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	commonpb "go.opentelemetry.io/proto/slim/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// Attributes are strings, integers, floats, or maps of these.
type Attributes = map[string]any

// A Span has small numbers for ids, and seconds after Start for times.
type Span struct {
	Trace, ID, Parent int
	From, To          float64
	Scope             string
	Name              string
	Failed            bool
	Attributes        Attributes
	Events            []Event
}

// An Event is one of a span's own.
type Event struct {
	Name       string
	Attributes Attributes
}

// Start is the time 0 of every span.
func Start() time.Time { return time.Date(2026, 12, 22, 9, 0, 0, 0, time.UTC) }

// With returns the span with more attributes. A nil value takes one away.
func (s Span) With(more Attributes) Span {
	s.Attributes = maps.Clone(s.Attributes)
	maps.Copy(s.Attributes, more)
	maps.DeleteFunc(s.Attributes, func(_ string, value any) bool { return value == nil })
	return s
}

// TraceID returns a trace's id as events have it.
func TraceID(trace int) string { return fmt.Sprintf("%032x", trace) }

func id(n, size int) []byte {
	if n == 0 {
		return nil
	}
	return binary.BigEndian.AppendUint64(make([]byte, size-8), uint64(n))
}

func keyValues(a Attributes) []*commonpb.KeyValue {
	var list []*commonpb.KeyValue
	for _, key := range slices.Sorted(maps.Keys(a)) {
		value := new(commonpb.AnyValue)
		switch v := a[key].(type) {
		case string:
			value.Value = &commonpb.AnyValue_StringValue{StringValue: v}
		case int:
			value.Value = &commonpb.AnyValue_IntValue{IntValue: int64(v)}
		case float64:
			value.Value = &commonpb.AnyValue_DoubleValue{DoubleValue: v}
		case Attributes:
			value.Value = &commonpb.AnyValue_KvlistValue{KvlistValue: &commonpb.KeyValueList{Values: keyValues(v)}}
		}
		list = append(list, &commonpb.KeyValue{Key: key, Value: value})
	}
	return list
}

func export(spans []Span) *tracepb.TracesData {
	nanoseconds := func(seconds float64) uint64 { return uint64(Start().UnixNano() + int64(seconds*1e9)) }
	resource := new(tracepb.ResourceSpans)
	for _, s := range spans {
		raw := &tracepb.Span{
			TraceId:           id(s.Trace, 16),
			SpanId:            id(s.ID, 8),
			ParentSpanId:      id(s.Parent, 8),
			Name:              s.Name,
			StartTimeUnixNano: nanoseconds(s.From),
			EndTimeUnixNano:   nanoseconds(s.To),
			Attributes:        keyValues(s.Attributes),
		}
		for _, event := range s.Events {
			raw.Events = append(raw.Events, &tracepb.Span_Event{Name: event.Name, Attributes: keyValues(event.Attributes)})
		}
		if s.Failed {
			raw.Status = &tracepb.Status{Code: tracepb.Status_STATUS_CODE_ERROR, Message: "it timed out"}
		}
		scope := &tracepb.ScopeSpans{Scope: &commonpb.InstrumentationScope{Name: s.Scope}, Spans: []*tracepb.Span{raw}}
		resource.ScopeSpans = append(resource.ScopeSpans, scope)
	}
	return &tracepb.TracesData{ResourceSpans: []*tracepb.ResourceSpans{resource}}
}

// Protobuf returns an export of some spans.
func Protobuf(spans ...Span) []byte {
	data, err := proto.Marshal(export(spans))
	if err != nil {
		panic(err)
	}
	return data
}

var jsonID = regexp.MustCompile(`Id":\s*"[^"]*"`)

// JSON returns an export on one line, with its ids in hex.
func JSON(spans ...Span) []byte {
	data, err := protojson.MarshalOptions{UseEnumNumbers: true}.Marshal(export(spans))
	if err != nil {
		panic(err)
	}
	return jsonID.ReplaceAllFunc(data, func(member []byte) []byte {
		raw, _ := base64.StdEncoding.DecodeString(strings.Split(string(member), `"`)[2])
		return fmt.Appendf(nil, `Id":"%X"`, raw)
	})
}
