package events

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"math/bits"
	"strconv"
)

// A text's variety is the number of different windows of TextWindow bytes near its end. It is
// taken over a short span, which shows a short phrase repeated, and a long one for a paragraph.
const (
	TextWindow    = 16
	TextShortSpan = 1024
	TextLongSpan  = 8192
)

// A Digest is what the rules need of a model's words. testdata/README.md defines it and its form
// on the wire, text_digest.
type Digest struct {
	// Hash is equal for texts that differ only in white space and in what is masked.
	Hash  uint64
	Bytes int

	ShortVariety int
	LongVariety  int
}

// String is the digest as text_digest.
func (d Digest) String() string {
	return fmt.Sprintf("1.%d.%016x.%d.%d", d.Bytes, d.Hash, d.ShortVariety, d.LongVariety)
}

// Digest returns the digest of a text event, and reports whether it has one that can be read.
func (o *Outcomes) Digest(e *Event) (Digest, bool) {
	if e.TextDigest != "" {
		return parseDigest(e.TextDigest)
	}
	if len(e.Text) == 0 {
		return Digest{}, false
	}
	return digestText(o.masked(e.Text)), true
}

func digestText(masked []byte) Digest {
	words := bytes.FieldsFunc(masked, func(r rune) bool { return r == ' ' || '\t' <= r && r <= '\r' })
	text := bytes.Join(words, []byte(" "))
	sum := sha256.Sum256(text)
	d := Digest{Hash: binary.BigEndian.Uint64(sum[:]), Bytes: len(text)}

	// An open table of the spans at which each window was first seen is several times as quick as a map.
	longest := min(len(text), TextLongSpan)
	window := func(span int) [TextWindow]byte { return [TextWindow]byte(text[len(text)-span:]) }
	spans := make([]uint16, 2<<bits.Len(uint(longest)))
	mask := uint64(len(spans) - 1)
	for span := TextWindow; span <= longest; span++ {
		slot := maphash.Bytes(windowSeed, text[len(text)-span:][:TextWindow]) & mask
		for spans[slot] != 0 && window(int(spans[slot])) != window(span) {
			slot = (slot + 1) & mask
		}
		if spans[slot] == 0 {
			spans[slot] = uint16(span)
			d.LongVariety++
		}
		if span <= TextShortSpan {
			d.ShortVariety = d.LongVariety
		}
	}
	return d
}

// windowSeed decides only where a window lies in the table, and no text can be made to crowd one place.
var windowSeed = maphash.MakeSeed()

func parseDigest(wire string) (Digest, bool) {
	var fields [5]string
	known := splitDigest(wire, fields[:])
	size, err1 := strconv.ParseUint(fields[1], 10, 31)
	hash, err2 := strconv.ParseUint(fields[2], 16, 64)
	short, err3 := strconv.ParseUint(fields[3], 10, 31)
	long, err4 := strconv.ParseUint(fields[4], 10, 31)
	d := Digest{Hash: hash, Bytes: int(size), ShortVariety: int(short), LongVariety: int(long)}
	return d, known && err1 == nil && err2 == nil && err3 == nil && err4 == nil
}
