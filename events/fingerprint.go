package events

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/go-json-experiment/json/jsontext"
)

// Canonical returns valid JSON in the form of RFC 8785, except that integers keep every
// digit. A string that holds JSON is read as that JSON. The result reuses buf.
func Canonical(buf []byte, value jsontext.Value) jsontext.Value {
	if value.Kind() == '"' {
		inner, _ := jsontext.AppendUnquote(buf[:0], value)
		if !tooDeep(inner, MaxDepth) && canonicalize((*jsontext.Value)(&inner)) {
			return inner
		}
		buf = inner
	}
	out := append(jsontext.Value(buf[:0]), value...)
	canonicalize(&out)
	return out
}

func canonicalize(value *jsontext.Value) bool {
	options := lenient()
	return value.Canonicalize(jsontext.CanonicalizeRawInts(false), options[0], options[1]) == nil
}

// Fingerprint names a call: the SHA-256 of its tool and its canonical identity.
func Fingerprint(tool string, canonical jsontext.Value) string {
	sum := sha256.Sum256(append([]byte(tool+"\n"), canonical...))
	return hex.EncodeToString(sum[:])
}
