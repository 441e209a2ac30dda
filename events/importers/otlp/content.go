package otlp

import (
	"errors"
	"io"
	"iter"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// Content is known only if all of it was recorded. What is absent, replaced or cut short is nil,
// which the rules never take as equal to anything: two calls may differ in just the part that is lost.

// content returns the best value for a fact as JSON, or nil if it is not known.
func (a *attributes) content(f fact) jsontext.Value {
	for text := range a.all(f) {
		if known := contentOf(text); known != nil && !a.mayBeCut(text) {
			return known
		}
		break // a lesser place may hold only a part
	}
	return nil
}

// mayBeCut reports whether plain text is just as long as JSON on the same span that a limit has cut.
func (a *attributes) mayBeCut(text string) bool {
	if len(text) < shortestLimit || isJSON(text) {
		return false
	}
	length := lengthOf(text)
	for _, other := range a.named {
		if otherText, _ := a.text(other.value); lengthOf(otherText) == length && isCutJSON(otherText) {
			return true
		}
	}
	return false
}

// contentOf returns a copy of a text as JSON, or nil if it is not known.
func contentOf(text string) jsontext.Value {
	text = text[len(names().Heading.FindString(text[:min(len(text), longestMatched)])):]
	trimmed := strings.TrimSpace(text)
	switch {
	case isStructured(trimmed) && isJSON(trimmed):
		return recorded(jsontext.Value(trimmed))
	case isPlaceholder(text), isCut(text):
		return nil
	}
	return appendQuoted(make([]byte, 0, len(text)+2), text)
}

// contentIn is contentOf for a value inside a message, where a string may again hold JSON.
func contentIn(value gjson.Result) jsontext.Value {
	switch value.Type {
	case gjson.Null:
		return nil
	case gjson.String:
		return contentOf(value.Str)
	}
	return recorded(jsontext.Value(value.Raw))
}

// recorded returns content unless any string in it is replaced or marked as cut.
func recorded(content jsontext.Value) jsontext.Value {
	for text := range stringsIn(stringOf(content)) {
		// A bare word, such as hidden, is more likely an argument than a mark.
		marked := strings.ContainsAny(text[:min(len(text), longestPlaceholder)], "[<(_*R-")
		if marked && isPlaceholder(text) || hasCutMark(text) {
			return nil
		}
	}
	return content
}

// stringsIn yields the strings of valid JSON as they are written, without their quotes.
func stringsIn(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		start := -1
		for i := 0; i < len(text); i++ {
			switch {
			case text[i] == '\\':
				i++
			case text[i] != '"':
			case start < 0:
				start = i + 1
			case !yield(text[start:i]):
				return
			default:
				start = -1
			}
		}
	}
}

// maxValues bounds the JSON that is taken apart as one message or one result. Each value of it
// takes some hundred bytes to read.
const maxValues = 4096

// isCrowded reports whether valid JSON has too many values to be taken apart.
func isCrowded(text string) bool {
	commas := strings.Count(text, ",")
	if commas < maxValues {
		return false
	}
	for inner := range stringsIn(text) {
		commas -= strings.Count(inner, ",")
	}
	return commas >= maxValues
}

func isStructured(text string) bool {
	return strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")
}

// lenient accepts what programs really write: repeated names, and text cut inside a character.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

func isJSON(text string) bool { return jsontext.Value(bytesOf(text)).IsValid(lenient) }

// syntaxError returns nil for valid JSON.
func syntaxError(text string) error {
	return json.Unmarshal(bytesOf(text), new(skipped), lenient)
}

type skipped struct{}

func (*skipped) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	_, err := decoder.ReadValue()
	return err
}

const longestPlaceholder = 80

func isPlaceholder(text string) bool {
	return len(text) <= longestPlaceholder && names().Placeholder.matches(strings.Trim(text, `"`))
}

// isCut reports whether a text that is not JSON was cut short.
func isCut(text string) bool {
	if len(text) < shortestLimit {
		return hasCutMark(text)
	}
	beforeDots := strings.TrimRight(text, ".…")
	return hasCutMark(text) || isCutJSON(text) || isLimit(lengthOf(text)) || isLimit(lengthOf(beforeDots)) && strings.HasSuffix(text, "...")
}

func hasCutMark(text string) bool {
	end := text[max(0, len(text)-longestPlaceholder):]
	likely := strings.Contains(end, "runcat") || strings.Contains(end, "RUNCAT") // spares most texts the pattern
	return likely && names().CutMark.matches(end)
}

// shortestLimit is the least length at which attributes are thought to be cut off.
const shortestLimit = 16

// isCutJSON reports whether a text is the start of JSON, or of a value as Python prints it.
func isCutJSON(text string) bool {
	text = strings.TrimSpace(text)
	opensWithString := strings.ContainsAny(text[:min(8, len(text))], `"'`)
	closed := strings.HasSuffix(text, "}") || strings.HasSuffix(text, "]")
	switch {
	case !isStructured(text) && !strings.HasPrefix(text, `"`):
		return false
	case isStructured(text) && opensWithString && !closed:
		return true
	}
	return errors.Is(syntaxError(text), io.ErrUnexpectedEOF)
}

// lengthOf counts characters as Python's SDK does when it applies a limit, or as JavaScript's and
// Java's do if that gives a likely limit.
func lengthOf(text string) int {
	characters, units := 0, 0
	for _, r := range text {
		characters++
		units += utf16.RuneLen(r)
	}
	if isLimit(units) {
		return units
	}
	return characters
}

// isLimit reports whether a length is one that people choose as a limit. An SDK cuts a value at its
// limit and leaves no mark, so plain text of just such a length is taken as cut.
func isLimit(length int) bool {
	const least = 100
	isPowerOfTwo := func(n int) bool { return n&(n-1) == 0 }
	if length < least {
		return false
	}
	digits := strings.TrimRight(strconv.Itoa(length), "0")
	round := len(digits) == 1 || digits == "25" || length%1000 == 0
	return round || isPowerOfTwo(length) || length > 2*least && isPowerOfTwo(length+1)
}
