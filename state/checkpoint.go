package state

import (
	"context"
	"errors"
	"fmt"

	"github.com/doomstop/doomstop/events/stream"
	"github.com/doomstop/doomstop/state/codec"
)

// ErrSuperseded means that another owner of the partition wrote to its changelog first.
var ErrSuperseded = errors.New("another owner has written to the changelog")

// Limits size a changelog.
type Limits struct {
	// PartBytes is the size at which a record is cut. Twice as much must fit in a batch.
	PartBytes int
	// RewriteAbove is the size under which a log is not worth rewriting.
	RewriteAbove int64
}

// Checkpoint writes the changes and the fold's position to the changelog. Every output of the input
// below that position must have been acknowledged. After an error the checkpoint may or may not
// count. It may also delete keys that have expired.
func (p *Partition) Checkpoint(ctx context.Context, position []byte, clock int64, expired func(key, value []byte) bool) error {
	defer p.Close() // or an idle partition's reader would keep old files alive
	h := &p.held
	h.position = position
	if h.rewrittenAt == 0 {
		h.rewrittenAt = clock
	}
	if p.rewrite == nil && p.rewriteDue(clock) {
		p.Rewrite()
	}
	w := writer{Partition: p, ctx: ctx, part: part{first: true}, buffers: p.store.buffers.Get().(*buffers)}
	defer p.store.buffers.Put(w.buffers)
	w.changes = w.changes[:0]
	w.putChanged()
	if p.rewrite != nil {
		if err := w.advanceRewrite(expired); err != nil {
			return err
		}
		w.putChanged()
		p.rewrite.logBytes += w.bytes
	}
	h.logBytes += w.bytes + int64(len(position))
	if s := p.rewrite; s != nil && s.done {
		h.floor = s.floor
		h.logBytes = s.logBytes
		h.liveBytes = s.liveBytes + int64(p.table.bytes)
		h.rewrittenAt = clock
		h.from = min(h.from, h.floor)
		p.rewrite = nil
	}
	w.part.summary = &h.summary
	w.send()
	h.last = markOf(p.next-1, w.record)
	return w.err
}

// writer writes one checkpoint. After an error it does nothing.
type writer struct {
	*Partition
	*buffers
	ctx   context.Context
	part  part
	bytes int64
	err   error
}

type buffers struct{ changes, record []byte }

func (w *writer) putChanged() {
	for _, i := range w.changed {
		w.putRow(&w.table.rows[i])
	}
	w.changed = w.changed[:0]
}

func (w *writer) putRow(r *row) {
	r.changed, r.rewrite = false, w.rewrites
	w.put(r.key(), r.value())
}

func (w *writer) put(key, value []byte) {
	if len(w.changes) >= w.Limits.PartBytes {
		w.send()
	}
	if w.Wrote != nil && len(value) > 0 {
		w.Wrote(w.next, key, value)
	}
	w.changes = appendChange(w.changes, key, value)
	w.bytes += int64(len(key) + len(value))
	if len(value) > w.Limits.PartBytes {
		w.sendInPieces()
	}
}

// sendInPieces sends changes that end in a large value. No other value begins in the later pieces,
// so a reader who wants one never has to begin inside this one.
func (w *writer) sendInPieces() {
	rest := w.changes
	for len(rest) > 0 {
		size := min(len(rest), w.Limits.PartBytes)
		w.changes = rest[:size]
		rest = rest[size:]
		w.part.cut = len(rest) > 0
		w.send()
	}
	w.changes = nil // the pool must not keep so large a buffer
}

// send appends one part. The next is sent only once this one is known to count.
func (w *writer) send() {
	if w.err == nil {
		w.part.expected, w.part.changes = w.next, w.changes
		w.record = w.part.walk(codec.Writer(w.record[:0])).Written()
		var landed int64
		landed, w.err = w.Log.Append(w.ctx, w.Topic, w.Changelog.Partition, []stream.Record{{Value: w.record}})
		if w.err == nil && landed != w.part.expected {
			w.err = fmt.Errorf("%s: %w", w.Changelog, ErrSuperseded)
		}
		w.next = landed + 1
	}
	w.part, w.changes = part{}, w.changes[:0]
}
