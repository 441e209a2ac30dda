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
	byHash map[uint64]change // under the key's hash, or the next free one after it
	bytes  int               // of keys and values
	memory int
}

// A change is one object on the heap, since there may be a million.
type change struct {
	data   []byte // the key, and then the value
	keyLen int
}

func (c change) key() []byte   { return c.data[:c.keyLen] }
func (c change) value() []byte { return c.data[c.keyLen:] }

// find returns a key's change, which has no data if there is none, and the hash under which it belongs.
func (cs *changes) find(key []byte) (c change, hash uint64) {
	for hash = maphash.Bytes(seed, key); ; hash++ {
		c = cs.byHash[hash]
		if c.data == nil || bytes.Equal(c.key(), key) {
			return c, hash
		}
	}
}

func (cs *changes) get(key []byte) (value []byte, found bool) {
	c, _ := cs.find(key)
	return c.value(), c.data != nil
}

func (cs *changes) has(key []byte) bool {
	_, found := cs.get(key)
	return found
}

// put takes a key that is not empty.
func (cs *changes) put(key, value []byte) {
	if cs.byHash == nil {
		cs.byHash = map[uint64]change{}
	}
	c, hash := cs.find(key)
	if c.data == nil {
		cs.memory += changeOverhead
	}
	size := len(key) + len(value)
	cs.bytes += size - len(c.data)
	if size > cap(c.data) {
		cs.memory -= cap(c.data)
		c.data = append(slices.Grow([]byte(nil), size+size/16), key...) // a session grows with nearly every event
		cs.memory += cap(c.data)
	}
	cs.byHash[hash] = change{data: append(c.data[:len(key)], value...), keyLen: len(key)}
}

// all yields each key and its value, in no order.
func (cs *changes) all() iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for _, c := range cs.byHash {
			if !yield(c.key(), c.value()) {
				return
			}
		}
	}
}
