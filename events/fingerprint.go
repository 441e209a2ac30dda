package events

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Canonical returns valid JSON in the form of RFC 8785, except that integers keep every
// digit. A string that holds JSON is read as that JSON. The result reuses buf.
func Canonical(buf []byte, value jsontext.Value) jsontext.Value {
	if len(value) >= 2 && value[0] == '"' && value[len(value)-1] == '"' {
		buf = appendText(buf[:0], value)
		if both, ok := appendFlatObject(buf, buf); ok {
			return both[:copy(both, both[len(buf):])]
		}
		if s := (scanner{data: buf}); s.value(MaxDepth) && s.atEnd() {
			return canonicalize(buf)
		}
	} else if out, ok := appendFlatObject(buf[:0], value); ok {
		return out
	}
	return canonicalize(append(buf[:0], value...))
}

func canonicalize(value jsontext.Value) jsontext.Value {
	// Sorting takes about 50 bytes for each member. More members than any event can hold stay in
	// their order, which can only keep two such values from being equal.
	sortable := len(value) <= MaxEventBytes || bytes.Count(value, []byte(":")) <= MaxEventBytes/len(`"":0,`)
	// It fails only on invalid JSON, which it leaves as it is.
	_ = value.Canonicalize(jsontext.ReorderRawObjects(sortable), jsontext.CanonicalizeRawInts(false),
		jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return value
}

// appendFlatObject is the short way for most arguments: a small object whose members need only
// to be put in order.
func appendFlatObject(dst, value []byte) (_ []byte, ok bool) {
	type member struct{ name, value []byte }
	members := make([]member, 0, 12)
	s := scanner{data: value}
	if !s.take('{') {
		return nil, false
	}
	for more := true; more; more = s.take(',') {
		name, value, ok := s.member(0)
		if !ok || len(members) == cap(members) || name.form != 0 || value.form&oddlyEscaped != 0 ||
			value.form&maybeNotASCII != 0 && !utf8.Valid(value.raw) || jsontext.Value(value.raw).Kind() == '0' && !value.isInteger() {
			return nil, false
		}
		text := name.text()
		at, repeated := slices.BinarySearchFunc(members, text, func(m member, text []byte) int { return bytes.Compare(m.name, text) })
		if repeated {
			return nil, false
		}
		members = slices.Insert(members, at, member{text, value.raw})
	}
	if !s.take('}') || !s.atEnd() {
		return nil, false
	}
	separator := byte('{')
	for _, m := range members {
		dst = append(append(append(append(dst, separator, '"'), m.name...), '"', ':'), m.value...)
		separator = ','
	}
	return append(dst, '}'), true
}

// Fingerprint names a call: the SHA-256 of its tool and its canonical identity.
func Fingerprint(tool string, canonical jsontext.Value) string {
	sum := sha256.Sum256(append([]byte(tool+"\n"), canonical...))
	return hex.EncodeToString(sum[:])
}
