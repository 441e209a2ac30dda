package rawjson

import (
	"iter"
	"strings"

	"github.com/tidwall/gjson"
)

// longString is the size from which a skimmed string is not decoded.
const longString = 1024

// Skimmed is gjson.Parse for a caller that needs no long string's text: such a value has no Str.
func Skimmed(value string) gjson.Result {
	if len(value) >= longString && value[0] == '"' {
		return gjson.Result{Type: gjson.String, Raw: value}
	}
	return gjson.Parse(value)
}

// Skim yields the members of a valid object, each value Skimmed. Decoding a tool's output takes
// several times as long as stepping over it.
func Skim(object gjson.Result) iter.Seq2[string, gjson.Result] {
	return func(yield func(string, gjson.Result) bool) {
		rest, isObject := strings.CutPrefix(object.Raw, "{")
		for isObject {
			var name, value string
			name, rest = cutValue(rest)
			value, rest = cutValue(rest)
			if value == "" || !yield(gjson.Parse(name).Str, Skimmed(value)) {
				return
			}
		}
	}
}

// cutValue returns the next name or value in valid JSON, or "" at the end of an object.
func cutValue(text string) (value, rest string) {
	start := 0
	for start < len(text) && (text[start] <= ' ' || text[start] == ',' || text[start] == ':') {
		start++
	}
	text = text[start:]
	if text != "" && text[0] != '"' && text[0] != '{' && text[0] != '[' {
		end := max(0, strings.IndexAny(text, ",} \t\r\n"))
		return text[:end], text[end:]
	}
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i = endOfString(text, i)
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		if depth == 0 && i < len(text) {
			return text[:i+1], text[i+1:]
		}
	}
	return "", ""
}

// endOfString returns the index of the quote that closes the one at an index.
func endOfString(text string, at int) int {
	for {
		next := strings.IndexByte(text[at+1:], '"')
		if next < 0 {
			return len(text)
		}
		at += 1 + next
		backslashes := 0
		for text[at-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return at
		}
	}
}
