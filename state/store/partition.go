package store

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/doomstop/doomstop/state/changelog"
)

// What follows a partition's prefix in a key of Pebble.
const (
	savedTag = iota
	valueTag
	rowTag
	endTag
)

// Partition is one partition's keys. A change stays in memory until the next checkpoint, which
// writes it to the changelog and then to Pebble.
//
// It is for one goroutine. Call Restore first, and again after any error.
type Partition struct {
	Log    changelog.Log
	Limits Limits
	// RowOf, if set, returns the little that a list needs of a value, or nothing. Pebble keeps the
	// rows apart, so that they can be read without the values. Any goroutine may call it.
	RowOf func(key, value []byte) ([]byte, error)

	changes changes // since the latest checkpoint began
	writing changes // those of a checkpoint on its way
	cache   cache   // may be nil

	store  *Store
	prefix []byte
	key    []byte
	reader *pebble.Iterator // for Get, until Pebble is next written

	saved   saved
	next    int64 // where the next checkpoint must land
	rewrite *rewrite
	trimmed int64
}

// Limits size a partition.
type Limits struct {
	// MemoryBytes is the room for changes and decoded values.
	MemoryBytes int
	// LargeValue is the size above which a value stays decoded.
	LargeValue int
	// PartBytes is the size at which a record of the changelog is cut.
	PartBytes int
	// RewriteAbove is the size under which a log is not worth rewriting.
	RewriteAbove int64
}

// Partition returns the share of a fold, which is named by a letter.
func (s *Store) Partition(fold byte, log changelog.Log) *Partition {
	prefix := binary.BigEndian.AppendUint32([]byte{fold}, uint32(log.Partition))
	return &Partition{Log: log, Limits: Limits{LargeValue: 16 << 10, PartBytes: 256 << 10, RewriteAbove: 4 << 20}, store: s, prefix: prefix}
}

// Get returns a key's value, which is empty if it has none. It is valid until the next call.
func (p *Partition) Get(key []byte) (value []byte, err error) {
	if value, found := p.changes.get(key); found {
		return value, nil
	}
	if value, found := p.writing.get(key); found {
		return value, nil
	}
	if p.reader == nil {
		// DB.Get ignores the last level's filters, and every new session is a miss.
		p.reader, err = p.store.db.NewIter(&pebble.IterOptions{LowerBound: p.bound(valueTag), UpperBound: p.bound(valueTag + 1), UseL6Filters: true})
		if err != nil {
			return nil, p.store.explain(err)
		}
	}
	p.key = p.appendKey(p.key[:0], valueTag, key)
	if !p.reader.SeekPrefixGE(p.key) {
		return nil, p.store.explain(p.reader.Error())
	}
	value, err = p.reader.ValueAndErr()
	return value, p.store.explain(err)
}

// Put copies a value, of any size. An empty one deletes the key.
func (p *Partition) Put(key, value []byte) { p.changes.put(key, value) }

// Size is what a partition holds in memory, in bytes.
type Size struct {
	Total int
	// Unsaved is the part that only a checkpoint can free.
	Unsaved int
	// Changed is about what the next checkpoint has to write.
	Changed int
}

// Size is cheap to ask for.
func (p *Partition) Size() Size {
	unsaved := p.changes.memory + p.writing.memory
	size := Size{Total: unsaved, Unsaved: unsaved, Changed: p.changes.bytes}
	if p.cache != nil {
		size.Total += decodedRatio * p.cache.size()
		size.Changed += p.cache.size()
	}
	return size
}

// Each calls fn for each key that has a prefix, in no order, until it fails. It does not see what is
// only in a Cache, and fn may not call Put.
func (p *Partition) Each(prefix []byte, fn func(key, value []byte) error) (err error) {
	visit := func(key, value []byte) bool {
		if bytes.HasPrefix(key, prefix) && len(value) > 0 {
			err = fn(key, value)
		}
		return err == nil
	}
	for key, value := range p.changes.all() {
		if !visit(key, value) {
			return err
		}
	}
	for key, value := range p.writing.all() {
		if !p.changes.has(key) && !visit(key, value) {
			return err
		}
	}
	readErr := p.eachSaved(prefix, func(key, value []byte) bool {
		superseded := p.changes.has(key) || p.writing.has(key)
		return bytes.HasPrefix(key, prefix) && (superseded || visit(key, value))
	})
	return errors.Join(readErr, err)
}

// eachSaved passes on the values in Pebble, in order from a key, while fn returns true. Any
// goroutine may call it.
func (p *Partition) eachSaved(from []byte, fn func(key, value []byte) bool) error {
	keys, err := p.store.db.NewIter(&pebble.IterOptions{LowerBound: p.appendKey(nil, valueTag, from), UpperBound: p.bound(valueTag + 1)})
	if err != nil {
		return p.store.explain(err)
	}
	for more := keys.First(); more; {
		value, err := keys.ValueAndErr()
		more = err == nil && fn(keys.Key()[len(p.prefix)+1:], value) && keys.Next()
	}
	return p.store.explain(keys.Close())
}

// Close drops what is in memory. The partition's keys stay in Pebble, for its next owner in this process.
func (p *Partition) Close() {
	p.closeReader()
	p.changes = changes{}
	p.writing = changes{}
	p.cache = nil
	p.rewrite = nil
}

func (p *Partition) closeReader() {
	if p.reader != nil {
		p.reader.Close() // Get has returned any error
		p.reader = nil
	}
}

func (p *Partition) bound(tag byte) []byte { return p.appendKey(nil, tag, nil) }

// appendKey appends a key as Pebble has it.
func (p *Partition) appendKey(dst []byte, tag byte, key []byte) []byte {
	dst = append(dst, p.prefix...)
	dst = append(dst, tag)
	return append(dst, key...)
}
