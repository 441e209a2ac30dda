package transcript

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
)

// The types here read the scalars of other programs' files, however those spell them.

// present is true for any value but null.
type present bool

func (p *present) UnmarshalJSON(raw []byte) error {
	*p = raw[0] != 'n'
	return nil
}

// word is a string or a number. Anything else reads as absent.
type word string

func (w *word) UnmarshalJSON(raw []byte) error {
	switch jsontext.Value(raw).Kind() {
	case '"':
		*w = word(unquote(raw))
	case '0':
		*w = word(strings.TrimSuffix(string(raw), ".0"))
	}
	return nil
}

// flag is true, false or, for null and anything that is neither, unknown.
type flag struct{ value *bool }

func (f *flag) UnmarshalJSON(raw []byte) error {
	if b, err := strconv.ParseBool(strings.TrimSuffix(unquote(raw), ".0")); err == nil {
		f.value = &b
	}
	return nil
}

func (f flag) yes() bool { return f.value != nil && *f.value }

// count is a number of tokens.
type count int64

func (c *count) UnmarshalJSON(raw []byte) error {
	if raw[0] == 'n' {
		return nil
	}
	n, err := strconv.ParseFloat(strings.TrimSpace(unquote(raw)), 64)
	if err != nil || n < 0 || n > 1<<53 || n != math.Trunc(n) {
		return errors.New("must be a whole number, not negative")
	}
	*c = count(n)
	return nil
}

// instant is a time in any spelling that an event may use.
type instant struct{ at time.Time }

func (i *instant) UnmarshalJSON(raw []byte) (err error) {
	if text := unquote(raw); raw[0] != 'n' && text != "" {
		i.at, err = events.ParseTime(text)
	}
	return err
}

// unquote returns the text of a JSON string, and any other value as it is written.
func unquote(raw []byte) string {
	if jsontext.Value(raw).Kind() != '"' {
		return string(raw)
	}
	text, _ := jsontext.AppendUnquote(nil, raw) // invalid UTF-8 becomes U+FFFD
	return string(text)
}

func quote(text string) jsontext.Value {
	quoted, _ := jsontext.AppendQuote(nil, text) // invalid UTF-8 becomes U+FFFD
	return quoted
}

// given turns null into absent.
func given(value jsontext.Value) jsontext.Value {
	if value.Kind() == 'n' {
		return nil
	}
	return value
}
