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
	if s != nil || len(c.byHash) == c.room || c.bytes > c.room*usualBytes {
		c.Flush(p)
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
	s.key, c.byHash[hash], c.bytes = append(s.key[:0], key...), s, c.bytes+len(stored)
	return &s.value, nil
}

// Flush puts every record in the partition, and empties the cache.
func (c *Cache[T, P]) Flush(p *Partition) {
	for _, s := range c.slots[:len(c.byHash)] {
		c.scratch = P(&s.value).Encode(c.scratch[:0])
		if p.Put(s.key, c.scratch); len(c.scratch) > largeBytes {
			*s = slot[T]{}
		}
	}
	clear(c.byHash)
	c.bytes = 0
}
