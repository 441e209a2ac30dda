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

// Partition is one partition's share of the store, with its changelog. It is for one goroutine.
// Call Restore first, and again after any error.
type Partition struct {
	Changelog
	Limits Limits

	store  *Store
	prefix []byte
	key    []byte
	reader *pebble.Iterator // for Get, until the next write

	held    held
	next    int64 // where the next part must land
	sweep   *sweep
	trimmed int64
}

// held says how much of the changelog the store holds. It is written with every change.
type held struct {
	summary
	last mark
	from int64 // the offset at which the store began to read; it is whole if the floor is not below
}

func (h *held) walk(c *codec.Codec) *codec.Codec {
	h.summary.walk(c)
	c.Ints(&h.last.next, &h.from)
	c.Hash(&h.last.hash)
	return c
}

// Partition returns the share of a fold, which is named by a letter.
func (s *Store) Partition(fold byte, changelog Changelog) *Partition {
	prefix := binary.BigEndian.AppendUint32([]byte{fold}, uint32(changelog.Partition))
	return &Partition{Changelog: changelog, Limits: Limits{PartBytes: 256 << 10, SweepAbove: 4 << 20}, store: s, prefix: prefix}
}

func (p *Partition) bound(tag byte) []byte { return append(bytes.Clone(p.prefix), tag) }

// stored returns a key as the store has it. The result lasts until the next call.
func (p *Partition) stored(key []byte) []byte {
	p.key = append(append(append(p.key[:0], p.prefix...), valueTag), key...)
	return p.key
}

// Get returns a key's value at the latest checkpoint, or nil. It is valid until the next call.
func (p *Partition) Get(key []byte) (value []byte, err error) {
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

// Each calls fn for the keys from the given one on, in order, while it returns true.
func (p *Partition) Each(from []byte, fn func(key, value []byte) bool) error {
	keys, err := p.store.db.NewIter(&pebble.IterOptions{LowerBound: bytes.Clone(p.stored(from)), UpperBound: p.bound(endTag)})
	if err != nil {
		return p.store.explain(err)
	}
	for more := keys.First(); more; {
		value, err := keys.ValueAndErr()
		more = err == nil && fn(keys.Key()[len(p.prefix)+1:], value) && keys.Next()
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

func (p *Partition) loadHeld() error {
	p.held = held{}
	value, closer, err := p.store.db.Get(p.bound(heldTag))
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	} else if err != nil {
		return p.store.explain(err)
	}
	defer closer.Close()
	return p.store.explain(p.held.walk(codec.Reader(bytes.Clone(value))).End())
}

// change adds a change to a batch. Batches that have no index do not fail.
func (p *Partition) change(batch *pebble.Batch, key, value []byte) {
	if len(value) == 0 {
		_ = batch.Delete(p.stored(key), nil)
	} else {
		_ = batch.Set(p.stored(key), value, nil)
	}
}

// commit applies a checkpoint's changes and its place in the log as one write.
func (p *Partition) commit(batch *pebble.Batch, h held) error {
	p.Close()
	h.position = bytes.Clone(h.position)
	p.held = h
	_ = batch.Set(p.bound(heldTag), h.walk(codec.Writer(nil)).Written(), nil)
	return p.store.explain(batch.Commit(pebble.NoSync))
}
