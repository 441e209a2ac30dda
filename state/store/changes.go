package store

import (
	"bytes"
	"hash/maphash"
	"iter"
	"slices"
)

// changeOverhead is about the memory that a change takes besides its data.
const changeOverhead = 64

var seed = maphash.MakeSeed()

// changes holds the latest value of each key that has been written. The zero value is empty.
type changes struct {
	index  map[uint64]int32 // by hash, or the next free one after it
	list   []change
	bytes  int // of keys and values
	memory int
}

// A change is one object on the heap, since there may be a million.
type change struct {
	data   []byte // the key, and then the value
	keyLen int
}

func (c change) key() []byte   { return c.data[:c.keyLen] }
func (c change) value() []byte { return c.data[c.keyLen:] }

// find returns a key's place in the list, or else -1 and the hash under which to add it.
func (cs *changes) find(key []byte) (i int32, hash uint64) {
	for hash = maphash.Bytes(seed, key); ; hash++ {
		i, taken := cs.index[hash]
		if !taken {
			return -1, hash
		}
		if bytes.Equal(cs.list[i].key(), key) {
			return i, hash
		}
	}
}

func (cs *changes) get(key []byte) (value []byte, found bool) {
	if len(cs.list) == 0 {
		return nil, false
	}
	i, _ := cs.find(key)
	if i < 0 {
		return nil, false
	}
	return cs.list[i].value(), true
}

func (cs *changes) has(key []byte) bool {
	_, found := cs.get(key)
	return found
}

func (cs *changes) put(key, value []byte) {
	i, hash := cs.find(key)
	if i < 0 {
		if cs.index == nil {
			cs.index = map[uint64]int32{}
		}
		i = int32(len(cs.list))
		cs.index[hash] = i
		cs.list = append(cs.list, change{keyLen: len(key)})
		cs.memory += changeOverhead
	}
	c := &cs.list[i]
	size := len(key) + len(value)
	cs.bytes += size - len(c.data)
	if size > cap(c.data) {
		cs.memory -= cap(c.data)
		c.data = append(slices.Grow([]byte(nil), size), key...) // rounded up, which is room to grow into
		cs.memory += cap(c.data)
	}
	c.data = append(c.data[:len(key)], value...)
}

// all yields each key and its value, in the order of their first writes.
func (cs *changes) all() iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for _, c := range cs.list {
			if !yield(c.key(), c.value()) {
				return
			}
		}
	}
}
