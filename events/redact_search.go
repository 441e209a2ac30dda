package events

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// A credential is a place in some bytes. Its sum is that of the text there, however JSON spelled it.
type credential struct {
	from, to int
	sum      [8]byte
}

// A credentialSearch finds credentials behind escapes, and says where they are in the bytes as
// written. It reuses its buffers. What it returns is in order, and does not overlap.
type credentialSearch struct {
	inner []byte // the JSON that a string holds
	text  []byte
	flat  []byte
}

// inValue reads a value as Canonical does, so that it finds the same in any two that are equal.
func (s *credentialSearch) inValue(value []byte) []credential {
	whole := scanner{data: value}
	if whole.peek() != '"' {
		return s.inStrings(value)
	}
	start := whole.i
	if !whole.string() || !whole.atEnd() {
		return s.inText(value)
	}
	quoted := bytes.TrimSpace(value)
	s.inner = appendText(s.inner[:0], quoted)
	var found []credential
	if inner := (scanner{data: s.inner}); inner.value(MaxDepth) && inner.atEnd() {
		found = s.inStrings(s.inner)
	} else {
		found = s.inText(s.inner)
	}
	return shift(placeInSource(found, quoted[1:], jsonCharacter), start+1)
}

// longestLabel is how much of a member's name can matter to its value.
const longestLabel = 32

// inStrings searches each string of a JSON value. A member's value is read after its name, which
// may be that of a header.
func (s *credentialSearch) inStrings(value []byte) (all []credential) {
	s.text = s.text[:0]
	for at := (scanner{data: value}); ; {
		gap := bytes.IndexByte(value[at.i:], '"')
		if gap < 0 {
			return all
		}
		if isMemberValue := leadsToValue(value[at.i : at.i+gap]); isMemberValue {
			name := s.text[max(0, len(s.text)-longestLabel):]
			s.text = append(s.text[:copy(s.text, name)], `":"`...)
		} else {
			s.text = s.text[:0]
		}
		label := len(s.text)
		start := at.i + gap
		at.i = start
		if !at.string() {
			return s.inText(value)
		}
		s.text = appendText(s.text, value[start:at.i])
		found := slices.DeleteFunc(s.inText(s.text), func(c credential) bool { return c.from < label })
		found = placeInSource(shift(found, -label), value[start+1:], jsonCharacter)
		all = append(all, shift(found, start+1)...)
	}
}

// leadsToValue reports whether what lies between two strings makes the second the value of the
// first, or the first of its values.
func leadsToValue(between []byte) bool {
	s := scanner{data: between}
	if !s.take(':') {
		return false
	}
	s.take('[')
	return s.atEnd()
}

// inText searches text that may quote JSON, or a shell's strings, to any depth.
func (s *credentialSearch) inText(text []byte) []credential {
	var found []credential
	if bytes.IndexByte(text, '\\') < 0 {
		found = findShapes(text)
	} else {
		s.flat = appendFlat(s.flat[:0], text)
		found = placeInSource(findShapes(s.flat), text, func(rest []byte) (int, int) {
			_, width := flatCharacter(rest)
			return width, 1
		})
	}
	for i, c := range found {
		sum := sha256.Sum256(text[c.from:c.to])
		copy(found[i].sum[:], sum[:])
	}
	return found
}

// appendFlat appends text with each escape read, however many times it was escaped again.
func appendFlat(dst, text []byte) []byte {
	for {
		plain := bytes.IndexByte(text, '\\')
		if plain < 0 {
			return append(dst, text...)
		}
		c, width := flatCharacter(text[plain:])
		dst = append(append(dst, text[:plain]...), c)
		text = text[plain+width:]
	}
}

// flatCharacter returns the byte that text begins with, and how many bytes spell it.
func flatCharacter(text []byte) (c byte, width int) {
	for width < len(text) && text[width] == '\\' {
		width++
	}
	if width == 0 || width == len(text) {
		return text[0], max(width, 1)
	}
	switch letter := text[width]; letter {
	case 'n', 'r', 't':
		return unescaped[letter], width + 1
	case '"', '\'', '/':
		return letter, width + 1
	case 'u':
		if r := hexRune(text[width+1:]); r < utf8.RuneSelf {
			return byte(r), width + len("u0000")
		}
	}
	return '\\', width
}

// jsonCharacter measures the first character of the rest of a JSON string: as written, and as
// appendText reads it.
func jsonCharacter(rest []byte) (written, read int) {
	const escape = len(`\u0000`)
	if rest[0] != '\\' {
		r, size := utf8.DecodeRune(rest)
		return size, utf8.RuneLen(r)
	}
	if rest[1] != 'u' {
		return 2, 1
	}
	r := hexRune(rest[2:])
	if !utf16.IsSurrogate(r) {
		return escape, utf8.RuneLen(r)
	}
	second, isEscape := bytes.CutPrefix(rest[escape:], []byte(`\u`))
	if isEscape && utf16.DecodeRune(r, hexRune(second)) != utf8.RuneError {
		return 2 * escape, utf8.UTFMax
	}
	return escape, utf8.RuneLen(utf8.RuneError)
}

// hexRune reads four hex digits, or returns U+FFFD.
func hexRune(text []byte) rune {
	if len(text) < 4 {
		return utf8.RuneError
	}
	n, err := strconv.ParseUint(string(text[:4]), 16, 16)
	if err != nil {
		return utf8.RuneError
	}
	return rune(n)
}

// placeInSource turns places in a decoded text into places in its source.
func placeInSource(found []credential, source []byte, character func(rest []byte) (written, read int)) []credential {
	var inSource, inText int
	place := func(target int) int {
		for inText < target {
			written, read := character(source[inSource:])
			inSource += written
			inText += read
		}
		return inSource
	}
	for i, c := range found {
		found[i].from = place(c.from)
		found[i].to = place(c.to)
	}
	return found
}

func shift(found []credential, by int) []credential {
	for i := range found {
		found[i].from += by
		found[i].to += by
	}
	return found
}
