package events

// Masking sees every byte of every output, and nearly all are of no interest. So one quick pass
// finds hints, short runs of bytes that anything maskable must hold, and only there do the masks look.

// hintPatterns lists the bytes that may stand at each place of each hint, in lower case.
func hintPatterns() [][]string {
	const (
		digit = "0123456789"
		unit  = "smnu\xc2" // begins a unit of time; the last is the first byte of µ
		// A label of a time ends in one of each of these.
		lastButOne = "mdtoeca"
		last       = "sndykpet"
	)
	return [][]string{
		{digit, ":", digit, digit},
		{digit, unit},
		{digit, " ", unit},
		{lastButOne, last, ":="},
		{lastButOne, last, `"'`, ":="},
		{"e", "q", "-_u"},
		// Each of these ends two bytes after the place that runID is given.
		{"pgsketlnq-_ ", "i", "d", ` :="'\`},
		{"m", "s", "g", "-_"},
		{"p", "r", "o", "c", "e"},
		{" ", "0", "x", digit + "abcdef"},
	}
}

// hintFinder matches all the patterns at once. Each place of each pattern has a bit.
type hintFinder struct {
	allowed [256]uint64 // the places at which each byte may stand
	firsts  uint64
	lasts   uint64
}

// hints is never changed.
var hints = newHintFinder()

func newHintFinder() *hintFinder {
	h := &hintFinder{}
	bit := uint64(1)
	for _, pattern := range hintPatterns() {
		h.firsts |= bit
		for _, place := range pattern {
			for _, c := range []byte(place) {
				h.allowed[c] |= bit
				if isLetter(c) {
					h.allowed[c-'a'+'A'] |= bit
				}
			}
			bit <<= 1
		}
		h.lasts |= bit >> 1
		bit <<= 1 // a gap, so that a finished pattern does not run into the next
	}
	return h
}

// find appends the place of the last byte of each hint in text.
func (h *hintFinder) find(found []int32, text []byte) []int32 {
	firsts, lasts := h.firsts, h.lasts
	var matched uint64 // the places up to which a pattern matches the bytes just passed
	for i, c := range text {
		matched = (2*matched + firsts) & h.allowed[c]
		if matched&lasts != 0 {
			found = append(found, int32(i))
		}
	}
	return found
}
