package store

import "fmt"

// Record is a pointer to a value that can be stored.
type Record[T any] interface {
	*T
	// Encode appends the stored form, and EncodeRow what the partition's RowOf would make of that.
	Encode(dst []byte) []byte
	EncodeRow(dst []byte) []byte
	// Decode replaces the value, reusing its memory. No data gives a new one.
	Decode(data []byte) error
	// Overhead is about how much more memory the value takes than its stored form.
	Overhead() int
}

const (
	// growthPerEdit is a guess, which is put right whenever a record is encoded.
	growthPerEdit = 32
	// The memory of a record that is larger than this is not used again for another.
	largestReused = 16 << 10
)

// cache is a Cache of any type, as its partition sees it.
type cache interface {
	size() (memory, changed int)
	flush()
	eachChangedRow(fn func(key, row []byte))
}

// Cache keeps records decoded, in whatever memory the partition's changes leave. So a small fleet's
// sessions are never decoded or encoded for an event, and a large fleet's are kept in the smaller form.
type Cache[T any, P Record[T]] struct {
	partition *Partition
	byKey     map[string]*cached[T]
	all       []*cached[T]
	hand      int // the place in all that is looked at next for a record to let go

	memory, changed int
	scratch         []byte
}

type cached[T any] struct {
	key     string
	stored  int // about the size of its stored form
	memory  int
	changed bool // since it was last put in the partition
	used    bool // since the hand last passed it
	value   T
}

// NewCache returns the cache of a partition that has been restored.
func NewCache[T any, P Record[T]](p *Partition) *Cache[T, P] {
	c := &Cache[T, P]{partition: p, byKey: map[string]*cached[T]{}}
	p.cache = c
	return c
}

// Edit returns a key's record, or a new one, to change until the next call.
func (c *Cache[T, P]) Edit(key []byte) (P, error) {
	spare := c.makeRoom()
	entry := c.byKey[string(key)]
	if entry == nil {
		var err error
		if entry, err = c.load(key, spare); err != nil {
			return nil, err
		}
	}
	entry.used = true
	c.note(entry, entry.stored+growthPerEdit, true)
	return &entry.value, nil
}

func (c *Cache[T, P]) load(key []byte, entry *cached[T]) (*cached[T], error) {
	if entry == nil {
		entry = new(cached[T])
	}
	data, err := c.partition.Get(key)
	if err != nil {
		return nil, err
	}
	if err := P(&entry.value).Decode(data); err != nil {
		return nil, fmt.Errorf("the state of %q: %w", key, err)
	}
	entry.key = string(key)
	entry.stored = len(data)
	c.byKey[entry.key] = entry
	c.all = append(c.all, entry)
	return entry, nil
}

// note sets an entry's size and whether it has changed, and keeps the sums.
func (c *Cache[T, P]) note(entry *cached[T], stored int, changed bool) {
	if entry.changed {
		c.changed -= entry.stored
	}
	if changed {
		c.changed += stored
	}
	memory := P(&entry.value).Overhead() + stored + stored/2 // its tables have room to grow
	c.memory += memory - entry.memory
	entry.stored = stored
	entry.memory = memory
	entry.changed = changed
}

// makeRoom lets go of records that have not been used lately. It returns one whose memory can be used again, or nil.
func (c *Cache[T, P]) makeRoom() (spare *cached[T]) {
	p := c.partition
	for len(c.all) > p.Limits.LeastDecoded && c.memory+p.changes.memory+p.writing.memory > p.Limits.MemoryBytes {
		c.hand = (c.hand + 1) % len(c.all)
		entry := c.all[c.hand]
		if entry.used {
			entry.used = false
			continue
		}
		c.put(entry)
		c.memory -= entry.memory
		entry.memory = 0
		delete(c.byKey, entry.key)
		last := len(c.all) - 1
		c.all[c.hand] = c.all[last]
		c.all[last] = nil
		c.all = c.all[:last]
		if entry.stored <= largestReused {
			spare = entry
		}
	}
	return spare
}

func (c *Cache[T, P]) put(entry *cached[T]) {
	if !entry.changed {
		return
	}
	c.scratch = P(&entry.value).Encode(append(c.scratch[:0], entry.key...))
	value := c.scratch[len(entry.key):]
	c.partition.Put(c.scratch[:len(entry.key)], value)
	c.note(entry, len(value), false)
}

func (c *Cache[T, P]) size() (memory, changed int) { return c.memory, c.changed }

func (c *Cache[T, P]) flush() {
	for _, entry := range c.all {
		c.put(entry)
	}
	c.scratch = nil // it is as large as the largest record
}

func (c *Cache[T, P]) eachChangedRow(fn func(key, row []byte)) {
	for _, entry := range c.all {
		if entry.changed {
			c.scratch = P(&entry.value).EncodeRow(append(c.scratch[:0], entry.key...))
			fn(c.scratch[:len(entry.key)], c.scratch[len(entry.key):])
		}
	}
}
