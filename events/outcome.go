package events

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"
)

// OutputHash is what a client sends as output_hash: the first 128 bits of the SHA-256
// of the masked output. A string stands for its text, anything else for its canonical JSON.
func OutputHash(output jsontext.Value) string {
	sum := sha256.Sum256(new(Outcomes).masked(output))
	return hex.EncodeToString(sum[:16])
}

// emptyOutputHash is OutputHash of the empty string.
const emptyOutputHash = "e3b0c44298fc1c149afbf4c8996fb924"

// The two outcome hashes that stand for no text.
const (
	NoOutput    uint64 = 0
	EmptyOutput uint64 = 1
)

// Outcomes hashes the outputs of results, reusing its buffers. The zero value is ready.
type Outcomes struct{ text, mask []byte }

// Hash is equal for two results whose outputs differ only in what Mask hides.
func (o *Outcomes) Hash(e *Event) uint64 {
	switch {
	case e.OutputHash == emptyOutputHash || e.OutputHash == "" && string(e.Output) == `""`:
		return EmptyOutput
	case e.OutputHash != "":
		return xxhash.Sum64String(e.OutputHash)
	case len(e.Output) > 0:
		return xxhash.Sum64(o.masked(e.Output))
	}
	return NoOutput
}

func (o *Outcomes) masked(output jsontext.Value) []byte {
	if cap(o.text) > 64<<10 { // one large output must not hold its room for good
		*o = Outcomes{}
	}
	if output = bytes.TrimSpace(output); len(output) >= 2 && output[0] == '"' {
		o.text = appendText(slices.Grow(o.text[:0], len(output)), output)
	} else {
		o.text = Canonical(o.text, output)
	}
	o.mask = Mask(slices.Grow(o.mask[:0], len(o.text)), o.text)
	return o.mask
}
