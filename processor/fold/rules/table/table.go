// Package table holds the bounded tables that a session's state is made of. Each forgets its oldest
// entry when it is full.
package table

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/doomstop/doomstop/state/codec"
)

// Push adds to a table of at most limit entries, and returns the new entry.
func Push[T any](table *[]T, entry T, limit int) *T {
	if len(*table) >= limit {
		*table = dropFirst(*table, len(*table)-limit+1, limit)
	}
	*table = append(*table, entry)
	return &(*table)[len(*table)-1]
}

// dropFirst keeps the room of a small table. Moving a large one at each push would cost more than
// making new room now and then.
func dropFirst[T any](table []T, n, limit int) []T {
	if limit > 256 {
		return table[n:]
	}
	return slices.Delete(table, 0, n)
}

// Touch moves an entry to the end of its table, where it is forgotten last.
func Touch[T any](table []T, i int) *T {
	last := len(table) - 1
	if i != last {
		entry := table[i]
		copy(table[i:], table[i+1:])
		table[last] = entry
	}
	return &table[last]
}

// Mix makes one hash of two.
func Mix(a, b uint64) uint64 { return (bits.RotateLeft64(a, 29) ^ b) * 0x9e3779b97f4a7c15 }

// Hashes is a table of 64-bit hashes. It is kept as it is stored, since such tables are most of a
// session, and so most of the time that decoding one takes.
type Hashes []byte

// Len is the number of hashes.
func (h Hashes) Len() int { return len(h) / 8 }

// At returns the ith oldest hash.
func (h Hashes) At(i int) uint64 { return binary.LittleEndian.Uint64(h[8*i:]) }

// Set replaces the ith oldest hash.
func (h Hashes) Set(i int, hash uint64) { binary.LittleEndian.PutUint64(h[8*i:], hash) }

// Has reports whether the table holds a hash.
func (h Hashes) Has(hash uint64) bool { return h.Index(hash) >= 0 }

// Index returns the place of a hash, or -1.
func (h Hashes) Index(hash uint64) int {
	for from := 0; ; {
		found := bytes.IndexByte(h[from:], byte(hash))
		if found < 0 {
			return -1
		}
		i := (from + found) / 8
		if h.At(i) == hash {
			return i
		}
		from = 8 * (i + 1)
	}
}

// Push adds to a table of at most limit entries.
func (h *Hashes) Push(hash uint64, limit int) {
	if h.Len() >= limit {
		*h = dropFirst(*h, len(*h)-8*(limit-1), limit)
	}
	*h = binary.LittleEndian.AppendUint64(*h, hash)
}

// Add pushes a hash unless the table holds it, and reports whether it was new.
func (h *Hashes) Add(hash uint64, limit int) bool {
	if h.Has(hash) {
		return false
	}
	h.Push(hash, limit)
	return true
}

// Walk codes the table.
func (h *Hashes) Walk(c *codec.Codec) {
	codec.Copy(c, h)
	c.Require(len(*h)%8 == 0)
}
