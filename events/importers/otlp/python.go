package otlp

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// structureIn returns a text that is a whole list or object as JSON, and "" for any other. Some
// instrumentations record these as Python prints them.
func structureIn(text string) string {
	text = strings.TrimSpace(text)
	if !isStructured(text) {
		return ""
	}
	if isJSON(text) {
		return text
	}
	if text = fromPython(text); isJSON(text) {
		return text
	}
	return ""
}

// fromPython respells the strings and the constants of a Python literal as JSON has them.
func fromPython(text string) string {
	out := make([]byte, 0, len(text))
	for text != "" {
		switch c := text[0]; {
		case c == '\'' || c == '"':
			out, text = appendPythonString(out, text[1:], c)
		case strings.HasPrefix(text, "None"):
			out, text = append(out, "null"...), text[len("None"):]
		case strings.HasPrefix(text, "True"):
			out, text = append(out, 't'), text[1:]
		case strings.HasPrefix(text, "False"):
			out, text = append(out, 'f'), text[1:]
		default:
			out, text = append(out, c), text[1:]
		}
	}
	return stringOf(out)
}

// appendPythonString takes the text after an opening quote, and returns what follows the closing one.
func appendPythonString(out []byte, text string, quote byte) (_ []byte, rest string) {
	out = append(out, '"')
	for text != "" && text[0] != quote {
		r, _, tail, err := strconv.UnquoteChar(text, quote)
		switch {
		case err != nil:
			return out, ""
		case r < ' ' || r == '"' || r == '\\':
			const digits = "0123456789abcdef"
			out = append(out, '\\', 'u', '0', '0', digits[r>>4], digits[r&0xf])
		default:
			out = utf8.AppendRune(out, r)
		}
		text = tail
	}
	if text == "" {
		return out, ""
	}
	return append(out, '"'), text[1:]
}
