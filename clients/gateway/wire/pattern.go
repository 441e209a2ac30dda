package wire

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// Nearly every event of a stream is the one before with another piece of text. Those are
// compared with it, and not parsed.

// A piece is the text of an event that does nothing but add it.
type piece struct {
	text gjson.Result
	into *strings.Builder // or nil, if it is only counted
}

// OnlyAdds says that the event just added did nothing but add a text and count it, and that the
// same event with any other text, but for an empty one, would do the same. into may be nil.
func (t *Tally) OnlyAdds(text gjson.Result, into *strings.Builder) { t.piece = piece{text, into} }

// A pattern is an event with gaps for the values that may differ.
type pattern struct {
	event string
	gaps  []gap // in order; none if there is no pattern
	frame Frame
	into  *strings.Builder
}

type gap struct {
	start, end int
	isText     bool
}

func (p *pattern) forget() { p.gaps = p.gaps[:0] }

// learn takes an event, and its data as it was parsed.
func (p *pattern) learn(event string, data gjson.Result, frame Frame, added piece, varying []string) {
	if added.text.Str == "" {
		return
	}
	offset := strings.Index(event, data.Raw)
	gapFor := func(value gjson.Result) gap {
		start := offset + value.Index - data.Index
		return gap{start: start, end: start + len(value.Raw)}
	}
	text := gapFor(added.text)
	text.isText = true
	if offset < 0 || text.end > len(event) || event[text.start:text.end] != added.text.Raw {
		return // the data has several lines
	}
	p.gaps = append(p.gaps, text)
	for _, path := range varying {
		if value := data.Get(path); value.Exists() && scalarLength(value.Raw) == len(value.Raw) {
			p.gaps = append(p.gaps, gapFor(value))
		}
	}
	slices.SortFunc(p.gaps, func(a, b gap) int { return a.start - b.start })
	p.event = event
	p.frame = frame
	p.into = added.into
}

// repeat adds the text of an event that fits the pattern, and reports whether it does.
func (p *pattern) repeat(event string, tally *Tally) (Frame, bool) {
	var quoted string
	matched := 0
	for _, g := range p.gaps {
		rest, fits := strings.CutPrefix(event, p.event[matched:g.start])
		length := scalarLength(rest)
		if !fits || length == 0 || !g.isText && strings.Contains(rest[:length], `\`) {
			return Frame{}, false
		}
		if g.isText {
			quoted = rest[:length]
		}
		event = rest[length:]
		matched = g.end
	}
	text := unquote(quoted)
	if text == "" || event != p.event[matched:] {
		return Frame{}, false
	}
	tally.Written += int64(len(text))
	if p.into != nil {
		p.into.WriteString(text)
	}
	return p.frame, true
}

// scalarLength is that of the string or the whole number with which a text begins, or 0.
func scalarLength(text string) int {
	if !strings.HasPrefix(text, `"`) {
		digits := 0
		for digits < len(text) && '0' <= text[digits] && text[digits] <= '9' {
			digits++
		}
		if digits > 1 && text[0] == '0' {
			return 0
		}
		return digits
	}
	for i := 1; i < len(text) && text[i] >= ' '; i++ {
		switch text[i] {
		case '"':
			return i + 1
		case '\\':
			i++
		}
	}
	return 0
}

// unquote returns "" for anything but a valid string.
func unquote(quoted string) string {
	if !strings.HasPrefix(quoted, `"`) {
		return ""
	}
	if !strings.Contains(quoted, `\`) {
		return quoted[1 : len(quoted)-1]
	}
	text, err := jsontext.AppendUnquote(nil, quoted)
	if err != nil {
		return ""
	}
	return string(text)
}
