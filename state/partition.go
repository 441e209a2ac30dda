package state

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/doomstop/doomstop/state/codec"
)

// What follows a partition's prefix in a key of the store.
const (
	heldTag = iota
	valueTag
	endTag
)

// Partition is one partition's keys, in three places. A write goes to a table in memory, from
// there to the changelog with the next checkpoint, and to Pebble with the next save, which is
// seldom: writing every checkpoint to Pebble too would cost more than all the folding. After a save,
// only the keys that are in use stay in memory.
//
// It is for one goroutine. Call Restore first, and again after any error.
type Partition struct {
	Changelog
	Limits Limits
	// Shrink, if set, returns what a rewrite must keep of a value that it may not delete yet.
	Shrink func(key, value []byte) []byte

	table table

	store  *Store
	prefix []byte
	key    []byte
	reader *pebble.Iterator // for Get, until the next write
	saved  bool             // Pebble may have keys of this partition
	// The end of the changelog, and the table's count of writes, at the latest save.
	savedLast   mark
	savedWrites int64

	held     held
	next     int64 // where the next part must land
	rewrite  *rewrite
	rewrites uint32
	trimmed  int64
}

// held says how much of the changelog has been applied.
type held struct {
	summary
	last mark
	from int64 // the offset at which reading began; the state is whole if the floor is not below
}

func (h *held) walk(c *codec.Codec) *codec.Codec {
	h.summary.walk(c)
	c.Ints(&h.last.next, &h.from)
	c.Hashes(&h.last.hash)
	return c
}

// Partition returns the share of a fold, which is named by a letter.
func (s *Store) Partition(fold byte, changelog Changelog) *Partition {
	prefix := binary.BigEndian.AppendUint32([]byte{fold}, uint32(changelog.Partition))
	limits := Limits{PartBytes: 128 << 10, RewriteAbove: 4 << 20, Trickle: 4 << 10, Decoded: 8}
	return &Partition{Changelog: changelog, Limits: limits, store: s, prefix: prefix, table: newTable()}
}

// Get returns a key's value, which is empty if it has none. It is valid until the next call.
func (p *Partition) Get(key []byte) (value []byte, err error) {
	if i, _ := p.table.find(key); i >= 0 {
		return p.table.entry(&p.table.rows[i]).value(), nil
	}
	if !p.saved {
		return nil, nil
	}
	if p.reader == nil {
		// DB.Get ignores the last level's filters, and every new session is a miss.
		p.reader, err = p.store.db.NewIter(&pebble.IterOptions{LowerBound: p.bound(valueTag), UpperBound: p.bound(endTag), UseL6Filters: true})
		if err != nil {
			return nil, p.store.explain(err)
		}
	}
	if !p.reader.SeekPrefixGE(p.stored(key)) {
		return nil, p.store.explain(p.reader.Error())
	}
	value, err = p.reader.ValueAndErr()
	return value, p.store.explain(err)
}

// Put copies a value, of any size. An empty one deletes the key.
func (p *Partition) Put(key, value []byte) { p.table.put(key, value) }

// Size is what a partition holds in memory.
type Size struct {
	Bytes int
	// What the next checkpoint has to write.
	Changed, ChangedBytes int
}

// Size is cheap to ask for.
func (p *Partition) Size() Size {
	return Size{Bytes: p.table.size(), Changed: len(p.table.changed), ChangedBytes: p.table.changedBytes}
}

// Each calls fn for each key that has a prefix, in no order, until it fails. fn may not call Put.
func (p *Partition) Each(prefix []byte, fn func(key, value []byte) error) (err error) {
	for i := 0; i < len(p.table.rows) && err == nil; i++ {
		if e := p.table.entry(&p.table.rows[i]); bytes.HasPrefix(e.key(), prefix) && len(e.value()) > 0 {
			err = fn(e.key(), e.value())
		}
	}
	if err != nil {
		return err
	}
	readErr := p.eachOnlySaved(prefix, func(key, value []byte) bool {
		if !bytes.HasPrefix(key, prefix) {
			return false
		}
		err = fn(key, value)
		return err == nil
	})
	return errors.Join(readErr, err)
}

// eachOnlySaved passes on the keys that are not in memory, in order from one, while fn returns true.
func (p *Partition) eachOnlySaved(from []byte, fn func(key, value []byte) bool) error {
	if !p.saved {
		return nil
	}
	keys, err := p.store.db.NewIter(&pebble.IterOptions{LowerBound: bytes.Clone(p.stored(from)), UpperBound: p.bound(endTag)})
	if err != nil {
		return p.store.explain(err)
	}
	for more := keys.First(); more; {
		key := keys.Key()[len(p.prefix)+1:]
		value, err := keys.ValueAndErr()
		i, _ := p.table.find(key)
		more = err == nil && (i >= 0 || fn(key, value)) && keys.Next()
	}
	return p.store.explain(keys.Close())
}

// Close lets go of the store. The partition's keys stay, for its next owner in this process.
func (p *Partition) Close() {
	if p.reader != nil {
		p.reader.Close() // Get has returned any error
		p.reader = nil
	}
}

func (p *Partition) bound(tag byte) []byte { return append(bytes.Clone(p.prefix), tag) }

// stored returns a key as the store has it. The result lasts until the next call.
func (p *Partition) stored(key []byte) []byte {
	p.key = append(append(append(p.key[:0], p.prefix...), valueTag), key...)
	return p.key
}
