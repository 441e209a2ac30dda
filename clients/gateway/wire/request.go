package wire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/provider/profile"
	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// Limits on a request's shape, far above what any provider takes.
const (
	maxRequestFields  = 1024
	maxHistoryEntries = 100_000
)

// A Request is the body of a request for a reply. It never changes: an Ask holds the edits.
type Request struct {
	API    API
	Body   string
	Stream bool
	// History has the entries of the conversation that the body holds.
	History []gjson.Result
	// Continues is the id of the reply or the conversation that the provider keeps the rest
	// of the history under, or "".
	Continues string
	// StoredPrompt is set if the provider keeps a prompt that stands for a history.
	StoredPrompt bool
	Demand       Demand

	known  *profile.Set
	fields []rawjson.Member // in the body's order
	tools  int              // that have been read
}

// ParseRequest is ParseRequestWith the built-in profiles.
func ParseRequest(api API, body []byte) (*Request, error) {
	return ParseRequestWith(profile.BuiltIn(), api, body)
}

// ParseRequestWith reads a body, which must not change afterwards. An error never quotes a message.
func ParseRequestWith(known *profile.Set, api API, body []byte) (*Request, error) {
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	r := &Request{API: api, known: known, Body: unsafe.String(unsafe.SliceData(body), len(body))}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(body), rawjson.Lenient())
	if decoder.PeekKind() != '{' {
		return nil, errors.New("the body must be a JSON object")
	}
	err := r.readFields(decoder)
	var syntax *jsontext.SyntacticError
	switch {
	case errors.As(err, &syntax):
		return nil, fmt.Errorf("the body is invalid JSON at byte %d", syntax.ByteOffset+1)
	case err != nil:
		return nil, err
	case len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0:
		return nil, errors.New("more text follows the body's JSON object")
	}
	if err := r.checkFields(); err != nil {
		return nil, err
	}
	r.Stream = r.Field("stream").Bool()
	return r, r.measure()
}

// Field returns a field of the body. It does not exist if it is null.
func (r *Request) Field(name string) gjson.Result {
	for _, field := range r.fields {
		if field.Name == name && field.Value.Type != gjson.Null {
			return field.Value
		}
	}
	return gjson.Result{}
}

// Size is the length of the body in bytes.
func (r *Request) Size() int { return len(r.Body) }

// Overhead is about the memory that the request takes beyond its body.
func (r *Request) Overhead() int { return cap(r.History) * int(unsafe.Sizeof(gjson.Result{})) }

// HasTools reports whether the request's own fields offer the model any tool.
func (r *Request) HasTools() bool {
	return r.Field("tools").Get("0").Exists() || r.Field("functions").Get("0").Exists()
}

// readFields checks the whole body and finds its fields and history, in one pass.
func (r *Request) readFields(decoder *jsontext.Decoder) error {
	if _, err := decoder.ReadToken(); err != nil {
		return err
	}
	for decoder.PeekKind() != '}' {
		token, err := decoder.ReadToken()
		if err != nil {
			return err
		}
		field := rawjson.Member{Name: token.String()}
		if field.Name == r.API.Route().HistoryField && decoder.PeekKind() == '[' {
			field.Value, err = r.readHistory(decoder)
		} else {
			field.Value, err = r.readValue(decoder)
		}
		if err != nil {
			return err
		}
		if len(r.fields) == maxRequestFields {
			return fmt.Errorf("the body has more than %d fields", maxRequestFields)
		}
		r.fields = append(r.fields, field)
	}
	_, err := decoder.ReadToken()
	return err
}

func (r *Request) readValue(decoder *jsontext.Decoder) (gjson.Result, error) {
	value, err := decoder.ReadValue()
	end := int(decoder.InputOffset())
	return gjson.Parse(r.Body[end-len(value) : end]), err
}

func (r *Request) readHistory(decoder *jsontext.Decoder) (gjson.Result, error) {
	if _, err := decoder.ReadToken(); err != nil {
		return gjson.Result{}, err
	}
	start := decoder.InputOffset() - 1
	name := r.API.Route().HistoryField
	for decoder.PeekKind() != ']' {
		entry, err := r.readValue(decoder)
		switch {
		case err != nil:
			return entry, err
		case !entry.IsObject():
			return entry, fmt.Errorf("%s[%d] must be an object", name, len(r.History))
		case len(r.History) == maxHistoryEntries:
			return entry, fmt.Errorf("%s has more than %d entries", name, maxHistoryEntries)
		}
		r.History = append(r.History, entry)
	}
	_, err := decoder.ReadToken()
	return gjson.Parse(r.Body[start:decoder.InputOffset()]), err
}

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
func (r *Request) checkFields() error {
	for _, shape := range meteredFields(r.known) {
		seen := false
		for _, field := range r.fields {
			if !strings.EqualFold(field.Name, shape.name) {
				continue
			}
			if seen || field.Name != shape.name {
				return fmt.Errorf("%s must appear once, in lower case", shape.name)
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

// Conversation is the id of a history that the provider adds every ask and reply to, or "".
func (r *Request) Conversation() string {
	conversation := r.Field("conversation")
	return cmp.Or(conversation.Str, conversation.Get("id").Str)
}
