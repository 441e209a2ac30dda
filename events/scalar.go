package events

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"
	"unsafe"
)

// tokenOf is for valid JSON that has not been through a scanner.
func tokenOf(raw []byte) token { return token{raw, escaped} }

func identifier(value token) ([]byte, error) {
	first, text := value.raw[0], value.text()
	switch {
	case first != '"' && first != '-' && !isDigit(first):
		return nil, errors.New("must be a string or an integer")
	case len(text) > MaxIdentifier:
		return nil, fmt.Errorf("is %d bytes and the limit is %d", len(text), MaxIdentifier)
	case first != '"':
		return bytes.TrimSuffix(text, []byte(".0")), nil
	}
	return text, nil
}

func readIdentifier[T ~string](into *T, value token) error {
	text, err := identifier(value)
	*into = T(text)
	return err
}

func (d *Decoder) readID(into *string, value token) error {
	if d == nil || !d.Borrow {
		return readIdentifier(into, value)
	}
	text, err := identifier(value)
	*into = unsafe.String(unsafe.SliceData(text), len(text))
	return err
}

// readName is readIdentifier for one that many events share.
func readName[T ~string](d *Decoder, into *T, value token) error {
	if d == nil {
		return readIdentifier(into, value)
	}
	text, err := identifier(value)
	hash := uint32(len(text))
	for _, c := range text[max(0, len(text)-6):] { // names of one kind differ at the end
		hash = (hash + uint32(c)) * 0x9e3779b1
	}
	recent := &d.names[hash>>(32-nameBits)]
	if *recent != string(text) {
		*recent = string(text)
	}
	*into = T(*recent)
	return err
}

func readBool(into *bool, value token) error {
	text := string(value.text())
	*into = strings.EqualFold(text, "true")
	if !*into && !strings.EqualFold(text, "false") {
		return errors.New("must be true or false")
	}
	return nil
}

func readCount(into *int64, value token) error {
	n, exact, err := parseDecimal(value.text(), 0)
	if err == nil && !exact {
		err = errors.New("must be a whole number")
	}
	*into = n
	return err
}

func readTime(into *time.Time, value token) (err error) {
	text := value.text()
	if len(text) > 0 && into.UnmarshalText(text) != nil {
		*into, err = ParseTime(string(text))
	}
	const year0, year10000 = -62_167_219_200, 253_402_300_800
	if seconds := into.Unix(); seconds < year0 || seconds >= year10000 {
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
