package state

import (
	"bytes"
	"hash/maphash"
	"slices"
)

const (
	// rowOverhead is about what a row takes besides its data.
	rowOverhead = 72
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

	changed      []int32 // the rows that the next checkpoint has to write
	changedBytes int

	writes int64 // so far
	// lent is the count of writes up to which a checkpoint may be reading the rows' data, or 0.
	lent int64
}

type row struct {
	data    []byte // the key, then the value
	written int64  // the table's count of writes at its latest
	keyLen  uint16
	changed bool   // since the last checkpoint
	unsaved bool   // in Pebble
	rewrite uint32 // the one during which it was last written to the changelog
}

func (r *row) key() []byte   { return r.data[:r.keyLen] }
func (r *row) value() []byte { return r.data[r.keyLen:] }
func (r *row) entry() entry  { return entry{data: r.data, keyLen: r.keyLen} }
func (r *row) size() int     { return cap(r.data) + rowOverhead }

// An entry is a key and its value that no longer change.
type entry struct {
	data   []byte
	keyLen uint16
}

func (e entry) key() []byte   { return e.data[:e.keyLen] }
func (e entry) value() []byte { return e.data[e.keyLen:] }

func newTable() table { return table{seed: maphash.MakeSeed(), index: map[uint64]int32{}} }

func (t *table) size() int { return t.room + rowOverhead*len(t.rows) }

// find returns a key's row, or else -1 and the hash under which to add it.
func (t *table) find(key []byte) (i int32, hash uint64) {
	for hash = maphash.Bytes(t.seed, key); ; hash++ {
		i, taken := t.index[hash]
		if !taken {
			return -1, hash
		}
		if bytes.Equal(t.rows[i].key(), key) {
			return i, hash
		}
	}
}

// load sets a value that the changelog has already, and returns its row.
func (t *table) load(key, value []byte) int32 {
	i, hash := t.find(key)
	if i < 0 {
		i = int32(len(t.rows))
		t.rows = append(t.rows, row{keyLen: uint16(len(key))})
		t.index[hash] = i
	}
	r := &t.rows[i]
	size := len(key) + len(value)
	t.bytes += size - len(r.data)
	if r.changed {
		t.changedBytes += size - len(r.data)
	}
	need := max(size, leastRow)
	if need > cap(r.data) || need < cap(r.data)/2 || r.written <= t.lent {
		t.room -= cap(r.data)
		r.data = append(slices.Grow([]byte(nil), need), key...)
		t.room += cap(r.data)
	}
	r.data = append(r.data[:r.keyLen], value...)
	r.unsaved = true
	t.writes++
	r.written = t.writes
	return i
}

// put sets a value for the next checkpoint to write.
func (t *table) put(key, value []byte) {
	i := t.load(key, value)
	r := &t.rows[i]
	if !r.changed {
		r.changed = true
		t.changed = append(t.changed, i)
		t.changedBytes += len(r.data)
	}
}

func (t *table) clearChanged() {
	for _, i := range t.changed {
		t.rows[i].changed = false
	}
	t.changed = t.changed[:0]
	t.changedBytes = 0
}

// lend keeps the rows' present data as it is until reclaim. A write meanwhile goes to a copy.
func (t *table) lend()    { t.lent = t.writes }
func (t *table) reclaim() { t.lent = 0 }

// oldest returns the count of writes up to which the rows must go for the rest to fit in limit bytes.
func (t *table) oldest(limit int) int64 {
	// The writes are cut into stretches, since sorting the rows would hold the fold up.
	const stretches = 1024
	first := t.writes
	for i := range t.rows {
		first = min(first, t.rows[i].written)
	}
	length := (t.writes-first)/stretches + 1
	var sizes [stretches]int
	for i := range t.rows {
		sizes[(t.rows[i].written-first)/length] += t.rows[i].size()
	}
	upTo := first - 1
	for i, left := 0, t.size(); left > limit; i++ {
		left -= sizes[i]
		upTo += length
	}
	return upTo
}

// drop removes the rows that Pebble has, and that were last written up to a count of writes.
func (t *table) drop(upTo int64) {
	goes := func(r row) bool { return r.written <= upTo && !r.unsaved }
	if !slices.ContainsFunc(t.rows, goes) {
		return
	}
	t.rows = slices.DeleteFunc(t.rows, goes)
	if len(t.rows) < cap(t.rows)/4 {
		t.rows = slices.Clone(t.rows)
		t.index = make(map[uint64]int32, len(t.rows))
	}
	clear(t.index)
	t.changed = t.changed[:0]
	t.bytes = 0
	t.room = 0
	for i := range t.rows {
		r := &t.rows[i]
		_, hash := t.find(r.key())
		t.index[hash] = int32(i)
		t.bytes += len(r.data)
		t.room += cap(r.data)
		if r.changed {
			t.changed = append(t.changed, int32(i))
		}
	}
}
