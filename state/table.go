package state

import (
	"bytes"
	"hash/maphash"
	"slices"
)

const (
	// rowOverhead is about what a row takes besides its data.
	rowOverhead = 72
	// A row's room is a multiple of this.
	roomUnit = 32
)

// table holds the keys that were written lately. It has no pointer for any of them, so that a
// million cost the garbage collector nothing.
type table struct {
	seed  maphash.Seed
	index map[uint64]int32 // by hash, or the next free one after it
	rows  []row
	arena arena
	bytes int // of keys and values

	changed      []int32 // the rows that the next checkpoint has to write
	changedBytes int

	writes int64 // so far
	// lent is the count of writes up to which a checkpoint may be reading the rows' data, or 0.
	lent int64
}

type row struct {
	written int64 // the table's count of writes at its latest
	place         // of the key, then the value
	length  int32
	rewrite uint32 // the one during which it was last written to the changelog
	keyLen  uint16
	changed bool // since the last checkpoint
	unsaved bool // in Pebble
}

// footprint is the most memory that rows with so much room take.
func footprint(rows, room int) int { return rows*rowOverhead + room + room/livePerHole }

// An entry is a key and its value. It lasts until the next write, or while the table is lent.
type entry struct {
	data   []byte
	keyLen uint16
}

func (e entry) key() []byte   { return e.data[:e.keyLen] }
func (e entry) value() []byte { return e.data[e.keyLen:] }

func newTable() table { return table{seed: maphash.MakeSeed(), index: map[uint64]int32{}} }

// size counts the old copies too, which stay while the table is lent.
func (t *table) size() int { return footprint(len(t.rows), t.arena.live) + t.arena.excess() }

func (t *table) entry(r *row) entry {
	return entry{data: t.arena.bytes(r.place)[:r.length], keyLen: r.keyLen}
}

// find returns a key's row, or else -1 and the hash under which to add it.
func (t *table) find(key []byte) (i int32, hash uint64) {
	for hash = maphash.Bytes(t.seed, key); ; hash++ {
		i, taken := t.index[hash]
		if !taken {
			return -1, hash
		}
		if bytes.Equal(t.entry(&t.rows[i]).key(), key) {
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
	t.bytes += size - int(r.length)
	if r.changed {
		t.changedBytes += size - int(r.length)
	}
	old := r.place
	room := (size + size/64 + roomUnit) / roomUnit * roomUnit // with a little to grow into
	moves := size > int(old.room) || room < int(old.room)/2 || r.written <= t.lent
	if moves {
		r.place = t.arena.take(room, i)
		copy(t.arena.bytes(r.place), key)
	}
	copy(t.arena.bytes(r.place)[len(key):], value)
	r.length = int32(size)
	r.unsaved = true
	t.writes++
	r.written = t.writes
	if moves && old.room > 0 {
		t.arena.free(old)
		t.compact()
	}
	return i
}

// compact moves the rows out of the chunks that have the most holes.
func (t *table) compact() {
	for c := t.arena.emptiest(); c != nil; c = t.arena.emptiest() {
		number, rows := c.number, c.rows
		// Once its last row has left, the chunk may be another table's.
		for n := 0; t.arena.chunks[number] == c; n++ {
			r := &t.rows[rows[n]]
			if old := r.place; old.chunk == number {
				r.place = t.arena.take(int(old.room), rows[n])
				copy(t.arena.bytes(r.place), t.arena.bytes(old))
				t.arena.free(old)
			}
		}
	}
}

// put sets a value for the next checkpoint to write.
func (t *table) put(key, value []byte) {
	i := t.load(key, value)
	r := &t.rows[i]
	if !r.changed {
		r.changed = true
		t.changed = append(t.changed, i)
		t.changedBytes += int(r.length)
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
func (t *table) lend() {
	t.lent = t.writes
	t.arena.shared = true
}

func (t *table) reclaim() {
	t.lent = 0
	t.arena.shared = false
	t.arena.recycle()
}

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
		sizes[(t.rows[i].written-first)/length] += footprint(1, int(t.rows[i].room))
	}
	upTo := first - 1
	for i, left := 0, footprint(len(t.rows), t.arena.live); left > limit; i++ {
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
	for _, r := range t.rows {
		if goes(r) {
			t.arena.free(r.place)
			t.bytes -= int(r.length)
		}
	}
	t.rows = slices.DeleteFunc(t.rows, goes)
	if len(t.rows) < cap(t.rows)/4 {
		t.rows = slices.Clone(t.rows)
		t.index = make(map[uint64]int32, len(t.rows))
	}
	t.renumber()
	t.compact()
}

// renumber rebuilds all that refers to rows by their place in the list.
func (t *table) renumber() {
	clear(t.index)
	t.changed = t.changed[:0]
	for _, c := range t.arena.chunks {
		if c != nil {
			c.rows = c.rows[:0]
		}
	}
	for i := range t.rows {
		r := &t.rows[i]
		_, hash := t.find(t.entry(r).key())
		t.index[hash] = int32(i)
		c := t.arena.chunks[r.chunk]
		c.rows = append(c.rows, int32(i))
		if r.changed {
			t.changed = append(t.changed, int32(i))
		}
	}
}
