package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/cockroachdb/pebble/v2"

	"github.com/doomstop/doomstop/events/stream"
	"github.com/doomstop/doomstop/state/codec"
)

// ErrSuperseded means that another owner of the partition wrote to its changelog first.
var ErrSuperseded = errors.New("another owner has written to the changelog")

// Limits size a changelog.
type Limits struct {
	// PartBytes is the size at which a record is cut. One more value must fit in a batch after it.
	PartBytes int
	// SweepAbove is the size under which a log is not worth rewriting.
	SweepAbove int64
}

// A log is swept when it is this many times the size of its state, or after this long.
const (
	sweepRatio       = 3
	sweepEveryMillis = 24 * 60 * 60 * 1000
)

// Memory is what a fold has that the store does not.
type Memory interface {
	// Changes calls put for each key that has changed since the last checkpoint. No value deletes it.
	Changes(put func(key, value []byte))
	// Stale reports whether a stored key is among the changes, and if not, whether it has expired.
	Stale(key, value []byte) (changed, expired bool)
}

// A sweep copies every live key to the head of the log, a little with each checkpoint, so that
// the records below its floor can go. One that is interrupted begins again.
type sweep struct {
	floor, logBytes, liveBytes int64
	next                       []byte // the first key not yet copied
	atOnce, done               bool
}

// Reseed makes the next checkpoint carry every key, so that it depends on no earlier record.
func (p *Partition) Reseed() { p.sweep = &sweep{floor: p.next, atOnce: true} }

// Sweeping reports whether more checkpoints are needed, even if nothing changes.
func (p *Partition) Sweeping() bool { return p.sweep != nil }

// Checkpoint writes the changes and the fold's position to the changelog, and then to the store.
// Every output of the input below that position must have been acknowledged. After an error the
// checkpoint may or may not count.
func (p *Partition) Checkpoint(ctx context.Context, memory Memory, position []byte, clock int64) error {
	h := p.held
	if h.position = position; h.sweptAt == 0 {
		h.sweptAt = clock
	}
	if p.sweep == nil && (h.logBytes > max(p.Limits.SweepAbove, sweepRatio*h.liveBytes) || clock-h.sweptAt > sweepEveryMillis) {
		p.sweep = &sweep{floor: p.next}
	}
	w := writer{Partition: p, ctx: ctx, batch: p.store.db.NewBatch(), part: part{first: true}}
	defer w.batch.Close()
	memory.Changes(func(key, value []byte) {
		w.put(key, value)
		p.change(w.batch, key, value)
	})
	if p.sweep != nil {
		if err := w.copyUnchanged(memory); err != nil {
			return err
		}
		p.sweep.logBytes += w.bytes
	}
	h.logBytes += w.bytes + int64(len(position))
	if s := p.sweep; s != nil && s.done {
		h.floor, h.logBytes, h.liveBytes, h.sweptAt = s.floor, s.logBytes, s.liveBytes, clock
		h.from, p.sweep = min(h.from, h.floor), nil
	}
	w.part.summary = &h.summary
	if w.send(); w.err != nil {
		return w.err
	}
	h.last = markOf(p.next-1, w.record)
	return p.commit(w.batch, h)
}

// Trim deletes the records that no restore needs any more, if there are any.
func (p *Partition) Trim(ctx context.Context) error {
	if p.held.floor <= p.trimmed {
		return nil
	}
	p.trimmed = p.held.floor // after a failure, the next sweep's trim covers this one's
	return p.Log.Trim(ctx, p.Topic, p.Partition, p.held.floor)
}

// writer writes one checkpoint. After an error it does nothing.
type writer struct {
	*Partition
	ctx    context.Context
	batch  *pebble.Batch
	part   part
	record []byte
	bytes  int64
	err    error
}

func (w *writer) put(key, value []byte) {
	if len(w.part.changes) >= w.Limits.PartBytes {
		w.send()
	}
	w.part.changes = appendChange(w.part.changes, key, value)
	w.bytes += int64(len(key) + len(value))
}

// send appends one part. The next is sent only once this one is known to count.
func (w *writer) send() {
	if w.err == nil {
		w.part.expected = w.next
		w.record = w.part.walk(codec.Writer(w.record[:0])).Written()
		var landed int64
		landed, w.err = w.Log.Append(w.ctx, w.Topic, w.Changelog.Partition, []stream.Record{{Value: w.record}})
		if w.err == nil && landed != w.part.expected {
			w.err = fmt.Errorf("%s: %w", w.Changelog, ErrSuperseded)
		}
		w.next = landed + 1
	}
	w.part = part{changes: w.part.changes[:0]}
}

// copyUnchanged advances the sweep by twice what has changed, so that it outpaces the log.
func (w *writer) copyUnchanged(memory Memory) error {
	s := w.sweep
	budget := max(2*w.bytes, w.Limits.SweepAbove/2)
	if s.atOnce {
		budget = math.MaxInt64
	}
	s.done = true
	return w.Each(s.next, func(key, value []byte) bool {
		if budget <= 0 || w.err != nil {
			s.next, s.done = bytes.Clone(key), false
			return false
		}
		size := int64(len(key) + len(value))
		budget -= size
		switch changed, expired := memory.Stale(key, value); {
		case expired:
			w.put(key, nil)
			w.change(w.batch, key, nil)
			return true
		case !changed:
			w.put(key, value)
		}
		s.liveBytes += size
		return true
	})
}
