package events

import (
	"bytes"
	"regexp"
	"sync"
)

// Go's patterns take some 100 ns for each byte that they search, and most replies are prose that
// matches neither. So these try them only where they could match.

var actionStartHere = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\A(?s:.)(?:` + actionStart.String() + `)`)
})

// findActionStart returns where actionStart first matches, or -1.
func findActionStart(text []byte) int {
	// The pattern looks at the byte before a match. A line's end stands for the start of the text.
	padded := append([]byte{'\n'}, text...)
	for i, c := range text {
		before := padded[i]
		isMarkup := c == '`' || c == '<' || c == '{'
		isLabel := c|0x20 == 'a' && len(text)-i > 6 && bytes.EqualFold(text[i:i+6], []byte("action"))
		if (isMarkup || isLabel || before == '\n') && actionStartHere().Match(padded[i:]) {
			return i
		}
	}
	return -1
}

// stepNumberReach is more than stepNumber matches before its digits.
const stepNumberReach = 16

func hasStepNumber(text []byte) bool {
	isDigit := func(i int) bool { return i < len(text) && '0' <= text[i] && text[i] <= '9' }
	for i := 0; i < len(text); i++ {
		if !isDigit(i) {
			continue
		}
		from := max(0, i-stepNumberReach)
		for isDigit(i) {
			i++
		}
		if stepNumber.Match(text[from:min(i+1, len(text))]) {
			return stepNumber.Match(text)
		}
	}
	return false
}
