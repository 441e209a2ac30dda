package store

import (
	"bytes"
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/doomstop/doomstop/state/changelog"
	"github.com/doomstop/doomstop/state/codec"
)

// Restored is where a restore has left a partition.
type Restored struct {
	// Position is what the latest checkpoint was given, or nil if there has been none.
	Position []byte
	// Truncated means that somebody deleted records that held the only copy of some keys.
	Truncated bool
}

// Restore drops what is in memory, and brings Pebble up to the end of the changelog.
func (p *Partition) Restore(ctx context.Context) (Restored, error) {
	p.Close()
	start, end, err := p.Log.Bounds(ctx)
	if err == nil {
		err = p.loadSaved()
	}
	if err != nil {
		return Restored{}, err
	}
	p.next = end
	p.trimmed = start
	if start == end && p.saved.Position != nil && !p.saved.truncated() {
		p.store.options.Log.Warn("the changelog was recreated or emptied; filling it again from the local store", "changelog", p.Log)
		p.Reseed()
		return Restored{Position: p.saved.Position}, p.makeRows()
	}
	same, err := p.builtFromLog(ctx, start, end)
	if err == nil && same {
		err = p.makeRows()
	} else if err == nil {
		err = p.empty(start)
	}
	if err == nil {
		err = p.readLog(ctx, end)
	}
	return Restored{Position: p.saved.Position, Truncated: p.saved.truncated()}, err
}

func (s *saved) truncated() bool { return s.Position != nil && s.Floor < s.from }

// readLog saves as seldom as memory allows, since most keys are in the log several times.
func (p *Partition) readLog(ctx context.Context, end int64) error {
	from := p.saved.last.Next
	var read changes
	err := p.Log.Read(ctx, from, end, read.put, func(summary changelog.Summary, last changelog.Mark) (err error) {
		p.saved.Summary = summary
		p.saved.last = last
		if read.memory > p.Limits.MemoryBytes/2 {
			err = p.save(p.saved, &read)
			read = changes{}
		}
		return err
	})
	if err != nil || p.saved.last.Next == from {
		return err
	}
	return p.save(p.saved, &read)
}

func (p *Partition) loadSaved() error {
	p.saved = saved{}
	value, err := p.store.get(p.bound(savedTag))
	if value == nil {
		return err
	}
	return p.store.explain(p.saved.walk(codec.Reader(value)).End())
}

// get returns a copy of a value, or nil.
func (s *Store) get(key []byte) ([]byte, error) {
	value, closer, err := s.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, s.explain(err)
	}
	defer closer.Close()
	return bytes.Clone(value), nil
}

// builtFromLog reports whether the last record that Pebble has is still in the log.
func (p *Partition) builtFromLog(ctx context.Context, start, end int64) (bool, error) {
	last := p.saved.last
	if p.saved.Position == nil || last.Next <= start || last.Next > end {
		return false, nil
	}
	return p.Log.Has(ctx, last)
}

// empty drops the partition's keys, to read the log again from an offset.
func (p *Partition) empty(from int64) error {
	p.saved = saved{Summary: changelog.Summary{Floor: from}, last: changelog.Mark{Next: from}, from: from}
	return p.store.explain(p.store.db.DeleteRange(p.bound(savedTag), p.bound(endTag), pebble.NoSync))
}
