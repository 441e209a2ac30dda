package state

import (
	"encoding"
	"slices"
)

// Record is a pointer to a value that can be stored.
type Record[T any] interface {
	*T
	encoding.BinaryAppender
	encoding.BinaryUnmarshaler
}

// entryOverhead is what an entry is taken to weigh besides its encoded value.
const entryOverhead = 1024

// Cache keeps a partition's records decoded, and encodes them only at checkpoints.
type Cache[T any, P Record[T]] struct {
	partition *Partition
	byKey     map[string]*entry[T]
	entries   []*entry[T] // oldest first
	changed   []*entry[T]
	bytes     int
	scratch   []byte
}

type entry[T any] struct {
	key     string
	size    int
	changed bool
	value   T
}

// NewCache returns an empty cache. A restore makes it out of date.
func NewCache[T any, P Record[T]](partition *Partition) *Cache[T, P] {
	return &Cache[T, P]{partition: partition, byKey: map[string]*entry[T]{}}
}

// Edit returns a key's record, or a zero one, and counts it as changed.
func (c *Cache[T, P]) Edit(key []byte) (P, error) {
	e := c.byKey[string(key)]
	if e == nil {
		stored, err := c.partition.Get(key)
		if err != nil {
			return nil, err
		}
		e = &entry[T]{key: string(key), size: len(stored)}
		if stored != nil {
			if err := P(&e.value).UnmarshalBinary(stored); err != nil {
				return nil, err
			}
		}
		c.byKey[e.key], c.entries, c.bytes = e, append(c.entries, e), c.bytes+e.size+entryOverhead
	}
	if !e.changed {
		e.changed, c.changed = true, append(c.changed, e)
	}
	return &e.value, nil
}

// Changed reports whether a key has been edited since the last checkpoint.
func (c *Cache[T, P]) Changed(key []byte) bool {
	e := c.byKey[string(key)]
	return e != nil && e.changed
}

// Size returns the number of changed records, and about how many bytes all records take.
func (c *Cache[T, P]) Size() (changed, bytes int) { return len(c.changed), c.bytes }

// Changes calls put for each changed record.
func (c *Cache[T, P]) Changes(put func(key, value []byte)) {
	for _, e := range c.changed {
		c.scratch, _ = P(&e.value).AppendBinary(append(c.scratch[:0], e.key...)) // records always encode
		key, value := c.scratch[:len(e.key)], c.scratch[len(e.key):]
		c.bytes, e.size = c.bytes+len(value)-e.size, len(value)
		put(key, value)
	}
}

// Saved is called once the store holds the changes. If the cache is near limit, it forgets
// records down to half of that, beginning with those that the last checkpoint did not change.
func (c *Cache[T, P]) Saved(limit int) {
	if c.bytes > limit*7/8 {
		for _, recentToo := range []bool{false, true} {
			c.entries = slices.DeleteFunc(c.entries, func(e *entry[T]) bool {
				forget := c.bytes > limit/2 && (recentToo || !e.changed)
				if forget {
					delete(c.byKey, e.key)
					c.bytes -= e.size + entryOverhead
				}
				return forget
			})
		}
	}
	for _, e := range c.changed {
		e.changed = false
	}
	clear(c.changed)
	c.changed = c.changed[:0]
}
