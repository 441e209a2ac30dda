package transcript

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// maxFields is how many of a document's fields are indexed. Each costs more memory than its text.
const maxFields = 256

// document is one JSON object of a file.
type document struct {
	root gjson.Result
	// fields spares a search through a large document for each name.
	fields map[string]gjson.Result
}

// parseDocument refuses invalid JSON in words that quote none of it.
func parseDocument(data []byte) (document, error) {
	if !jsontext.Value(data).IsValid(lenient()) {
		return document{}, Refuse(invalidJSON(json.Unmarshal(data, new(jsontext.Value), lenient())))
	}
	return documentOf(gjson.ParseBytes(data)), nil
}

// lenient accepts what programs really write: repeated names, and text cut inside a character.
func lenient() json.Options {
	return json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

func invalidJSON(err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("invalid JSON: the document is cut off")
	}
	return fmt.Errorf("invalid JSON at byte %d", syntax.ByteOffset+1)
}

func documentOf(value gjson.Result) document {
	d := document{root: value}
	if !value.IsObject() {
		return d
	}
	d.fields = map[string]gjson.Result{}
	for name, field := range value.ForEach {
		if _, repeated := d.fields[name.Str]; !repeated {
			d.fields[name.Str] = field
		}
		if len(d.fields) == maxFields {
			break
		}
	}
	return d
}

func (d document) field(name string) gjson.Result {
	value, indexed := d.fields[name]
	if !indexed && len(d.fields) == maxFields {
		return d.root.Get(gjson.Escape(name))
	}
	return value
}

// entriesOf gives the items of a list one at a time. Any other value is a list of itself.
func entriesOf(list gjson.Result) iter.Seq[gjson.Result] {
	return func(yield func(gjson.Result) bool) {
		if list.IsArray() {
			list.ForEach(func(_, entry gjson.Result) bool { return yield(entry) })
		} else if list.Type != gjson.Null {
			yield(list)
		}
	}
}

// parsed gives documents that were kept as text, which takes the least memory.
func parsed(texts []string) iter.Seq[gjson.Result] {
	return func(yield func(gjson.Result) bool) {
		for _, text := range texts {
			if !yield(gjson.Parse(text)) {
				return
			}
		}
	}
}

// get returns the first of the named fields that is neither absent nor null.
func (d document) get(names ...string) gjson.Result {
	for _, name := range names {
		if value := d.field(name); value.Type != gjson.Null {
			return value
		}
	}
	return gjson.Result{}
}

func (d document) has(names ...string) bool { return d.get(names...).Exists() }

// word returns the first of the named fields that is a string or a number. The result
// is a copy, so keeping it does not keep the document.
func (d document) word(names ...string) string {
	for _, name := range names {
		if text := wordOf(d.field(name)); text != "" {
			return text
		}
	}
	return ""
}

func wordOf(value gjson.Result) string {
	if value.Type == gjson.Number {
		return strings.Clone(strings.TrimSuffix(value.Raw, ".0"))
	}
	return strings.Clone(value.Str)
}

// flag returns nil for a field that is neither true nor false, however those are spelled.
func (d document) flag(name string) *bool {
	value, err := strconv.ParseBool(d.field(name).String())
	if err != nil {
		return nil
	}
	return &value
}

// timeOf reads a time in any spelling that an event may use. An absent one is zero.
func timeOf(value gjson.Result) (time.Time, error) {
	text := wordOf(value)
	if text == "" {
		return time.Time{}, nil
	}
	at, err := events.ParseTime(text)
	if err != nil {
		return at, Refuse(fmt.Errorf("timestamp: %w", err))
	}
	return at, nil
}

// moneyOf reads an amount in dollars. An absent one is nil.
func moneyOf(name string, value gjson.Result) (*events.Money, error) {
	if value.Type == gjson.Null {
		return nil, nil
	}
	amount := new(events.Money)
	if err := amount.UnmarshalText([]byte(wordOf(value))); err != nil {
		return nil, Refuse(fmt.Errorf("%s: %w", name, err))
	}
	return amount, nil
}

// reportedCost reads a cost that a program worked out. Those give 0 for a model whose price they lack.
func reportedCost(name string, value gjson.Result) (*events.Money, error) {
	cost, err := moneyOf(name, value)
	if cost == nil || *cost == 0 {
		return nil, err
	}
	return cost, nil
}

// exitFlag reads a command's exit code, which may be absent.
func exitFlag(code gjson.Result) provider.ResultFlag {
	switch {
	case code.Type == gjson.Null:
		return provider.Unflagged
	case code.Int() == 0:
		return provider.FlaggedOK
	}
	return provider.FlaggedFailed
}

// rawOf returns a copy of a value as it is written, or nil if it is absent.
func rawOf(value gjson.Result) jsontext.Value {
	if !value.Exists() {
		return nil
	}
	return jsontext.Value(value.Raw)
}

func quote(text string) jsontext.Value {
	quoted, _ := jsontext.AppendQuote(nil, text) // invalid UTF-8 becomes U+FFFD
	return quoted
}
