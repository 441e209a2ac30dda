package state

import (
	"bytes"

	"github.com/cespare/xxhash/v2"
)

// Record is a pointer to a value that can be stored.
type Record[T any] interface {
	*T
	// Encode appends the stored form.
	Encode(dst []byte) []byte
	// Decode replaces the value, reusing its memory. No data gives a new one.
	Decode(data []byte) error
}

// Cache keeps a few of a partition's records decoded, so that a busy one is not coded for each
// event. More would not pay: decoding one run of bytes is as quick as following a decoded record's
// pointers through memory that has gone cold, and takes less than half the room.
type Cache[T any, P Record[T]] struct {
	Partition *Partition
	slots     [16]slot[T]
	scratch   []byte
}

type slot[T any] struct {
	key     []byte
	changed bool
	value   T
}

// Edit returns a key's record, or a new one, to change until the next call.
func (c *Cache[T, P]) Edit(key []byte) (P, error) {
	s := &c.slots[xxhash.Sum64(key)%uint64(len(c.slots))]
	if !s.changed || !bytes.Equal(s.key, key) {
		c.put(s)
		stored, err := c.Partition.Get(key)
		if err == nil {
			err = P(&s.value).Decode(stored)
		}
		if err != nil {
			return nil, err
		}
		s.key, s.changed = append(s.key[:0], key...), true
	}
	return &s.value, nil
}

// Flush puts every changed record in the partition.
func (c *Cache[T, P]) Flush() {
	for i := range c.slots {
		c.put(&c.slots[i])
	}
}

func (c *Cache[T, P]) put(s *slot[T]) {
	if s.changed {
		c.scratch, s.changed = P(&s.value).Encode(c.scratch[:0]), false
		c.Partition.Put(s.key, c.scratch)
	}
}
