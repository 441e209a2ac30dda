package store

import "context"

// A Checkpoint is what a partition had changed when it began. It shares nothing that the partition
// goes on to change, so another goroutine may write it meanwhile. A partition has one at a time:
// Begin makes it, Write stores it, and Finish ends it.
type Checkpoint struct {
	partition *Partition // only for what never changes
	changes   changes
	from      int64 // where it must land
	clock     int64
	age       Age
	saved     saved
	rewrite   *rewrite
	trimmed   int64
}

// Age returns what must still be kept of a value: all of it, a shorter one, or nothing. That may
// change no result, since it is not known when it will be asked. Any goroutine may call it.
type Age func(key, value []byte) []byte

// Begin makes a checkpoint of the changes and the fold's position. Every output of the input below
// that position must be acknowledged before Write.
func (p *Partition) Begin(position []byte, clock int64, age Age) *Checkpoint {
	if p.cache != nil {
		p.cache.flush()
	}
	p.writing = p.changes
	p.changes = changes{}
	if p.saved.RewrittenAt == 0 {
		p.saved.RewrittenAt = clock
	}
	if p.rewrite == nil && p.rewriteDue(clock) {
		p.rewrite = &rewrite{floor: p.next}
	}
	c := &Checkpoint{partition: p, changes: p.writing, from: p.next, clock: clock, age: age, saved: p.saved, trimmed: p.trimmed}
	c.saved.Position = position
	if p.rewrite != nil {
		c.rewrite = new(*p.rewrite)
	}
	return c
}

// Write appends the checkpoint to the changelog, and then brings Pebble up to it. After an error it
// may or may not count.
func (c *Checkpoint) Write(ctx context.Context) (err error) {
	p := c.partition
	log := p.Log.NewWriter(ctx, c.from, p.Limits.PartBytes)
	for key, value := range c.changes.all() {
		log.Put(key, value)
	}
	c.saved.LogBytes += int64(c.changes.bytes + len(c.saved.Position))
	var aged changes
	if c.rewrite != nil {
		if aged, err = c.advanceRewrite(log); err != nil {
			return err
		}
	}
	if c.saved.last, err = log.Close(c.saved.Summary); err != nil {
		return err
	}
	if err := p.save(c.saved, &c.changes, &aged); err != nil {
		return err
	}
	c.trim(ctx)
	return nil
}

// trim deletes the records that no restore needs any more. After a failure, the next rewrite's trim
// covers this one's.
func (c *Checkpoint) trim(ctx context.Context) {
	if c.saved.Floor <= c.trimmed {
		return
	}
	p := c.partition
	c.trimmed = c.saved.Floor
	if err := p.Log.Trim(ctx, c.saved.Floor); err != nil && ctx.Err() == nil {
		p.store.options.Log.Warn("cannot trim the changelog, so restores will take longer", "changelog", p.Log, "error", err)
	}
}

// Checkpointed reports whether the partition has ever had a checkpoint.
func (p *Partition) Checkpointed() bool { return p.saved.Position != nil }

// Finish follows a Write that succeeded, and frees the checkpoint's memory.
func (p *Partition) Finish(c *Checkpoint) {
	p.closeReader() // it does not see what was saved
	p.writing = changes{}
	p.saved = c.saved
	p.next = c.saved.last.Next
	p.rewrite = c.rewrite
	p.trimmed = c.trimmed
}
