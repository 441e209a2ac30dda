package state

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/state/codec"
)

// ErrSuperseded means that another owner of the partition wrote to its changelog first.
var ErrSuperseded = errors.New("another owner has written to the changelog")

// Limits size a partition.
type Limits struct {
	// PartBytes is the size at which a record is cut. Twice as much must fit in a batch.
	PartBytes int
	// RewriteAbove is the size under which a log is not worth rewriting.
	RewriteAbove int64
	// Trickle is the bytes a second that the log may always take.
	Trickle int
	// Decoded is the room that a Cache of the partition should have.
	Decoded int
}

// A Checkpoint is what a partition had changed at one moment. It shares nothing that the partition
// goes on to change, so another goroutine may write it meanwhile. A partition has one at a time:
// Begin or Repeat makes it, Write and Save store it, and Finish ends it.
type Checkpoint struct {
	// From and To are the offsets of its parts in the changelog. Write sets To.
	From, To int64

	partition *Partition // only for what never changes
	held      held
	changes   []entry
	bytes     int64 // of changes
	trims     bool
	saves     bool
	unsaved   []entry
}

// Begin makes a checkpoint of the changes and the fold's position. Every output of the input below
// that position must be acknowledged before Write. It may also delete keys that have expired.
func (p *Partition) Begin(position []byte, clock int64, expired func(key, value []byte) bool) (*Checkpoint, error) {
	defer p.Close() // or an idle partition's reader would keep old files alive
	if p.held.rewrittenAt == 0 {
		p.held.rewrittenAt = clock
	}
	if p.rewrite == nil && p.rewriteDue(clock) {
		p.Rewrite()
	}
	c := &Checkpoint{From: p.next, partition: p}
	p.takeChanged(c)
	if p.rewrite != nil {
		if err := p.advanceRewrite(c, expired); err != nil {
			return nil, err
		}
		p.takeChanged(c)
		p.rewrite.logBytes += c.bytes
	}
	p.held.position = position
	p.held.logBytes += c.bytes + int64(len(position))
	if p.rewrite != nil && p.rewrite.done {
		p.endRewrite(clock)
	}
	c.held = p.held
	c.trims = p.held.floor > p.trimmed
	p.trimmed = max(p.trimmed, p.held.floor)
	p.table.lend()
	return c, nil
}

// Repeat makes a checkpoint of the same state as the last one, with a position that says more of it.
func (p *Partition) Repeat(position []byte) *Checkpoint {
	p.held.position = position
	p.held.logBytes += int64(len(position))
	return &Checkpoint{From: p.next, partition: p, held: p.held}
}

func (p *Partition) takeChanged(c *Checkpoint) {
	c.changes = slices.Grow(c.changes, len(p.table.changed))
	for _, i := range p.table.changed {
		p.takeRow(c, &p.table.rows[i])
	}
	p.table.clearChanged()
}

func (p *Partition) takeRow(c *Checkpoint, r *row) {
	r.rewrite = p.rewrites
	c.add(p.table.entry(r))
}

func (c *Checkpoint) add(e entry) {
	c.changes = append(c.changes, e)
	c.bytes += int64(len(e.data))
}

// PlanSave adds what Pebble lacks. Call it straight after Begin.
func (c *Checkpoint) PlanSave() {
	c.saves = true
	c.unsaved = c.partition.takeUnsaved()
}

// Write appends the checkpoint to the changelog. After an error it may or may not count. If wrote
// is set, it hears of each value with the offset of its part.
func (c *Checkpoint) Write(ctx context.Context, wrote func(part int64, key, value []byte)) error {
	p := c.partition
	w := writer{ctx: ctx, log: p.Changelog, partBytes: p.Limits.PartBytes, next: c.From, part: part{first: true}}
	w.buffers = p.store.buffers.Get().(*buffers)
	defer p.store.buffers.Put(w.buffers)
	w.changes = slices.Grow(w.changes[:0], min(int(c.bytes), w.partBytes)*9/8)
	for _, e := range c.changes {
		w.put(e.key(), e.value(), wrote)
	}
	w.part.summary = &c.held.summary
	w.send()
	c.To = w.next
	c.held.last = markOf(w.next-1, w.record)
	return w.err
}

// Save follows a Write that succeeded. It brings Pebble up to the checkpoint, if PlanSave was called.
func (c *Checkpoint) Save() error {
	if !c.saves {
		return nil
	}
	return c.partition.store.ingest(c.partition.prefix, c.held, c.unsaved)
}

// Finish follows a Write and a Save that succeeded. If that saved, memory is brought under limit bytes.
func (p *Partition) Finish(c *Checkpoint, limit int) {
	p.next = c.To
	p.held.last = c.held.last
	p.table.reclaim()
	if c.saves {
		p.forget(limit)
	}
	p.table.compact()
}

// writer cuts one checkpoint into parts. After an error it does nothing.
type writer struct {
	*buffers
	ctx       context.Context
	log       Changelog
	partBytes int
	next      int64 // where the next part must land
	part      part
	err       error
}

type buffers struct{ changes, record []byte }

func (w *writer) put(key, value []byte, wrote func(part int64, key, value []byte)) {
	if len(w.changes) >= w.partBytes {
		w.send()
	}
	if wrote != nil && len(value) > 0 {
		wrote(w.next, key, value)
	}
	w.changes = appendChange(w.changes, key, value)
	if len(value) > w.partBytes {
		w.sendInPieces()
	}
}

// sendInPieces sends changes that end in a large value. No other value begins in the later pieces,
// so a reader who wants one never has to begin inside this one.
func (w *writer) sendInPieces() {
	rest := w.changes
	for len(rest) > 0 {
		size := min(len(rest), w.partBytes)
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
		w.part.expected = w.next
		w.part.changes = w.changes
		w.record = w.part.walk(codec.Writer(w.record[:0])).Written()
		var landed int64
		landed, w.err = w.log.Log.Append(w.ctx, w.log.Topic, w.log.Partition, []stream.Record{{Value: w.record}})
		if w.err == nil && landed != w.part.expected {
			w.err = fmt.Errorf("%s: %w", w.log, ErrSuperseded)
		}
		w.next = landed + 1
	}
	w.part = part{}
	w.changes = w.changes[:0]
}
