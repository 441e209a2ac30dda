package events

// Masking sees every byte of every output, and nearly all are of no interest. So one quick pass
// finds hints, short runs of bytes that anything maskable must hold, and only there do the masks look.

// hintPatterns lists the bytes that may stand at each place of each hint, in lower case.
func hintPatterns() [][]string {
	const (
		digit = "0123456789"
		unit  = "smnu\xc2" // begins a unit of time; the last is the first byte of µ
	)
	var lastButOne, last string // the two bytes in which a label of a time may end
	for _, label := range timeLabels {
		lastButOne += label[len(label)-2 : len(label)-1]
		last += label[len(label)-1:]
	}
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
	firsts, lasts, allowed := h.firsts, h.lasts, &h.allowed
	var matched uint64 // the places up to which a pattern matches the bytes just passed
	for i := 0; i < len(text); {
		// Hints are rare, so four bytes are tried at a time, and tried again singly if they end one.
		for ; i+4 <= len(text); i += 4 {
			four := (*[4]byte)(text[i:])
			a := (2*matched + firsts) & allowed[four[0]]
			b := (2*a + firsts) & allowed[four[1]]
			c := (2*b + firsts) & allowed[four[2]]
			d := (2*c + firsts) & allowed[four[3]]
			if (a|b|c|d)&lasts != 0 {
				break
			}
			matched = d
		}
		for end := min(i+4, len(text)); i < end; i++ {
			matched = (2*matched + firsts) & allowed[text[i]]
			if matched&lasts != 0 {
				found = append(found, int32(i))
			}
		}
	}
	return found
}
