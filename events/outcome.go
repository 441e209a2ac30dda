package events

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"
)

// OutputHash is what a client sends as output_hash: the first 128 bits of the SHA-256
// of the masked output. A string stands for its text, anything else for its canonical JSON.
func OutputHash(output jsontext.Value) string { return hashOfMasked(new(Outcomes).masked(output)) }

func hashOfMasked(masked []byte) string {
	sum := sha256.Sum256(masked)
	return hex.EncodeToString(sum[:16])
}

// emptyOutputHash is OutputHash of the empty string.
const emptyOutputHash = "e3b0c44298fc1c149afbf4c8996fb924"

// The two outcome hashes that stand for no text.
const (
	NoOutput    uint64 = 0
	EmptyOutput uint64 = 1
)

// Outcomes reads the outputs of results, whole or concealed, reusing its buffers. The zero value is ready.
type Outcomes struct {
	*maskBuffers // one of the two below
	own          maskBuffers
	borrowed     *maskBuffers
	sketch       Sketch
}

type maskBuffers struct {
	text  []byte
	hints []int32
	mask  []byte
}

// An output past largeOutput is read in borrowed buffers, so that it does not hold its room for good.
const largeOutput = 16 << 10

var largeBuffers = sync.Pool{New: func() any { return new(maskBuffers) }}

func (o *Outcomes) chooseBuffers(size int) {
	if o.borrowed != nil {
		largeBuffers.Put(o.borrowed)
		o.borrowed = nil
	}
	o.maskBuffers = &o.own
	if size > largeOutput {
		o.borrowed = largeBuffers.Get().(*maskBuffers)
		o.maskBuffers = o.borrowed
	}
}

// Hash is equal for two results whose outputs differ only in what is masked.
func (o *Outcomes) Hash(e *Event) uint64 {
	switch {
	case e.OutputHash == emptyOutputHash || e.OutputHash == "" && string(e.Output) == `""`:
		return EmptyOutput
	case e.OutputHash != "":
		return xxhash.Sum64String(e.OutputHash)
	case len(e.Output) > 0:
		return xxhash.Sum64(o.maskedOutput(e))
	}
	return NoOutput
}

// HashVersion1 is the Hash that version 1 of a session's state holds, for which fewer ids were masked.
func (o *Outcomes) HashVersion1(e *Event) uint64 {
	if e.OutputHash != "" || len(e.Output) == 0 || string(e.Output) == `""` {
		return o.Hash(e)
	}
	text := new(Outcomes).plain(e.Output)
	return xxhash.Sum64(maskTimes(nil, text, hints.find(nil, text)))
}

// Sketch returns the sketch of the result that was just given to Hash, or nil if its output is
// empty or it came with none that can be read. It is valid until the next call.
func (o *Outcomes) Sketch(e *Event) *Sketch {
	switch {
	case e.OutputHash != "":
		if e.OutputHash == emptyOutputHash || !o.sketch.parse(e.OutputSketch) {
			return nil
		}
	case len(e.Output) == 0 || string(e.Output) == `""`:
		return nil
	default:
		o.sketch.draw(o.mask)
	}
	return &o.sketch
}

// maskedOutput is masked for an event's output. The message that begins a turn also loses the
// number that a framework gives each step, and those of its footer.
func (o *Outcomes) maskedOutput(e *Event) []byte {
	o.masked(e.Output)
	if e.Type != Turn {
		return o.mask
	}
	o.mask = MaskFooter(o.mask)
	if len(o.mask) <= longestActing {
		o.mask = maskStepNumbers(o.mask)
	}
	return o.mask
}

// masked returns an output's text with the details of its own run replaced by "#".
func (o *Outcomes) masked(output jsontext.Value) []byte {
	text := o.plain(output)
	o.hints = hints.find(o.hints[:0], text)
	o.mask = slices.Grow(o.mask[:0], len(text))
	if withoutIDs, changed := maskIDs(o.mask, text, o.hints); changed {
		o.text, o.mask = withoutIDs, text[:0]
		o.hints = hints.find(o.hints[:0], o.text)
	}
	o.mask = maskTimes(o.mask, o.text, o.hints)
	return o.mask
}

func (o *Outcomes) plain(output jsontext.Value) []byte {
	o.chooseBuffers(len(output))
	output = bytes.TrimSpace(output)
	if len(output) >= 2 && output[0] == '"' {
		o.text = appendText(slices.Grow(o.text[:0], len(output)), output)
	} else {
		o.text = Canonical(o.text, output)
	}
	return o.text
}
