package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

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
// there to the changelog with the next checkpoint, and to Pebble with the next Save, which is
// seldom: writing every checkpoint to Pebble too would cost more than all the folding.
//
// It is for one goroutine. Call Restore first, and again after any error.
type Partition struct {
	Changelog
	Limits Limits
	// Wrote, if set, hears of each value as a checkpoint writes it, with the offset of its part.
	Wrote func(part int64, key, value []byte)
	// Shrink, if set, returns what a rewrite must keep of a value that it may not delete yet.
	Shrink func(key, value []byte) []byte

	table   table
	changed []int32 // rows

	store  *Store
	prefix []byte
	key    []byte
	reader *pebble.Iterator // for Get, until the next write
	saved  bool             // Pebble may have keys of this partition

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
	return &Partition{Changelog: changelog, Limits: Limits{PartBytes: 256 << 10, RewriteAbove: 4 << 20}, store: s, prefix: prefix, table: newTable()}
}

// Get returns a key's value, which is empty if it has none. It is valid until the next call.
func (p *Partition) Get(key []byte) (value []byte, err error) {
	if i, _ := p.table.find(key); i >= 0 {
		return p.table.rows[i].value(), nil
	} else if !p.saved {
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
func (p *Partition) Put(key, value []byte) {
	i := p.table.put(key, value)
	if r := &p.table.rows[i]; !r.changed {
		r.changed, p.changed = true, append(p.changed, i)
	}
}

// Next returns the offset in the changelog at which the next checkpoint begins.
func (p *Partition) Next() int64 { return p.next }

// Size returns how many keys the next checkpoint has to write, and the bytes in memory.
func (p *Partition) Size() (changed, bytes int) { return len(p.changed), p.table.size() }

// Each calls fn for each key that has a prefix, in no order, until it fails.
func (p *Partition) Each(prefix []byte, fn func(key, value []byte) error) (err error) {
	for i := 0; i < len(p.table.rows) && err == nil; i++ {
		if r := &p.table.rows[i]; bytes.HasPrefix(r.key(), prefix) && len(r.value()) > 0 {
			err = fn(r.key(), r.value())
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

// Save brings Pebble up to the latest checkpoint, after which nothing may have been Put. If
// memory holds more than limit bytes, it is then emptied.
func (p *Partition) Save(limit int) error {
	const batchBytes = 1 << 20
	if p.held.position == nil {
		return nil
	}
	p.Close()
	var unsaved []*row
	for i := range p.table.rows {
		if r := &p.table.rows[i]; r.unsaved {
			r.unsaved, unsaved = false, append(unsaved, r)
		}
	}
	slices.SortFunc(unsaved, func(a, b *row) int { return bytes.Compare(a.key(), b.key()) })
	// Batches that have no index fail only when committed. Pebble keeps a prefix of them over a
	// crash, and keys without a position are thrown away.
	batch := p.store.db.NewBatch()
	defer batch.Close()
	_ = batch.Delete(p.bound(heldTag), nil)
	p.saved = true
	for _, r := range unsaved {
		if len(r.value()) == 0 {
			_ = batch.Delete(p.stored(r.key()), nil)
		} else {
			_ = batch.Set(p.stored(r.key()), r.value(), nil)
		}
		if batch.Len() >= batchBytes {
			if err := batch.Commit(pebble.NoSync); err != nil {
				return p.store.explain(err)
			}
			batch.Reset()
		}
	}
	_ = batch.Set(p.bound(heldTag), p.held.walk(codec.Writer(nil)).Written(), nil)
	if p.table.size() > limit {
		if p.table = newTable(); p.rewrite != nil {
			p.rewrite.row = 0
		}
	}
	return p.store.explain(batch.Commit(pebble.NoSync))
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
