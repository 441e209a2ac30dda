package events

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// A token is a value as it is written.
type token struct {
	raw  []byte
	form form
}

// A member is a name and its value in an object.
type member struct{ name, value token }

func (t token) startsWith(c byte) bool { return len(t.raw) > 0 && t.raw[0] == c }

func (t token) isNull() bool   { return t.startsWith('n') }
func (t token) isObject() bool { return t.startsWith('{') }
func (t token) isList() bool   { return t.startsWith('[') }
func (t token) isNumber() bool { return t.startsWith('-') || len(t.raw) > 0 && isDigit(t.raw[0]) }

// members yields the names and values of a valid object, and nothing for any other value.
func (t token) members() iter.Seq2[token, token] {
	return func(yield func(token, token) bool) {
		s := scanner{data: t.raw}
		for more := s.take('{'); more; more = s.take(',') {
			name, value, ok := s.member(MaxDepth)
			if !ok || !yield(name, value) {
				return
			}
		}
	}
}

// items yields the values of a valid list, and nothing for any other value.
func (t token) items() iter.Seq[token] {
	return func(yield func(token) bool) {
		s := scanner{data: t.raw}
		for more := s.take('['); more; more = s.take(',') {
			value, ok := s.token(MaxDepth)
			if !ok || !yield(value) {
				return
			}
		}
	}
}

// text returns the text of a string, and any other value as it is written.
func (t token) text() []byte {
	switch {
	case len(t.raw) < 2 || t.raw[0] != '"':
		return t.raw
	case t.form == 0:
		return t.raw[1 : len(t.raw)-1]
	}
	return appendText(nil, t.raw)
}

// appendText appends the text of a valid JSON string. Invalid UTF-8 becomes U+FFFD.
func appendText(dst, quoted []byte) []byte {
	start, in := len(dst), quoted[1:len(quoted)-1]
	dst = slices.Grow(dst, len(in))
	out := dst[start : start+len(in)]
	var all uint64
	n, i, passed := copyText(out, in)
	if passed&maybeNotASCII != 0 {
		all = highs
	}
	for ; i < len(in); i, n = i+1, n+1 {
		for i+8 < len(in) {
			w := binary.LittleEndian.Uint64(in[i:])
			binary.LittleEndian.PutUint64(out[n:], w)
			all |= w
			if backslash := ((w ^ ones*'\\') - ones) &^ w & highs; backslash != 0 {
				plain := bits.TrailingZeros64(backslash) / 8
				i, n = i+plain, n+plain
				break
			}
			i, n = i+8, n+8
		}
		c := in[i]
		all |= uint64(c)
		if c == '\\' {
			i++
			if i == len(in) || unescaped[in[i]] == 0 {
				n = -1
				break
			}
			c = unescaped[in[i]]
		}
		out[n] = c
	}
	if n >= 0 && (all&highs == 0 || utf8.Valid(in)) {
		return dst[:start+n]
	}
	dst, _ = jsontext.AppendUnquote(dst, quoted)
	return dst
}

// isInteger reports whether a valid value is an integer in its canonical spelling.
func (t token) isInteger() bool {
	return (isDigit(t.raw[0]) || t.raw[0] == '-' && t.raw[1] != '0') && !bytes.ContainsAny(t.raw, ".eE")
}
