package wire

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events/provider/profile"
)

// A fieldShape is the kinds of JSON value that a field may hold, as their first characters.
type fieldShape struct{ name, kinds, wanted string }

// meteredFields decide what a request costs or may do, in any of the APIs.
func meteredFields(known *profile.Set) []fieldShape {
	const anything = `"0tf[{`
	shapes := []fieldShape{
		{"model", `"`, "a string"},
		{"models", `[`, "a list of strings"},
		{"messages", `[`, "a list of messages"},
		{"input", `"[`, "a string or a list of items"},
		{"stream", `tf`, "true or false"},
		{"background", `tf`, "true or false"},
		{"stream_options", `{`, "an object"},
		{"session_id", `"0`, "a string"},
		{"service_tier", `"`, "a string"},
		{"previous_response_id", `"`, "a string"},
		{"modalities", `[`, "a list of strings"},
		{"tools", `[`, "a list of objects"},
		{"plugins", `[`, "a list of objects"},
	}
	for _, name := range [...]string{
		"n", "max_tokens", "max_completion_tokens", "max_output_tokens", "max_tool_calls", "tool_choice",
		"functions", "function_call", "prediction", "speed", "inference_geo", "conversation", "thread", "system",
	} {
		shapes = append(shapes, fieldShape{name: name, kinds: anything})
	}
	for name := range known.FieldNames() {
		shapes = append(shapes, fieldShape{name: name, kinds: anything})
	}
	return shapes
}

// checkFields refuses repeated and differently cased names. Parsers disagree on them, so the
// upstream could obey a value other than the one that was priced.
func (r *Request) checkFields(shapes []fieldShape) error {
	history := fieldShape{name: r.API.Route().HistoryField, kinds: `"[{`, wanted: "a list"}
	for _, shape := range append(slices.Clip(shapes), history) {
		seen := false
		for _, field := range r.fields {
			if !strings.EqualFold(field.Name, shape.name) {
				continue
			}
			if seen || field.Name != shape.name {
				return fmt.Errorf("%s must appear once, and be spelled so", shape.name)
			}
			seen = true
			kind := jsontext.Value(field.Value.Raw[:1]).Kind()
			if kind != 'n' && !strings.ContainsRune(shape.kinds, rune(kind)) {
				return fmt.Errorf("%s must be %s", shape.name, shape.wanted)
			}
		}
	}
	return nil
}
