package events

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// unquote returns the text of a JSON string, and any other value as it is written.
func unquote(value []byte) []byte {
	if len(value) < 2 || value[0] != '"' {
		return value
	}
	if text := value[1 : len(value)-1]; bytes.IndexByte(text, '\\') < 0 && utf8.Valid(text) {
		return text
	}
	text, _ := jsontext.AppendUnquote(nil, value) // invalid UTF-8 becomes U+FFFD
	return text
}

func readIdentifier[T ~string](into *T, value []byte) error {
	if kind := jsontext.Value(value).Kind(); kind != '"' && kind != '0' {
		return errors.New("must be a string or an integer")
	}
	text := unquote(value)
	if len(text) > MaxIdentifier {
		return fmt.Errorf("is %d bytes and the limit is %d", len(text), MaxIdentifier)
	}
	if value[0] != '"' {
		text = bytes.TrimSuffix(text, []byte(".0"))
	}
	*into = T(text)
	return nil
}

// readWord is readIdentifier without an allocation for the expected words.
func readWord[T ~string](into *T, value []byte, expected ...T) error {
	for _, word := range expected {
		if len(value) == len(word)+2 && value[0] == '"' && string(value[1:len(value)-1]) == string(word) {
			*into = word
			return nil
		}
	}
	return readIdentifier(into, value)
}

func readBool(into *bool, value []byte) error {
	text := string(unquote(value))
	*into = strings.EqualFold(text, "true")
	if !*into && !strings.EqualFold(text, "false") {
		return errors.New("must be true or false")
	}
	return nil
}

func readCount(into *int64, value []byte) error {
	n, exact, err := parseDecimal(unquote(value), 0)
	if err == nil && !exact {
		err = errors.New("must be a whole number")
	}
	*into = n
	return err
}

func readTime(into *time.Time, value []byte) (err error) {
	text := unquote(value)
	if len(text) > 0 && into.UnmarshalText(text) != nil {
		*into, err = ParseTime(string(text))
	}
	if year := into.UTC().Year(); year < 0 || year > 9999 {
		return errors.New("is outside the years 0 to 9999")
	}
	return err
}

// ParseTime reads RFC 3339 and its everyday spellings, or Unix seconds or
// milliseconds. A time without a zone is UTC.
func ParseTime(text string) (time.Time, error) {
	text = strings.TrimSpace(text)
	if ms, _, err := parseDecimal([]byte(text), 3); err == nil {
		// As seconds, 1e11 is in the year 5138; as milliseconds it is in 1973.
		if ms >= 1e14 {
			ms /= 1000
		}
		if ms >= 1e14 {
			return time.Time{}, errors.New("is too large for Unix seconds or milliseconds")
		}
		return time.UnixMilli(ms).UTC(), nil
	}
	iso := strings.ToUpper(text)
	if len(iso) > 10 && iso[10] == ' ' {
		iso = iso[:10] + "T" + iso[11:]
	}
	iso = strings.ReplaceAll(strings.TrimSuffix(iso, "UTC"), " ", "")
	for _, clock := range [...]string{"T15:04:05", "T15:04", ""} {
		for _, zone := range [...]string{"Z07:00", "Z0700", "Z07", ""} {
			if t, err := time.Parse(time.DateOnly+clock+zone, iso); err == nil {
				return t.UTC(), nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not RFC 3339 (2026-11-12T09:00:00Z) or Unix seconds or milliseconds", text)
}
