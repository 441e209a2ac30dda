package store

import (
	"bytes"
	"fmt"
	"math"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Record is a pointer to a value that can be stored.
type Record[T any] interface {
	*T
	// Encode appends the stored form, and EncodeRow what the partition's RowOf would make of that.
	Encode(dst []byte) []byte
	EncodeRow(dst []byte) []byte
	// Decode replaces the value, reusing its memory. No data gives a new one.
	Decode(data []byte) error
}

// decodedRatio is about how many times more memory a record takes once it is decoded.
const decodedRatio = 3

// cache is a Cache of any type, as its partition sees it.
type cache interface {
	size() int
	flush()
	eachRow(fn func(key, row []byte))
}

// Cache edits the records of a partition. Most are decoded for each edit: keeping them decoded takes
// three times the memory, and costs the garbage collector what it saves. Only the large ones stay
// decoded, until the next checkpoint, so that the cost of an edit does not grow with its record.
type Cache[T any, P Record[T]] struct {
	partition *Partition
	large     *simplelru.LRU[string, *largeRecord[T]]
	bytes     int // of their stored forms, when they were decoded
}

type largeRecord[T any] struct {
	value T
	bytes int
}

// A Desk is where one record at a time is edited. Any Cache can use any Desk, so a few can stay in
// the processor's cache. The zero value is ready.
type Desk[T any] struct {
	key     []byte // empty while it holds none
	value   T
	encoded []byte
}

// NewCache returns the cache of a partition that has been restored.
func NewCache[T any, P Record[T]](p *Partition) *Cache[T, P] {
	large, _ := simplelru.NewLRU[string, *largeRecord[T]](math.MaxInt, nil) // fails only for a size below 1
	c := &Cache[T, P]{partition: p, large: large}
	p.cache = c
	return c
}

// Edit returns a key's record, or a new one, to change until the next call. Clear the desk before
// the partition is used for anything else.
func (c *Cache[T, P]) Edit(desk *Desk[T], key []byte) (P, error) {
	if bytes.Equal(desk.key, key) {
		return &desk.value, nil
	}
	c.Clear(desk)
	if c.large.Len() > 0 {
		if record, found := c.large.Get(string(key)); found {
			return &record.value, nil
		}
	}
	data, err := c.partition.Get(key)
	if err != nil {
		return nil, err
	}
	if len(data) > c.partition.Limits.LargeValue {
		return c.keep(key, data)
	}
	if err := decode[T, P](&desk.value, key, data); err != nil {
		return nil, err
	}
	desk.key = append(desk.key, key...)
	return &desk.value, nil
}

func decode[T any, P Record[T]](value P, key, data []byte) error {
	if err := value.Decode(data); err != nil {
		return fmt.Errorf("the state of %q: %w", key, err)
	}
	return nil
}

// Clear puts the record that is on a desk in the partition.
func (c *Cache[T, P]) Clear(desk *Desk[T]) {
	if len(desk.key) == 0 {
		return
	}
	desk.encoded = P(&desk.value).Encode(desk.encoded[:0])
	c.partition.Put(desk.key, desk.encoded)
	desk.key = desk.key[:0]
}

// keep decodes a large record. It may take the room of those that were used longest ago.
func (c *Cache[T, P]) keep(key, data []byte) (P, error) {
	record := &largeRecord[T]{bytes: len(data)}
	if err := decode[T, P](&record.value, key, data); err != nil {
		return nil, err
	}
	c.large.Add(string(key), record)
	c.bytes += record.bytes
	for c.large.Len() > 1 && c.bytes*decodedRatio > c.partition.Limits.MemoryBytes/2 {
		c.putOldest()
	}
	return &record.value, nil
}

func (c *Cache[T, P]) putOldest() {
	key, record, _ := c.large.RemoveOldest()
	c.bytes -= record.bytes
	c.partition.Put([]byte(key), P(&record.value).Encode(nil))
}

func (c *Cache[T, P]) size() int { return c.bytes }

func (c *Cache[T, P]) flush() {
	for c.large.Len() > 0 {
		c.putOldest()
	}
}

func (c *Cache[T, P]) eachRow(fn func(key, row []byte)) {
	for _, key := range c.large.Keys() {
		record, _ := c.large.Peek(key)
		fn([]byte(key), P(&record.value).EncodeRow(nil))
	}
}
