// Package chat owns the OpenAI Chat Completions wire format as the gateway needs it:
// how much a request can use, edits that keep every other byte, and what a reply used.
package chat

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
)

// Limits on what a request may ask for, far above any model's.
const (
	MaxOutputTokens = 1_000_000_000
	maxChoices      = 1024
)

// Request is a request body, read in one pass and edited in place.
type Request struct {
	Models    []string // the model, then its fallbacks; never empty
	SessionID string
	Stream    bool
	Messages  []Message
	// WantsUsage is true if the caller asked for a stream's usage chunk itself.
	WantsUsage bool
	// MaxTokens caps each of the Choices. It is 0 until the request has a cap.
	MaxTokens, Choices int64
	// Priority is true for the service tier that costs more than the list price.
	Priority bool
	// LongCache is true if the request may ask for a cache of one hour, which costs more to write.
	LongCache bool
	// Unpriced names an output that token prices do not cover, such as "audio".
	Unpriced string

	body       []byte
	fields     map[string]span
	images     int64
	mediaBytes int
	openEnded  bool // the provider adds input that the body does not hold
	edits      []edit
}

// Message is one entry of the history.
type Message struct {
	Role       string
	ToolCallID string
	HasCalls   bool
	// Raw and Content alias the body. Content is empty if the message has none.
	Raw, Content jsontext.Value

	whole, content span
}

// span is a range of the body. The zero value stands for an absent field.
type span struct{ from, to int }

// metered lists the top-level fields that decide what a request costs or may do.
func metered() []string {
	return []string{
		"model", "models", "messages", "stream", "stream_options", "session_id", "n",
		"max_tokens", "max_completion_tokens", "tools", "tool_choice", "functions", "function_call",
		"prediction", "modalities", "service_tier", "plugins", "web_search_options",
	}
}

// lenient accepts what models and SDKs really write: repeated keys and cut-off emoji.
func lenient() json.Options {
	return json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// ParseRequest reads a body, which the result aliases. An error never quotes a message.
func ParseRequest(body []byte) (*Request, error) {
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	r := &Request{body: body, fields: map[string]span{}, Choices: 1}
	s := scanner{jsontext.NewDecoder(bytes.NewBuffer(body), lenient())}
	if s.PeekKind() != '{' {
		return nil, errors.New("the body must be a JSON object")
	}
	_, err := s.object(func(name string) error { return r.readField(s, name) })
	var syntax *jsontext.SyntacticError
	switch {
	case errors.As(err, &syntax):
		return nil, fmt.Errorf("the body is invalid JSON at byte %d", syntax.ByteOffset+1)
	case err != nil:
		return nil, err
	case len(bytes.TrimSpace(body[s.InputOffset():])) > 0:
		return nil, errors.New("more text follows the body's JSON object")
	case len(r.Messages) == 0:
		return nil, errors.New("messages must be a list of at least one message")
	}
	return r, r.interpret()
}

func (r *Request) readField(s scanner, name string) (err error) {
	var at span
	if name == "messages" && s.PeekKind() == '[' {
		at, err = s.array(func() error { return r.readMessage(s) })
	} else {
		at, err = s.value()
	}
	// Parsers disagree on repeated and differently cased names, so the upstream could
	// obey a value other than the one that was priced.
	for _, known := range metered() {
		if strings.EqualFold(name, known) && err == nil {
			if _, repeated := r.fields[known]; repeated || name != known {
				return fmt.Errorf("%s must appear once, in lower case", known)
			}
			r.fields[known] = at
		}
	}
	return err
}

func (r *Request) readMessage(s scanner) (err error) {
	if kind := s.PeekKind(); kind != '{' && kind != 0 {
		return fmt.Errorf("messages[%d] must be an object", len(r.Messages))
	}
	var m Message
	m.whole, err = s.object(func(name string) (err error) {
		if name == "content" && s.PeekKind() == '[' {
			m.content, err = s.array(func() error { return r.readPart(s) })
			return err
		}
		at, err := s.value()
		switch value := r.at(at); name {
		case "role":
			m.Role = text(value)
		case "tool_call_id":
			m.ToolCallID = text(value)
		case "tool_calls":
			m.HasCalls = bytes.IndexByte(value, '{') >= 0
		case "content":
			m.content = at
		case "audio": // refers to sound that the provider keeps
			r.openEnded = r.openEnded || value.Kind() == '{'
		}
		return err
	})
	m.Raw, m.Content = r.at(m.whole), r.at(m.content)
	r.Messages = append(r.Messages, m)
	return err
}

// readPart notes the parts of a message whose tokens do not follow from their bytes.
func (r *Request) readPart(s scanner) error {
	if s.PeekKind() != '{' {
		_, err := s.value()
		return err
	}
	kind := ""
	part, err := s.object(func(name string) error {
		at, err := s.value()
		if name == "type" {
			kind = text(r.at(at))
		}
		return err
	})
	switch kind {
	case "text", "refusal", "thinking":
		return err
	case "image_url", "image":
		r.images++
	default:
		r.openEnded = true
	}
	r.mediaBytes += part.to - part.from
	return err
}

func (r *Request) interpret() error {
	var (
		model, tier           string
		fallbacks, modalities []string
		tools, plugins        []struct {
			Type string `json:"type"`
			ID   string `json:"id"`
		}
		options struct {
			IncludeUsage bool `json:"include_usage"`
		}
	)
	for _, f := range []struct {
		name, want string
		into       any
	}{
		{"model", "a string", &model},
		{"models", "a list of strings", &fallbacks},
		{"stream", "true or false", &r.Stream},
		{"stream_options", "an object", &options},
		{"service_tier", "a string", &tier},
		{"modalities", "a list of strings", &modalities},
		{"tools", "a list of objects", &tools},
		{"plugins", "a list of objects", &plugins},
	} {
		if value := r.field(f.name); value != nil && json.Unmarshal(value, f.into, lenient()) != nil {
			return fmt.Errorf("%s must be %s", f.name, f.want)
		}
	}
	r.WantsUsage, r.Priority = options.IncludeUsage, tier == "priority"
	r.LongCache = bytes.Contains(r.body, []byte(`"1h"`))
	if r.Models = fallbacks; model != "" || len(fallbacks) == 0 {
		r.Models = append([]string{model}, fallbacks...)
	}
	for _, name := range r.Models {
		if len(name) > events.MaxIdentifier {
			return fmt.Errorf("a model's name is %d bytes and the limit is %d", len(name), events.MaxIdentifier)
		}
		r.openEnded = r.openEnded || strings.Contains(name, ":online") || strings.HasPrefix(name, "@")
	}
	for _, modality := range modalities {
		if modality != "text" {
			r.Unpriced = modality
		}
	}
	for _, tool := range tools { // any other kind is run by the provider
		r.openEnded = r.openEnded || tool.Type != "function" && tool.Type != "custom" && tool.Type != ""
	}
	for _, plugin := range plugins {
		r.openEnded = r.openEnded || plugin.ID == "web"
	}
	r.openEnded = r.openEnded || r.field("web_search_options") != nil

	if id := r.field("session_id"); id != nil {
		if id.Kind() != '"' && id.Kind() != '0' {
			return errors.New("session_id must be a string")
		}
		r.SessionID = text(id)
	}
	old, err1 := r.count("max_tokens", MaxOutputTokens)
	current, err2 := r.count("max_completion_tokens", MaxOutputTokens)
	n, err3 := r.count("n", maxChoices)
	r.MaxTokens, r.Choices = max(old, current), max(n, 1)
	return errors.Join(err1, err2, err3)
}

// count refuses 0 and -1, which some servers read as "no limit".
func (r *Request) count(name string, limit int64) (int64, error) {
	value := r.field(name)
	if value == nil {
		return 0, nil
	}
	var n float64
	if json.Unmarshal(value, &n) != nil || n < 1 || n > float64(limit) || n != float64(int64(n)) {
		return 0, fmt.Errorf("%s must be a whole number from 1 to %d", name, limit)
	}
	return int64(n), nil
}

// field is the value of a metered field, or nil if it is absent or null.
func (r *Request) field(name string) jsontext.Value {
	if value := r.at(r.fields[name]); len(value) > 0 && value.Kind() != 'n' {
		return value
	}
	return nil
}

func (r *Request) at(s span) jsontext.Value { return r.body[s.from:s.to:s.to] }

// text is the text of a string or a number, and "" for anything else.
func text(value jsontext.Value) string {
	switch value.Kind() {
	case '"':
		unquoted, _ := jsontext.AppendUnquote(nil, value) // invalid UTF-8 becomes U+FFFD
		return string(unquoted)
	case '0':
		return string(value)
	}
	return ""
}

// scanner walks JSON and says where each value lies.
type scanner struct{ *jsontext.Decoder }

func (s scanner) value() (span, error) {
	value, err := s.ReadValue()
	end := int(s.InputOffset())
	return span{end - len(value), end}, err
}

// array calls each, which must read one value, for every element.
func (s scanner) array(each func() error) (span, error) {
	if _, err := s.ReadToken(); err != nil {
		return span{}, err
	}
	from := int(s.InputOffset()) - 1
	for kind := s.PeekKind(); kind != ']' && kind != '}'; kind = s.PeekKind() {
		if err := each(); err != nil {
			return span{}, err
		}
	}
	_, err := s.ReadToken()
	return span{from, int(s.InputOffset())}, err
}

// object calls each, which must read one value, for every member.
func (s scanner) object(each func(name string) error) (span, error) {
	return s.array(func() error {
		name, err := s.ReadToken()
		if err != nil {
			return err
		}
		return each(name.String())
	})
}
