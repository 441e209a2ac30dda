package state

import (
	"bytes"
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/state/codec"
)

// Restored is where a restore has left a partition.
type Restored struct {
	// Position is what the latest checkpoint was given, or nil if there has been none.
	Position []byte
	// Truncated means that somebody deleted records that held the only copy of some keys.
	Truncated bool
}

// Restore drops what is in memory, and reads the changelog from where Pebble has it to its end.
// It saves whenever memory holds more than limit bytes.
func (p *Partition) Restore(ctx context.Context, limit int) (Restored, error) {
	p.Close()
	p.table = newTable()
	p.rewrite = nil
	p.savedWrites = 0
	start, end, err := p.Log.Bounds(ctx, p.Topic, p.Partition)
	if err == nil {
		err = p.loadHeld()
	}
	if err != nil {
		return Restored{}, err
	}
	p.next, p.trimmed = end, start
	if start == end && p.held.position != nil && p.held.floor >= p.held.from {
		p.store.options.Log.Warn("the changelog was recreated or emptied; filling it again from the local store", "changelog", p.Changelog)
		p.Reseed()
		return Restored{Position: p.held.position}, nil
	}
	p.savedLast = p.held.last
	same, err := p.builtFromLog(ctx, start, end)
	if err == nil && !same {
		err = p.empty(start)
	}
	if err != nil {
		return Restored{}, err
	}
	err = p.read(ctx, p.held.last.next, end, func(key, value []byte) { p.table.load(key, value) }, func(s summary, last mark) error {
		p.held.summary = s
		p.held.last = last
		if p.table.size() > limit {
			return p.Save(limit / 2)
		}
		return nil
	})
	return Restored{Position: p.held.position, Truncated: p.held.position != nil && p.held.floor < p.held.from}, err
}

func (p *Partition) loadHeld() error {
	p.held, p.saved = held{}, true
	value, closer, err := p.store.db.Get(p.bound(heldTag))
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	} else if err != nil {
		return p.store.explain(err)
	}
	defer closer.Close()
	return p.store.explain(p.held.walk(codec.Reader(bytes.Clone(value))).End())
}

// builtFromLog reports whether the last record that the store applied is still in the log.
func (p *Partition) builtFromLog(ctx context.Context, start, end int64) (same bool, err error) {
	last := p.held.last
	if p.held.position == nil || last.next <= start || last.next > end {
		return false, nil
	}
	err = p.Log.Read(ctx, p.Topic, p.Partition, last.next-1, last.next, func(record *stream.Record) error {
		same = markOf(record.Offset, record.Value) == last
		return nil
	})
	return same, err
}

// empty drops the partition's keys, to read the log again from an offset.
func (p *Partition) empty(from int64) error {
	p.held, p.saved = held{summary: summary{floor: from}, last: mark{next: from}, from: from}, false
	return p.store.explain(p.store.db.DeleteRange(p.bound(heldTag), p.bound(endTag), pebble.NoSync))
}
