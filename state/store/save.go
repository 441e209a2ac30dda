package store

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/doomstop/doomstop/state/changelog"
	"github.com/doomstop/doomstop/state/codec"
)

// saved says how much of the changelog Pebble has.
type saved struct {
	changelog.Summary
	last changelog.Mark
	from int64 // the offset at which reading began; the state is whole if the floor is not below
}

func (s *saved) walk(c *codec.Codec) *codec.Codec {
	s.Walk(c)
	c.Ints(&s.last.Next, &s.from)
	c.Hashes(&s.last.Hash)
	return c
}

func (s saved) encode() []byte { return s.walk(codec.Writer(nil)).Written() }

// A destination takes keys in order, and then makes them all part of Pebble at once.
type destination interface {
	set(key, value []byte) error
	end(keep bool) error
}

// save writes changes and their rows to Pebble, all or nothing. No key may be in two of the sets.
// Any goroutine may call it.
func (p *Partition) save(s saved, sets ...*changes) error {
	var sorted []change
	size := 0
	for _, set := range sets {
		sorted = slices.AppendSeq(sorted, maps.Values(set.byHash))
		size += set.bytes
	}
	slices.SortFunc(sorted, func(a, b change) int { return bytes.Compare(a.key(), b.key()) })
	to, err := p.store.newDestination(p.prefix, size)
	if err != nil {
		return p.store.explain(err)
	}
	err = p.writeTo(to, s, sorted)
	return cmp.Or(err, p.store.explain(to.end(err == nil)))
}

func (p *Partition) writeTo(to destination, s saved, sorted []change) error {
	var storedKey []byte
	var err error
	set := func(tag byte, key, value []byte) {
		storedKey = p.appendKey(storedKey[:0], tag, key)
		err = cmp.Or(err, to.set(storedKey, value))
	}
	set(savedTag, nil, s.encode())
	set(savedTag, []byte(rowsKey), s.encode())
	for _, c := range sorted {
		set(valueTag, c.key(), c.value())
	}
	for _, c := range sorted {
		if p.RowOf == nil {
			break
		}
		row, rowErr := p.rowOf(c.key(), c.value())
		if rowErr != nil {
			return rowErr
		}
		if deleted := len(c.value()) == 0; deleted || len(row) > 0 {
			set(rowTag, c.key(), row)
		}
	}
	return p.store.explain(err)
}

func (p *Partition) rowOf(key, value []byte) ([]byte, error) {
	if len(value) == 0 {
		return nil, nil
	}
	row, err := p.RowOf(key, value)
	if err != nil {
		return nil, fmt.Errorf("the state of %q in %s: %w", key, p.Log, err)
	}
	return row, nil
}
