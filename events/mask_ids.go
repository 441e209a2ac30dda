package events

import (
	"bytes"
	"slices"
)

// mostRunIDs is how many different ids can be a run's own details. An output with more is a
// listing, of messages or processes say, and its ids are what it has to tell.
const mostRunIDs = 4

// maskIDs appends text to dst with the ids of its own run replaced by "#": those of processes,
// chunks, messages and the like. If there is nothing to replace, it reports false.
func maskIDs(dst, text []byte, hints []int32) (masked []byte, changed bool) {
	ids := make([][]byte, 0, mostRunIDs)
	masked = dst
	copied := 0
	for _, hint := range hints {
		i := int(hint) - 2
		if i < copied {
			continue
		}
		from, to := runID(text, i, copied)
		if to == 0 {
			continue
		}
		id := text[from:to]
		if !slices.ContainsFunc(ids, func(known []byte) bool { return bytes.Equal(known, id) }) {
			if len(ids) == mostRunIDs {
				return dst, false
			}
			ids = append(ids, id)
		}
		masked = append(masked, text[copied:from]...)
		masked = append(masked, '#')
		copied = to
	}
	if copied == 0 {
		return dst, false
	}
	return append(masked, text[copied:]...), true
}

// runID returns the id whose label has at i the "id" that ends most of them, the "sg" of msg_, the
// "oc" of process, or "0x". No label may reach back before floor.
func runID(text []byte, i, floor int) (from, to int) {
	switch text[i] | 0x20 {
	case 'i':
		if i+2 < len(text) && text[i+1]|0x20 == 'd' {
			return labelledID(text, i, floor)
		}
	case 's':
		if beginsWord(text, i-1, floor, "msg_") || beginsWord(text, i-1, floor, "msg-") {
			from = i + len("sg_")
			to = skipWhile(text, from, isAlphanumeric)
			if to-from >= 6 && hasDigit(text[from:to]) {
				return from, to
			}
		}
	case 'o':
		if beginsWord(text, i-2, floor, "process ") {
			from = i + len("ocess ")
			to = skipWhile(text, from, isDigit)
			if to-from >= 4 {
				return from, to
			}
		}
	case '0':
		if bytes.HasSuffix(text[floor:i], []byte(" at ")) && bytes.HasPrefix(text[i:], []byte("0x")) {
			from = i + len("0x")
			to = skipWhile(text, from, isHex)
			if to-from >= 6 {
				return from, to
			}
		}
	}
	return 0, 0
}

// labelledID returns the value of a label whose closing "id" is at i.
func labelledID(text []byte, i, floor int) (from, to int) {
	if isWord(text[i+2]) {
		return 0, 0
	}
	process := namesProcess(text, i, floor)
	if !process && !namesRun(text[floor:i]) {
		return 0, 0
	}
	spaced := text[i+2] == ' '
	from = i + 3
	if !spaced {
		separator := skipQuote(text, i+2)
		from = skipOne(text, separator, ":=")
		if from == separator {
			return 0, 0
		}
		from = skipQuote(text, skipOne(text, from, " "))
	}
	if process {
		to = skipWhile(text, from, isDigit)
	} else {
		from = skipOne(text, from, "<")
		to = skipWhile(text, from, func(c byte) bool { return isWord(c) || c == '-' || c == '.' || c == '@' })
	}
	// After a mere space comes prose as often as an id: "message id is missing".
	if to == from || spaced && !hasDigit(text[from:to]) {
		return 0, 0
	}
	return from, to
}

// namesProcess recognises pid, ppid, pgid and childPid, and not rapid.
func namesProcess(text []byte, i, floor int) bool {
	label := text[floor : i+2]
	for _, name := range [...]string{"pid", "ppid"} {
		start := i + 2 - len(name)
		if endsWith(label, name) && (start == 0 || !isLetter(text[start-1])) {
			return true
		}
	}
	return endsWith(label, "pgid") || bytes.HasSuffix(label, []byte("Pid"))
}

// namesRun reports whether what stands before "id" is something that each run has a new one of.
func namesRun(label []byte) bool {
	if n := len(label); n > 0 && (label[n-1] == '_' || label[n-1] == '-' || label[n-1] == ' ') {
		label = label[:n-1]
	}
	return endsWith(label, "process", "chunk", "message", "msg", "request", "response", "trace", "call",
		"tool_use", "session", "invocation", "execution")
}

// beginsWord reports whether a word starts at i with this lower-case prefix, in either case.
func beginsWord(text []byte, i, floor int, prefix string) bool {
	end := i + len(prefix)
	return i >= floor && end <= len(text) && endsWith(text[i:end], prefix) && (i == 0 || !isWord(text[i-1]))
}

// skipQuote passes a quote, which JSON within JSON escapes.
func skipQuote(text []byte, i int) int {
	return skipOne(text, skipOne(text, i, `\`), `"'`)
}

// skipWhile stops after 128 bytes, which keeps the scan linear on any input.
func skipWhile(text []byte, i int, ok func(byte) bool) int {
	end := min(len(text), i+128)
	for i < end && ok(text[i]) {
		i++
	}
	return i
}

func hasDigit(text []byte) bool { return slices.ContainsFunc(text, isDigit) }

func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }

func isAlphanumeric(c byte) bool { return isDigit(c) || isLetter(c) }

func isHex(c byte) bool { return isDigit(c) || (c|0x20)-'a' < 6 }
