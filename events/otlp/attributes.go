package otlp

import (
	"math"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	commonpb "go.opentelemetry.io/proto/slim/otlp/common/v1"

	"github.com/doomstop/doomstop/events"
)

type attributes map[string]*commonpb.AnyValue

func attributesOf(list []*commonpb.KeyValue) attributes {
	a := attributes{}
	for _, pair := range list {
		a[pair.GetKey()] = pair.GetValue()
	}
	return a
}

// text returns the first of some attributes that has a value: a string as it is, and any other
// value as JSON.
func (a attributes) text(keys ...string) string {
	for _, key := range keys {
		if text := textOf(a[key]); text != "" {
			return text
		}
	}
	return ""
}

// label is text for a name or an id. One that is too long for an event is hashed.
func (a attributes) label(keys ...string) string {
	for _, key := range keys {
		if text := textOf(a[key]); text != "" && !isRedacted(text) {
			return fit(text)
		}
	}
	return ""
}

func fit(label string) string {
	if len(label) > events.MaxIdentifier {
		return events.DeriveID(label)
	}
	return strings.Clone(label)
}

// content returns the first of some attributes that is there, as JSON. It returns nil if none is,
// or if it is redacted: content that is not known is never equal to other content.
func (a attributes) content(keys ...string) jsontext.Value {
	for _, key := range keys {
		if a[key].GetValue() != nil {
			return contentOf(textOf(a[key]))
		}
	}
	return nil
}

func contentOf(text string) jsontext.Value {
	trimmed := strings.TrimSpace(text)
	structured := strings.HasPrefix(trimmed, "{") || strings.HasPrefix(trimmed, "[")
	switch {
	case isRedacted(text):
		return nil
	case structured && isJSON(trimmed):
		return jsontext.Value(trimmed)
	case structured && len(text) >= shortestLimit && !strings.ContainsAny(trimmed[len(trimmed)-1:], "}]") && strings.Contains(trimmed[:min(8, len(trimmed))], `"`):
		return nil // JSON that a limit on length has cut off
	}
	quoted, _ := jsontext.AppendQuote(nil, text)
	return quoted
}

// shortestLimit is the least length at which attributes are thought to be cut off.
const shortestLimit = 32

func isJSON(text string) bool {
	return jsontext.Value(text).IsValid(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

// redaction matches a value that OpenInference, Logfire or a collector has put in place of content.
var redaction = regexp.MustCompile(`(?i)^(\*{3,}|[\[<(_ ]*(redacted|scrubbed|masked|hidden|filtered|omitted)([\]>)_ ]*| [^\]]*\]))$`)

const longestRedaction = 80

func isRedacted(text string) bool {
	return len(text) <= longestRedaction && redaction.MatchString(strings.Trim(text, `"`))
}

// recorded returns content unless any string in it is redacted.
func recorded(content jsontext.Value) jsontext.Value {
	decoder := jsontext.NewDecoder(strings.NewReader(string(content)), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return content
		}
		// A bare word, such as hidden, is more likely an argument than a mark.
		if text := token.String(); token.Kind() == '"' && isRedacted(text) && strings.ContainsAny(text, "[<(_*R") {
			return nil
		}
	}
}

// contentIn is content for a value inside a message, where a string may again hold JSON.
func contentIn(value gjson.Result) jsontext.Value {
	switch value.Type {
	case gjson.Null:
		return nil
	case gjson.String:
		return contentOf(value.Str)
	}
	return jsontext.Value(value.Raw)
}

func textOf(value *commonpb.AnyValue) string {
	switch v := value.GetValue().(type) {
	case nil:
		return ""
	case *commonpb.AnyValue_StringValue:
		return v.StringValue
	}
	text, _ := json.Marshal(plain(value), json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	return string(text)
}

func plain(value *commonpb.AnyValue) any {
	switch v := value.GetValue().(type) {
	case *commonpb.AnyValue_StringValue:
		return v.StringValue
	case *commonpb.AnyValue_BoolValue:
		return v.BoolValue
	case *commonpb.AnyValue_IntValue:
		return v.IntValue
	case *commonpb.AnyValue_DoubleValue:
		if math.IsNaN(v.DoubleValue) || math.IsInf(v.DoubleValue, 0) {
			return "not a number"
		}
		return v.DoubleValue
	case *commonpb.AnyValue_BytesValue:
		return v.BytesValue
	case *commonpb.AnyValue_ArrayValue:
		list := []any{}
		for _, item := range v.ArrayValue.GetValues() {
			list = append(list, plain(item))
		}
		return list
	case *commonpb.AnyValue_KvlistValue:
		object := map[string]any{}
		for _, pair := range v.KvlistValue.GetValues() {
			object[pair.GetKey()] = plain(pair.GetValue())
		}
		return object
	}
	return nil
}
