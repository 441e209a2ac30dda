package store

import (
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/doomstop/doomstop/state/changelog"
	"github.com/doomstop/doomstop/state/codec"
)

// flushEvery bounds what a crash takes from the copy on disk, since Pebble keeps no log of its own here.
const flushEvery = time.Minute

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

// save writes changes and their rows to Pebble, all or nothing. Any goroutine may call it.
func (p *Partition) save(s saved, sets ...*changes) error {
	size := 0
	for _, set := range sets {
		size += set.bytes + len(set.list)*3*changeOverhead // with about enough for a row
	}
	batch := p.store.db.NewBatchWithSize(size)
	defer batch.Close()
	var storedKey []byte
	set := func(tag byte, key, value []byte) error {
		storedKey = p.appendKey(storedKey[:0], tag, key)
		if len(value) == 0 {
			return batch.Delete(storedKey, nil)
		}
		return batch.Set(storedKey, value, nil)
	}
	for _, changed := range sets {
		for key, value := range changed.all() {
			err := set(valueTag, key, value)
			if err == nil && p.RowOf != nil {
				var row []byte
				if row, err = p.rowOf(key, value); err != nil {
					return err
				}
				err = set(rowTag, key, row)
			}
			if err != nil {
				return p.store.explain(err)
			}
		}
	}
	err := errors.Join(set(savedTag, nil, s.encode()), set(savedTag, []byte(rowsKey), s.encode()))
	if err == nil {
		err = batch.Commit(pebble.NoSync)
	}
	if err == nil {
		p.store.flushes.Do(func() { _, err = p.store.db.AsyncFlush() })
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
