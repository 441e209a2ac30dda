// Package words writes numbers as people read them.
package words

import (
	"fmt"
	"strconv"
)

// Count writes n with thousands separators.
func Count[T ~int | ~int64](n T) string {
	text := strconv.FormatInt(int64(n), 10)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// Plural is "1 step" or "2 steps".
func Plural[T ~int | ~int64](n T, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}

// Share is a part of a whole as a percentage, or a dash if there is no whole.
func Share[T ~int64](part, whole T) string {
	if whole == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(whole))
}
