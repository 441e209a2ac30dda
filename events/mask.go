package events

import (
	"bytes"
	"strings"
)

// maskTimes appends text to dst with each timestamp, duration and request id replaced by "#".
// It looks only around the text's hints. Clients in other languages are held to it by testdata/masks.json.
func maskTimes(dst, text []byte, hints []int32) []byte {
	copied := 0
	i := 0
	for _, hint := range hints {
		// A hint may lie at the end of a date or a duration, or one byte after the q of a request.
		start := max(i, int(hint)-1)
		for start > i && (isDigit(text[start-1]) || strings.IndexByte(".hm-/T: ", text[start-1]) >= 0) {
			start--
		}
		for i = start; i <= int(hint)+1 && i < len(text); {
			from, to := maskableAt(text, i, copied)
			if to == 0 {
				i = max(i+1, skipDigits(text, i))
				continue
			}
			dst = append(dst, text[copied:from]...)
			dst = append(dst, '#')
			copied = to
			i = to
		}
	}
	return append(dst, text[copied:]...)
}

// maskableAt returns what the byte at i shows to be maskable, if anything. No label may reach back
// before floor.
func maskableAt(text []byte, i, floor int) (from, to int) {
	switch c := text[i]; {
	case c == ':' || c == '=':
		return labelledValue(text, i, floor)
	case c == 'q' || c == 'Q':
		return requestToken(text, i-2, floor)
	case isDigit(c) && (i == 0 || !isWord(text[i-1])):
		return i, timeOrDuration(text, i)
	}
	return 0, 0
}

// timeOrDuration returns the end of a timestamp or duration that starts at i, or 0.
func timeOrDuration(text []byte, i int) int {
	end := skipDigits(text, i)
	if end == len(text) {
		return 0
	}
	switch text[end] {
	case '-', '/':
		if date := shape(text, i, "9999?99?99_99:99"); date > 0 {
			return clockTail(text, max(date, shape(text, date, ":99")))
		}
		return 0
	case ':':
		if clock := shape(text, end, ":99:99"); clock > 0 && end-i <= 2 {
			return clockTail(text, clock)
		}
		return 0
	}
	// Hours and minutes count only before seconds (1h2m3s), since 5m alone may be metres.
	for _, unit := range [...]byte{'h', 'm'} {
		if end+1 < len(text) && text[end] == unit && isDigit(text[end+1]) {
			end = skipDigits(text, end+1)
		}
	}
	end = skipOne(text, fraction(text, end, "."), " ")
	if end+2 < len(text) && string(text[end:end+3]) == "µs" && skipWord(text, end+3) == end+3 {
		return end + 3
	}
	if end == len(text) || text[end] != 's' && text[end] != 'm' && text[end] != 'n' && text[end] != 'u' {
		return 0
	}
	unit := skipWord(text, end)
	switch string(text[end:unit]) {
	case "ns", "us", "ms", "msec", "s", "sec", "secs", "second", "seconds", "millisecond", "milliseconds",
		"min", "mins", "minute", "minutes":
		return unit
	}
	return 0
}

// clockTail skips a fraction of a second and a zone.
func clockTail(text []byte, i int) int {
	i = fraction(text, i, ".,")
	if sign := skipOne(text, i, "+-"); sign > i {
		return max(i, shape(text, sign, "99:99"), shape(text, sign, "9999"))
	}
	return skipOne(text, i, "Z")
}

// labelledValue returns the value after the separator at i, if its label says that it is
// an id of the request or a time. The label may not reach back before floor.
func labelledValue(text []byte, i, floor int) (from, to int) {
	from = skipOne(text, skipOne(text, i+1, " "), `"'`)
	if from == len(text) || !isWord(text[from]) {
		return 0, 0
	}
	label := text[floor:i]
	if n := len(label); n > 0 && (label[n-1] == '"' || label[n-1] == '\'') {
		label = label[:n-1]
	}
	if endsWith(label, "id") {
		label = label[:len(label)-2]
		if n := len(label); n > 0 && (label[n-1] == '_' || label[n-1] == '-' || label[n-1] == ' ') {
			label = label[:n-1]
		}
		if endsWith(label, "request", "req", "trace", "correlation", "span") {
			return from, skipToken(text, from)
		}
	} else if isDigit(text[from]) && namesTime(label) {
		if end := timeOrDuration(text, from); end > 0 {
			return from, end
		}
		// A bare date is data, whatever its label.
		if end := fraction(text, skipDigits(text, from), "."); skipOne(text, end, "-/:") == end {
			return from, end
		}
	}
	return 0, 0
}

// timeLabels are the ends of the labels that name a time. It is never changed.
var timeLabels = []string{
	"duration", "elapsed", "latency", "took", "timestamp", "time", "_at",
	"_ms", "durationms", "elapsedms", "latencyms", "timems", "_seconds", `"ts`, " ts",
}

func namesTime(label []byte) bool {
	return endsWith(label, timeLabels...)
}

// requestToken returns the id in "req_8fK2…" or "request id 8fK2…", given where "req" would start.
func requestToken(text []byte, i, floor int) (from, to int) {
	if i < floor || text[i+1]|0x20 != 'e' || text[i]|0x20 != 'r' || i > 0 && isWord(text[i-1]) {
		return 0, 0
	}
	from = skipOne(text, i+3, "_-")
	if from == i+3 {
		for _, lead := range [...]string{"request id ", "request "} {
			from = i + len(lead)
			if from <= len(text) && endsWith(text[i:from], lead) {
				break
			}
			from = len(text)
		}
	}
	// Neither a word (req_headers) nor a number after a bare "request" (pull request 123456) is an id.
	to = skipToken(text, from)
	if to-from < 6 || from == i+len("request ") && skipDigits(text, from) == to || !bytes.ContainsAny(text[from:to], "0123456789") {
		return 0, 0
	}
	return from, to
}

// shape matches a fixed pattern at i and returns its end, or 0. In the pattern, 9 is a
// digit, ? a date separator and _ the letter T or a space.
func shape(text []byte, i int, pattern string) int {
	if len(text)-i < len(pattern) {
		return 0
	}
	for j := range len(pattern) {
		c, ok := text[i+j], false
		switch pattern[j] {
		case '9':
			ok = isDigit(c)
		case '?':
			ok = c == '-' || c == '/'
		case '_':
			ok = c == 'T' || c == ' '
		default:
			ok = c == pattern[j]
		}
		if !ok {
			return 0
		}
	}
	return i + len(pattern)
}

// endsWith reports whether text ends in one of the lower-case suffixes, in either ASCII case.
func endsWith(text []byte, suffixes ...string) bool {
next:
	for _, suffix := range suffixes {
		if len(text) < len(suffix) {
			continue
		}
		for j := 1; j <= len(suffix); j++ {
			c := text[len(text)-j]
			if c-'A' < 26 {
				c += 'a' - 'A'
			}
			if c != suffix[len(suffix)-j] {
				continue next
			}
		}
		return true
	}
	return false
}

func fraction(text []byte, i int, points string) int {
	if digits := skipOne(text, i, points); digits > i && digits < len(text) && isDigit(text[digits]) {
		return skipDigits(text, digits)
	}
	return i
}

func skipOne(text []byte, i int, set string) int {
	for j := 0; i < len(text) && j < len(set); j++ {
		if text[i] == set[j] {
			return i + 1
		}
	}
	return i
}

func skipDigits(text []byte, i int) int {
	for i < len(text) && isDigit(text[i]) {
		i++
	}
	return i
}

func skipWord(text []byte, i int) int {
	for i < len(text) && isWord(text[i]) {
		i++
	}
	return i
}

// skipToken stops after 128 bytes, which keeps the scan linear on any input.
func skipToken(text []byte, i int) int {
	for end := min(len(text), i+128); i < end && (isWord(text[i]) || text[i] == '-'); {
		i++
	}
	return i
}

func isWord(c byte) bool { return isDigit(c) || (c|0x20)-'a' < 26 || c == '_' }
