package wire

import (
	"bytes"
	"errors"
	"fmt"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/provider/profile"
	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// A Reader reads requests, and remembers the lists that it has read. An agent sends its history
// and its tools again at every step, and comparing them by digest takes a small part of the time
// that reading them does. It is safe for concurrent use.
type Reader struct {
	known  *profile.Set
	shapes []fieldShape
	memory *listMemory
}

// NewReader returns a Reader that measures requests by some profiles.
func NewReader(known *profile.Set) *Reader {
	return &Reader{known: known, shapes: meteredFields(known), memory: newListMemory()}
}

// Read reads a body, which must not change afterwards. Only requests of the same sender are
// compared, so that no caller can tell by timing what another has sent. An error never quotes a message.
func (reader *Reader) Read(sender string, at Endpoint, body []byte) (*Request, error) {
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	r := &Request{API: at.API, known: reader.known, urlModel: at.Model, lists: map[string]*list{}}
	r.Body = unsafe.String(unsafe.SliceData(body), len(body))
	s := &scanner{bytes: body, text: r.Body, memory: reader.memory, scope: sender + "\x00" + at.API.Route().Paths[0].Pattern}
	if err := s.readBody(r); err != nil {
		return nil, err
	}
	if err := r.checkFields(reader.shapes); err != nil {
		return nil, err
	}
	r.Stream = at.Use == Streamed || r.Field("stream").Bool()
	if err := r.measure(); err != nil {
		return nil, err
	}
	for _, l := range r.lists {
		reader.memory.remember(l)
	}
	return r, nil
}

// A scanner checks a body and finds its fields, in one pass. It reads the punctuation of the
// outermost object and its lists itself, so that it can step over what it has read before.
type scanner struct {
	bytes []byte
	text  string // the same bytes
	at    int

	decoder jsontext.Decoder
	source  bytes.Buffer

	memory *listMemory
	scope  string
	// comparedInVain counts the bytes that did not match what was remembered.
	comparedInVain int
}

func (s *scanner) readBody(r *Request) error {
	if !s.take('{') {
		return errors.New("the body must be a JSON object")
	}
	for !s.take('}') {
		if len(r.fields) > 0 && !s.take(',') || s.peek() != '"' {
			return s.invalid()
		}
		if len(r.fields) == maxRequestFields {
			return fmt.Errorf("the body has more than %d fields", maxRequestFields)
		}
		quotedName, err := s.readValue()
		if err != nil {
			return err
		}
		if !s.take(':') {
			return s.invalid()
		}
		name := gjson.Parse(quotedName.Raw).Str
		value, err := s.readField(r, name)
		if err != nil {
			return err
		}
		r.fields = append(r.fields, rawjson.Member{Name: name, Value: value})
	}
	if s.peek(); s.at < len(s.text) {
		return errors.New("more text follows the body's JSON object")
	}
	return nil
}

// maxListedTools is how long a list of tools or of system prompts may be, to be remembered.
const maxListedTools = 1024

func (s *scanner) readField(r *Request, name string) (gjson.Result, error) {
	isList := s.peek() == '['
	start := s.at
	switch {
	case isList && name == r.API.Route().HistoryField && name != "":
		l, err := s.readList(name, maxHistoryEntries)
		if err != nil {
			return gjson.Result{}, err
		}
		r.lists[name] = l
		r.History = l.values
		return gjson.Parse(s.text[start:s.at]), nil
	case isList && (name == "tools" || name == "system"):
		if l, err := s.readList(name, maxListedTools); err == nil {
			r.lists[name] = l
			return gjson.Parse(s.text[start:s.at]), nil
		}
		s.at = start
	}
	value, err := s.readValue()
	r.findMarks(value.Raw)
	if name != "system" && name != "instructions" { // which are long, and only weighed
		value = gjson.Parse(value.Raw)
	}
	return value, err
}

// readList reads a list of objects.
func (s *scanner) readList(name string, limit int) (*list, error) {
	s.take('[')
	l := &list{chain: digestOf(s.scope + "\x00" + name)}
	for !s.take(']') {
		if len(l.values) > 0 && !s.take(',') {
			return nil, s.invalid()
		}
		if len(l.values) == limit {
			return nil, fmt.Errorf("%s has more than %d entries", name, limit)
		}
		if s.skipExpected(l) {
			continue
		}
		value, err := s.readValue()
		if err != nil {
			return nil, err
		}
		if !value.IsObject() {
			return nil, fmt.Errorf("%s[%d] must be an object", name, len(l.values))
		}
		l.addNew(value, s.memory)
	}
	return l, nil
}

// skipExpected steps over the next element if it is the one that came next the last time.
func (s *scanner) skipExpected(l *list) bool {
	if len(l.expected) == 0 || s.peek() != '{' || s.comparedInVain > len(s.text) {
		return false
	}
	length := int(l.expected[0].length)
	if length > len(s.text)-s.at {
		return false
	}
	raw := s.text[s.at : s.at+length]
	if digestOf(raw) != l.expected[0].digest {
		s.comparedInVain += length
		return false
	}
	s.at += length
	l.addExpected(gjson.Parse(raw))
	return true
}

// peek returns the next byte that is not white space, or 0.
func (s *scanner) peek() byte {
	for ; s.at < len(s.text); s.at++ {
		if c := s.text[s.at]; c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

func (s *scanner) take(wanted byte) bool {
	found := s.peek() == wanted
	if found {
		s.at++
	}
	return found
}

// readValue returns the next value, skimmed.
func (s *scanner) readValue() (gjson.Result, error) {
	s.peek()
	s.source = *bytes.NewBuffer(s.bytes[s.at:]) // which the decoder reads with no copy
	s.decoder.Reset(&s.source, rawjson.Lenient())
	value, err := s.decoder.ReadValue()
	if err != nil {
		var syntax *jsontext.SyntacticError
		if errors.As(err, &syntax) {
			s.at += int(syntax.ByteOffset)
		}
		return gjson.Result{}, s.invalid()
	}
	s.at += len(value)
	return rawjson.Skimmed(s.text[s.at-len(value) : s.at]), nil
}

func (s *scanner) invalid() error { return fmt.Errorf("the body is invalid JSON at byte %d", s.at+1) }
