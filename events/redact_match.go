package events

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
)

// A credentialShape is one kind of credential.
type credentialShape struct {
	// One of the marks, of three bytes or more, stands at or before each such credential.
	marks   []string
	anyCase bool // the marks are in lower case, and match either
	find    finder
}

// A finder is given the place of a mark, and returns that of its credential. If there is none,
// from equals to. Either way the shape is not tried again before to, which keeps a search linear.
type finder func(text []byte, mark, after int) (from, to int)

// A shapeIndex finds marks by a hash of their first three bytes, so ordinary text costs one look-up a byte.
type shapeIndex struct {
	shapes []credentialShape
	slots  [1 << slotBits]uint8 // an index of groups, or 0
	groups [][]indexedMark
}

type indexedMark struct {
	text  string
	shape int
}

const (
	slotBits  = 14
	maxShapes = 32
)

// shapes is never changed.
var shapes = newShapeIndex()

func newShapeIndex() *shapeIndex {
	index := &shapeIndex{shapes: credentialShapes(), groups: make([][]indexedMark, 1)}
	for i, shape := range index.shapes {
		for _, mark := range shape.marks {
			slot := &index.slots[slotOf([]byte(mark+" "))]
			if *slot == 0 {
				*slot = uint8(len(index.groups))
				index.groups = append(index.groups, nil)
			}
			index.groups[*slot] = append(index.groups[*slot], indexedMark{mark, i})
		}
	}
	return index
}

// slotOf hashes the first three of four bytes, in either case.
func slotOf(text []byte) uint32 {
	const lowerCase, golden = 0x202020, 0x9e3779b1
	return (binary.LittleEndian.Uint32(text) | lowerCase) << 8 * golden >> (32 - slotBits)
}

// next returns the first place from i at which a mark may begin, or the length of text.
func (x *shapeIndex) next(text []byte, i int) int {
	for ; i+8 <= len(text); i += 4 {
		w := (*[8]byte)(text[i:])
		if x.slots[slotOf(w[0:])]|x.slots[slotOf(w[1:])]|x.slots[slotOf(w[2:])]|x.slots[slotOf(w[3:])] != 0 {
			break
		}
	}
	for ; i+4 <= len(text); i++ {
		if x.slots[slotOf(text[i:])] != 0 {
			return i
		}
	}
	return len(text)
}

// isAt reports whether text begins with a mark.
func (x *shapeIndex) isAt(mark indexedMark, text []byte) bool {
	if len(text) < len(mark.text) {
		return false
	}
	start := text[:len(mark.text)]
	return string(start) == mark.text || x.shapes[mark.shape].anyCase && endsWith(start, mark.text)
}

// mayHoldCredential rules out most JSON without reading its escapes. Only two kinds can hide a mark.
func mayHoldCredential(value []byte) bool {
	for i := shapes.next(value, 0); i < len(value); i = shapes.next(value, i+1) {
		for _, mark := range shapes.groups[shapes.slots[slotOf(value[i:])]] {
			if shapes.isAt(mark, value[i:]) {
				return true
			}
		}
	}
	return bytes.Contains(value, []byte(`\u`)) || bytes.Contains(value, []byte(`\/`))
}

// findShapes returns the credentials in plain text. Those that overlap are one.
func findShapes(text []byte) (found []credential) {
	var resume [maxShapes]int
	for i := shapes.next(text, 0); i < len(text); i = shapes.next(text, i+1) {
		for _, mark := range shapes.groups[shapes.slots[slotOf(text[i:])]] {
			shape := &shapes.shapes[mark.shape]
			after := i + len(mark.text)
			// A name at the very end of what was read may have its value beyond it.
			wasRead := after+len(`":`) < resume[mark.shape]
			if wasRead || !shapes.isAt(mark, text[i:]) {
				continue
			}
			from, to := shape.find(text, i, after)
			resume[mark.shape] = max(resume[mark.shape], to)
			if from < to && !isRedacted(text[from:to]) {
				found = append(found, credential{from: from, to: to})
			}
		}
	}
	return joinOverlaps(found)
}

func joinOverlaps(found []credential) []credential {
	slices.SortFunc(found, func(a, b credential) int { return a.from - b.from })
	joined := found[:0]
	for _, c := range found {
		if last := len(joined) - 1; last >= 0 && c.from < joined[last].to {
			joined[last].to = max(joined[last].to, c.to)
		} else {
			joined = append(joined, c)
		}
	}
	return joined
}

// A tokenBody is what follows a well-known prefix.
type tokenBody struct {
	alphabet    string
	least, most int               // of its length; a most of 0 is no limit
	check       func([]byte) bool // may be nil
}

func prefixed(body tokenBody, prefixes ...string) credentialShape {
	var allowed [256]bool
	for _, c := range []byte(body.alphabet) {
		allowed[c] = true
	}
	return credentialShape{marks: prefixes, find: func(text []byte, mark, after int) (from, to int) {
		if !beginsToken(text, mark) {
			return 0, 0
		}
		to = skipAll(text, after, func(c byte) bool { return allowed[c] })
		rest := bytes.TrimRight(text[after:to], ".") // which ends a sentence
		rightLength := len(rest) >= body.least && (body.most == 0 || len(rest) <= body.most)
		partOfWord := to < len(text) && isAlphanumeric(text[to])
		if !rightLength || partOfWord || body.check != nil && !body.check(rest) {
			return to, to
		}
		return mark, after + len(rest)
	}}
}

// beginsToken reports whether a word begins at i. One does after %20 in a URL, and after a terminal's colour.
func beginsToken(text []byte, i int) bool {
	if i == 0 || !isAlphanumeric(text[i-1]) {
		return true
	}
	afterPercent := i >= 3 && text[i-3] == '%' && isHex(text[i-2]) && isHex(text[i-1])
	afterColour := i >= 2 && text[i-1] == 'm' && (isDigit(text[i-2]) || text[i-2] == '[')
	return afterPercent || afterColour
}

// looksRandom tells a key from words that are joined by hyphens.
func looksRandom(text []byte) bool {
	const longerThanWords = 16
	if hasDigit(text) && slices.ContainsFunc(text, isCapital) {
		return true
	}
	for i := 0; i < len(text); i++ {
		end := skipAll(text, i, isAlphanumeric)
		if end-i >= longerThanWords {
			return true
		}
		i = end
	}
	return false
}

func hasThreeParts(text []byte) bool { return bytes.Count(text, []byte(".")) >= 2 }

// labelled is a value after a name that ends in one of names, as in `name: v`, `name=v` and `"name": ["v"]`.
// Names in lower case match either case.
func labelled(value func(text []byte, start int) (from, to int), names ...string) credentialShape {
	return credentialShape{marks: names, anyCase: names[0] == strings.ToLower(names[0]), find: func(text []byte, _, after int) (from, to int) {
		afterName := skipOne(text, after, `"'`)
		separator := skipBlanks(text, skipOne(text, afterName, "]"))
		start := skipOne(text, separator, ":=")
		if start == separator {
			return 0, 0
		}
		start = skipBlanks(text, skipOne(text, start, ">"))
		quote := skipBlanks(text, skipOne(text, start, "["))
		if inside := skipOne(text, quote, `"'`); inside > quote {
			return value(text, inside)
		}
		if isVariable := afterName > after; isVariable {
			return 0, 0
		}
		return value(text, start)
	}}
}

func headerValue(text []byte, start int) (from, to int) {
	hasScheme := false
	for _, scheme := range authorizationSchemes() {
		if !hasScheme && beginsWord(text, start, start, scheme) {
			hasScheme = true
			start = skipBlanks(text, start+len(scheme))
		}
	}
	from, to = literal(text, start)
	const shortest, longerThanWords = 4, 12
	value := text[from:to]
	if len(value) < shortest {
		return to, to
	}
	// Prose names headers too: "Authorization: required." and "Authorization: Bearer token".
	letters := bytes.TrimRight(value[1:], ".:")
	isAWord := isLetter(value[0]) && len(value) < longerThanWords && skipAll(letters, 0, isSmallLetter) == len(letters)
	endsSentence := len(letters) < len(value)-1
	inSentence := !hasScheme && skipOne(text, to, " ,") > to
	if isAWord && (endsSentence || inSentence || string(value) == "token") {
		return to, to
	}
	return from, to
}

func settingValue(text []byte, start int) (from, to int) {
	const shortest = 16
	from, to = literal(text, start)
	value := text[from:to]
	if len(value) < shortest || !hasDigit(value) || !slices.ContainsFunc(value, isLetter) || !looksRandom(value) {
		return to, to
	}
	return from, to
}

func bearerToken(text []byte, _, after int) (from, to int) { return settingValue(text, after) }

func queryPassword(text []byte, _, after int) (from, to int) { return literal(text, after) }

// literal returns the value at start, unless it only stands for one, as $KEY, <key> and key() do.
func literal(text []byte, start int) (from, to int) {
	to = skipAll(text, start, func(c byte) bool { return !endsValue(c) && strings.IndexByte(",;&|()[]{}", c) < 0 })
	isCode := skipOne(text, to, "([{") > to
	if to == start || isPlaceholder(text[start]) || isCode {
		return to, to
	}
	return start, to
}

func cookies(text []byte, start int) (from, to int) {
	name := skipAll(text, start, func(c byte) bool { return isWord(c) || c == '-' || c == '.' })
	if name == start || skipOne(text, name, "=") == name {
		return name, name
	}
	to = name
	for more := true; more; more = beginsWith(text[to-1:], "; ") {
		to = skipAll(text, to+1, func(c byte) bool { return !endsValue(c) })
	}
	if to == name+1 || isPlaceholder(text[name+1]) {
		return to, to
	}
	return start, to
}

// urlPassword finds the password in scheme://user:password@host, or a key in the user's place.
func urlPassword(text []byte, _, after int) (from, to int) {
	end := skipAll(text, after, func(c byte) bool { return !endsValue(c) && c != '/' })
	colon := bytes.IndexByte(text[after:end], ':')
	at := bytes.LastIndexByte(text[after:end], '@')
	if at >= 0 && (colon < 0 || colon > at) {
		return settingValue(text[:after+at], after)
	}
	from = after + colon + 1
	isIPv6 := bytes.IndexByte(text[after:from], '[') >= 0
	if colon < 0 || isIPv6 || from == end || isPlaceholder(text[from]) {
		return 0, 0
	}
	to = after + at
	if at < 0 {
		// People leave a slash in a password as it is. A number before one is a port.
		if port := skipDigits(text, from); port > from && (port == end || !isAlphanumeric(text[port])) {
			return 0, 0
		}
		to = skipAll(text, end, func(c byte) bool { return !endsValue(c) && c != '@' && c != ':' })
	}
	isImageTag := beginsWith(text[to:], "@sha256:")
	if !beginsWith(text[to:], "@") || isImageTag {
		return 0, 0
	}
	return from, to
}

// privateKey finds what follows a BEGIN line. The key may be cut short, and its lines may be
// numbered or quoted. Code that only names the BEGIN line has no line of base64 after it.
func privateKey(text []byte, mark, after int) (from, to int) {
	const longestKind, longestGap = len("BEGIN SSH2 ENCRYPTED "), 128
	if !bytes.Contains(text[max(0, mark-longestKind):mark], []byte("BEGIN ")) {
		return 0, 0
	}
	end := len(text)
	if dashes := bytes.Index(text[after:], []byte("-----")); dashes >= 0 {
		end = after + dashes
	}
	isClosed := beginsWith(text[end:], "-----END")
	from, to = after, after
	for i := after; i < end && i-to <= longestGap; i++ {
		start := i
		i = skipAll(text[:end], i, isBase64)
		isLastLine := isClosed && from < to && i > start
		if !isLastLine && !isKeyLine(text[start:i]) {
			continue
		}
		if from == to {
			from = start
		}
		to = i
	}
	return from, to
}

func isKeyLine(run []byte) bool {
	const short, long = 16, 40
	return len(run) >= long || len(run) >= short && hasDigit(run) || beginsWith(run, "MII")
}

func endsValue(c byte) bool {
	return c <= ' ' || c == '"' || c == '\'' || c == '`' || c == '\\' || c == '<' || c == '>'
}

func isPlaceholder(first byte) bool { return first == '$' || first == '{' || first == '*' }

func isBase64(c byte) bool { return isAlphanumeric(c) || c == '+' || c == '/' || c == '=' }

func isCapital(c byte) bool { return c-'A' < 26 }

func isSmallLetter(c byte) bool { return c-'a' < 26 }

func beginsWith(text []byte, prefix string) bool { return bytes.HasPrefix(text, []byte(prefix)) }

func skipBlanks(text []byte, i int) int {
	return skipAll(text, i, func(c byte) bool { return c == ' ' || c == '\t' })
}

func skipAll(text []byte, i int, ok func(byte) bool) int {
	for i < len(text) && ok(text[i]) {
		i++
	}
	return i
}
