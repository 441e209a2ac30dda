package state

import (
	"bytes"
	"hash/maphash"
	"slices"
)

const (
	// rowOverhead is about what a row takes besides its data.
	rowOverhead = 64
	// A session grows to leastRow within a step. Growing it there by stages would leave holes.
	leastRow = 256
)

// table holds the keys that were written lately. It has one pointer for each, and none in what
// they point to, so that a million cost the garbage collector little.
type table struct {
	seed  maphash.Seed
	index map[uint64]int32 // by hash, or the next free one after it
	rows  []row
	bytes int // of keys and values
	room  int // allocated for them
}

type row struct {
	data    []byte // the key, then the value
	keyLen  uint16
	changed bool   // since the last checkpoint
	unsaved bool   // in Pebble
	rewrite uint32 // the one during which it was last written to the changelog
}

func (r *row) key() []byte   { return r.data[:r.keyLen] }
func (r *row) value() []byte { return r.data[r.keyLen:] }

func newTable() table { return table{seed: maphash.MakeSeed(), index: map[uint64]int32{}} }

func (t *table) size() int { return t.room + rowOverhead*len(t.rows) }

// find returns a key's row, or else -1 and the hash under which to add it.
func (t *table) find(key []byte) (i int32, hash uint64) {
	for hash = maphash.Bytes(t.seed, key); ; hash++ {
		if i, ok := t.index[hash]; !ok {
			return -1, hash
		} else if bytes.Equal(t.rows[i].key(), key) {
			return i, hash
		}
	}
}

func (t *table) put(key, value []byte) int32 {
	i, hash := t.find(key)
	if i < 0 {
		i, t.rows = int32(len(t.rows)), append(t.rows, row{keyLen: uint16(len(key))})
		t.index[hash] = i
	}
	r, size := &t.rows[i], len(key)+len(value)
	t.bytes += size - len(r.data)
	if need := max(size, leastRow); need > cap(r.data) || need < cap(r.data)/2 {
		t.room -= cap(r.data)
		r.data = append(slices.Grow([]byte(nil), need), key...)
		t.room += cap(r.data)
	}
	r.data, r.unsaved = append(r.data[:r.keyLen], value...), true
	return i
}
