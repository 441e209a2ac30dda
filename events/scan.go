package events

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
)

// A scanner checks JSON and finds where its values end, eight bytes at a time. It exists because
// the library's decoder took more time than all the rest of the processor; tests hold the two
// equal. It accepts what models really write: repeated keys and cut-off emoji.
//
// Its methods report false at the first fault, which is then at i.
type scanner struct {
	data    []byte
	i       int
	tooDeep bool
	// form describes the strings that have been passed since it was last cleared.
	form form
}

type form uint8

const (
	escaped      form = 1 << iota
	oddlyEscaped      // with \u or \/, which canonical JSON may spell otherwise
	maybeNotASCII
)

// Each is a byte repeated through a word.
const (
	ones  = 0x0101010101010101
	highs = 0x8080808080808080
)

// err never quotes the input.
func (s *scanner) err() error {
	switch {
	case s.tooDeep:
		return fmt.Errorf("the event is nested more than %d levels deep", MaxDepth)
	case s.i >= len(s.data):
		return errors.New("invalid JSON: the event is cut off")
	}
	return fmt.Errorf("invalid JSON at byte %d", s.i+1)
}

// peek passes white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.i < len(s.data); s.i++ {
		if c := s.data[s.i]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

func (s *scanner) take(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.i++
	return true
}

func (s *scanner) atEnd() bool { return s.peek() == 0 && s.i == len(s.data) }

// token passes a value that may nest depth levels.
func (s *scanner) token(depth int) (token, bool) {
	s.form = 0
	c := s.peek()
	start := s.i
	ok := c == '"' && s.string() || c != '"' && s.value(depth)
	return token{s.data[start:s.i:s.i], s.form}, ok
}

// member passes a name, a colon and a value.
func (s *scanner) member(depth int) (name, value token, ok bool) {
	colon, end := skipPlainMember(s.data, s.i)
	if colon == 0 {
		return s.anyMember(depth)
	}
	name = token{raw: s.data[s.i:colon]}
	if end > 0 {
		s.i = end
		return name, token{raw: s.data[colon+1 : end : end]}, true
	}
	s.i = colon + 1
	value, ok = s.token(depth)
	return name, value, ok
}

// anyMember is member the plain way.
func (s *scanner) anyMember(depth int) (name, value token, ok bool) {
	s.form = 0
	if s.peek() != '"' {
		return name, value, false
	}
	start := s.i
	if !s.string() {
		return name, value, false
	}
	name = token{s.data[start:s.i], s.form}
	if s.take(':') {
		value, ok = s.token(depth)
	}
	return name, value, ok
}

func (s *scanner) value(depth int) bool {
	switch c := s.peek(); c {
	case '"':
		return s.string()
	case '{', '[':
		s.tooDeep = depth == 0
		if s.tooDeep {
			return false
		}
		s.i++
		const closing = '}' - '{' // and ']' - '['
		if s.take(c + closing) {
			return true
		}
		for more := true; more; more = s.take(',') {
			if c == '{' && (s.peek() != '"' || !s.string() || !s.take(':')) || !s.value(depth-1) {
				return false
			}
		}
		return s.take(c + closing)
	case 't':
		return s.word("true")
	case 'f':
		return s.word("false")
	case 'n':
		return s.word("null")
	}
	return s.number()
}

func (s *scanner) word(word string) bool {
	for j := range len(word) {
		if !s.oneOf(word[j : j+1]) {
			return false
		}
	}
	return true
}

func (s *scanner) oneOf(set string) bool {
	before := s.i
	s.i = skipOne(s.data, s.i, set)
	return s.i > before
}

func (s *scanner) digits() bool {
	before := s.i
	s.i = skipDigits(s.data, s.i)
	return s.i > before
}

func (s *scanner) number() bool {
	s.oneOf("-")
	if !s.oneOf("0") && !s.digits() || s.oneOf(".") && !s.digits() {
		return false
	}
	if !s.oneOf("eE") {
		return true
	}
	s.oneOf("+-")
	return s.digits()
}

// shortString is the length up to which skipText would cost more than it saves.
const shortString = 16

func (s *scanner) string() bool {
	data := s.data
	i := skipPlain(data, s.i+1)
	if i < len(data) && data[i] == '"' {
		s.i = i + 1
		return true
	}
	return s.stringFrom(i)
}

// stringFrom passes the rest of a string.
func (s *scanner) stringFrom(i int) bool {
	data := s.data
	var all uint64
	for long := i + shortString; i < len(data); {
		if i >= long {
			var passed form
			i, passed = skipText(data, i)
			s.form |= passed
		}
		if i+8 <= len(data) {
			// The lowest bit that is set marks the first quote, backslash or control character.
			w := binary.LittleEndian.Uint64(data[i:])
			special := (((w ^ ones*'"') - ones) | ((w ^ ones*'\\') - ones) | (w - ones*' ')) &^ w & highs
			all |= w
			if special == 0 {
				i += 8
				continue
			}
			i += bits.TrailingZeros64(special) / 8
		} else if i == len(data) {
			break
		}
		switch c := data[i]; {
		case c == '"':
			s.i = i + 1
			if all&highs != 0 {
				s.form |= maybeNotASCII
			}
			return true
		case c == '\\' && i+1 < len(data) && unescaped[data[i+1]] != 0:
			s.form |= escaped
			i += 2
		case c == '\\':
			s.i = i + 1
			if !s.oddEscape() {
				return false
			}
			i = s.i
		case c < ' ':
			s.i = i
			return false
		default:
			all |= uint64(c)
			i++
		}
	}
	s.i = len(data)
	return false
}

// unescaped maps the letter of each escape that canonical JSON keeps to its character.
var unescaped = [256]byte{'"': '"', '\\': '\\', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func (s *scanner) oddEscape() bool {
	const hex = "0123456789abcdefABCDEF"
	s.form |= escaped | oddlyEscaped
	return s.oneOf("/") || s.oneOf("u") && s.oneOf(hex) && s.oneOf(hex) && s.oneOf(hex) && s.oneOf(hex)
}
