package wire

import (
	"hash/maphash"
	"slices"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/tidwall/gjson"
)

// seed is secret, so that no caller can write a text with the digest of another.
var seed = maphash.MakeSeed()

func digestOf(text string) uint64 { return maphash.String(seed, text) }

func chained(chain, digest uint64) uint64 { return maphash.Comparable(seed, [2]uint64{chain, digest}) }

// An element is what is remembered of a valid object in a list. None of its text is kept.
type element struct {
	digest uint64
	length uint32
	// plain is set if measuring it found nothing but its bytes, or a tool that the agent runs.
	plain bool
}

// unsettledElements is how many at the end of a list may change while it stays the same list.
// Agents move cache markers about there.
const unsettledElements = 4

// A list is a field's elements, as they are read.
//
// What followed some elements is remembered under their chained digests. A conversation that goes
// on replaces what it had left there. One that parts from it sooner, as another session with the
// same system prompt does, leaves its own after the element at which they part.
type list struct {
	values   []gjson.Result
	elements []element

	chain    uint64    // of the elements so far
	expected []element // to come next
	// The elements from the index from on are to be remembered under key, if any is new.
	key     uint64
	from    int
	changed bool
}

func listOf(value gjson.Result) *list {
	l := &list{}
	l.add(value, element{digest: digestOf(value.Raw)})
	return l
}

func (l *list) add(value gjson.Result, e element) {
	l.values = append(l.values, value)
	l.elements = append(l.elements, e)
	l.chain = chained(l.chain, e.digest)
}

func (l *list) addExpected(value gjson.Result) {
	l.add(value, l.expected[0])
	l.expected = l.expected[1:]
}

func (l *list) addNew(value gjson.Result, memory *listMemory) {
	parts := len(l.values) == 0 || len(l.expected) > unsettledElements
	l.add(value, element{digest: digestOf(value.Raw), length: uint32(len(value.Raw))})
	l.expected = memory.after(l.chain)
	l.changed = l.expected == nil
	if parts || l.expected != nil {
		l.key = l.chain
		l.from = len(l.values)
	}
	if l.expected != nil {
		room := min(len(l.expected), maxListedTools) + unsettledElements
		l.values = slices.Grow(l.values, room)
		l.elements = slices.Grow(l.elements, room)
	}
}

// The memory of lists takes about 40 MB when it is full.
const (
	maxRememberedLists    = 50_000
	maxRememberedElements = 2_000_000
)

type listMemory struct {
	mu       sync.Mutex
	lists    *simplelru.LRU[uint64, []element] // which never change
	elements int
}

func newListMemory() *listMemory {
	m := &listMemory{}
	m.lists, _ = simplelru.NewLRU(maxRememberedLists, func(_ uint64, list []element) { // fails only for a size below 1
		m.elements -= len(list)
	})
	return m
}

func (m *listMemory) after(chain uint64) []element {
	m.mu.Lock()
	defer m.mu.Unlock()
	following, _ := m.lists.Get(chain)
	return following
}

func (m *listMemory) remember(l *list) {
	if !l.changed || l.from == len(l.elements) {
		return
	}
	following := slices.Clone(l.elements[l.from:])
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lists.Remove(l.key)
	m.lists.Add(l.key, following)
	m.elements += len(following)
	for m.elements > maxRememberedElements {
		m.lists.RemoveOldest()
	}
}
