package state

import (
	"context"

	"github.com/cockroachdb/pebble/v2"

	"github.com/doomstop/doomstop/events/stream"
)

// Restored is where a restore has left a partition.
type Restored struct {
	// Position is what the latest checkpoint was given, or nil if there has been none.
	Position []byte
	// Truncated means that somebody deleted records that held the only copy of some keys.
	Truncated bool
}

// Restore brings the store up to the end of the changelog.
func (p *Partition) Restore(ctx context.Context) (Restored, error) {
	p.Close()
	p.sweep = nil
	start, end, err := p.Log.Bounds(ctx, p.Topic, p.Partition)
	if err != nil {
		return Restored{}, err
	}
	if err := p.loadHeld(); err != nil {
		return Restored{}, err
	}
	p.next, p.trimmed = end, start
	if start == end && p.held.position != nil && p.held.floor >= p.held.from {
		p.store.options.Log.Warn("the changelog was recreated or emptied; filling it again from the local store", "changelog", p.Changelog)
		p.Reseed()
		return Restored{Position: p.held.position}, nil
	}
	if same, err := p.builtFromLog(ctx, start, end); err != nil {
		return Restored{}, err
	} else if !same {
		if err := p.empty(start); err != nil {
			return Restored{}, err
		}
	}

	var batch *pebble.Batch
	err = p.read(ctx, p.held.last.next, end, func(part *part, record *stream.Record) error {
		if part.first {
			batch = p.store.db.NewBatch()
		}
		err := eachChange(part.changes, func(key, value []byte) { p.change(batch, key, value) })
		if err != nil || part.summary == nil {
			return err
		}
		defer batch.Close()
		return p.commit(batch, held{*part.summary, markOf(record.Offset, record.Value), p.held.from})
	})
	return Restored{Position: p.held.position, Truncated: p.held.position != nil && p.held.floor < p.held.from}, err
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
	batch := p.store.db.NewBatch()
	defer batch.Close()
	if p.held.position != nil {
		_ = batch.DeleteRange(p.bound(heldTag), p.bound(endTag), nil)
	}
	p.held = held{summary: summary{floor: from}, last: mark{next: from}, from: from}
	return p.store.explain(batch.Commit(pebble.NoSync))
}
