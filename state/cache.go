package state

import (
	"bytes"
	"hash/maphash"
)

// Record is a pointer to a value that can be stored.
type Record[T any] interface {
	*T
	// Encode appends the stored form.
	Encode(dst []byte) []byte
	// Decode replaces the value, reusing its memory. No data gives a new one.
	Decode(data []byte) error
}

// A cache is sized in records of usualBytes. One of largeBytes does not keep its memory for reuse.
const (
	usualBytes = 2 << 10
	largeBytes = 16 << 10
	// So many large records stay decoded until the next Flush, since coding one takes long.
	largeKept = 8
)

// Cache keeps records of one partition decoded between one Flush and the next. A decoded record
// takes over twice the room, so only a few are.
type Cache[T any, P Record[T]] struct {
	room    int
	seed    maphash.Seed
	byHash  map[uint64]*slot[T]
	slots   []*slot[T] // the first len(byHash) are in use
	bytes   int
	scratch []byte
}

type slot[T any] struct {
	key   []byte
	value T
	large bool // when it was decoded
}

// NewCache returns a cache with room for so many records.
func NewCache[T any, P Record[T]](room int) *Cache[T, P] {
	return &Cache[T, P]{room: room, seed: maphash.MakeSeed(), byHash: map[uint64]*slot[T]{}}
}

// Edit returns a key's record, or a new one, to change until the next call.
func (c *Cache[T, P]) Edit(p *Partition, key []byte) (P, error) {
	hash := maphash.Bytes(c.seed, key)
	s := c.byHash[hash]
	if s != nil && bytes.Equal(s.key, key) {
		return &s.value, nil
	}
	if s != nil { // another key has this hash
		c.Flush(p)
	} else if len(c.byHash) == c.room || c.bytes > c.room*usualBytes {
		c.flushAllBut(p, min(largeKept, c.room/2))
	}
	if len(c.byHash) == len(c.slots) {
		c.slots = append(c.slots, new(slot[T]))
	}
	s = c.slots[len(c.byHash)]
	stored, err := p.Get(key)
	if err == nil {
		err = P(&s.value).Decode(stored)
	}
	if err != nil {
		return nil, err
	}
	s.key = append(s.key[:0], key...)
	s.large = len(stored) > largeBytes
	c.byHash[hash] = s
	c.bytes += len(stored)
	return &s.value, nil
}

// Flush puts every record in the partition, and empties the cache.
func (c *Cache[T, P]) Flush(p *Partition) { c.flushAllBut(p, 0) }

// flushAllBut is Flush that leaves up to so many large records in the cache.
func (c *Cache[T, P]) flushAllBut(p *Partition, large int) {
	used := c.slots[:len(c.byHash)]
	clear(c.byHash)
	c.bytes = 0
	for i, s := range used {
		if kept := len(c.byHash); s.large && kept < large {
			used[i], used[kept] = used[kept], s
			c.byHash[maphash.Bytes(c.seed, s.key)] = s
			continue
		}
		c.scratch = P(&s.value).Encode(c.scratch[:0])
		p.Put(s.key, c.scratch)
		if len(c.scratch) > largeBytes {
			*s = slot[T]{}
		}
	}
}
