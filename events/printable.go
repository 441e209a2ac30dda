package events

import (
	"strconv"
	"strings"
	"unicode"
)

// Printable makes text from an agent safe for a terminal: escapes, line ends, bidirectional
// controls and anything else that does not print are spelled out, as in \x1b.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}
