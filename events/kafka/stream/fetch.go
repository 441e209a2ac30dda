package stream

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// fetchBytes is a soft limit: a broker returns the first batch whole, however large.
	fetchBytes = 512 << 10
	followWait = 500 * time.Millisecond
)

// Fetch makes one attempt to read committed records from offset on, waiting up to wait for the
// first. It returns about 512 KiB at most, or b.Bytes, and may return none and still advance b.Next.
func (c *Cluster) Fetch(ctx context.Context, topic string, partition int, offset int64, wait time.Duration, b *Batch) error {
	b.Release()
	b.Next = offset
	if err := c.fetch(ctx, topic, partition, wait, b); err != nil {
		b.Release()
		b.Next = offset
		return fmt.Errorf("fetch %s[%d] at %d: %w", topic, partition, offset, err)
	}
	if len(b.Records) == 0 {
		b.Release()
	}
	return nil
}

// Release gives up the records, so that their memory can serve another fetch.
func (b *Batch) Release() {
	if b.buffers != nil {
		b.buffers.records = b.Records
		b.pool.Put(b.buffers)
	}
	b.buffers, b.Records = nil, nil
}

func (c *Cluster) fetch(ctx context.Context, topic string, partition int, wait time.Duration, b *Batch) error {
	size := b.Bytes
	if b.compressed {
		size /= 4
	}
	wants := []want{{partition: partition, offset: b.Next}}
	e := c.newFetch(topic, wants, wait, int32(max(fetchBytes, size)))
	if size > fetchBytes {
		e.pool = &c.largeBuffers
	}
	if err := c.call(ctx, wait, e); err != nil {
		return err
	}
	b.pool = e.pool
	b.buffers = e.response
	b.Records = e.response.records[:0]
	b.leader = e.leader
	answers, err := c.readAnswers(e.response.wire, wants)
	if err != nil {
		return err
	}
	err = c.fill(b, &answers[0])
	b.compressed = len(b.buffers.plain) > 0
	return err
}

// Read calls fn for each committed record in [from, to). A from below the start of the log begins
// at the start; records that vanish while it reads are an error that wraps ErrOutOfRange.
// The record is valid only during the call.
func (c *Cluster) Read(ctx context.Context, topic string, partition int, from, to int64, fn func(*Record) error) error {
	var b Batch
	defer b.Release()
	for next, first := max(from, 0), true; next < to; next, first = b.Next, false {
		err := c.Insist(ctx, "read "+topic, func() error { return c.Fetch(ctx, topic, partition, next, followWait, &b) })
		if first && errors.Is(err, ErrOutOfRange) {
			if start, _, boundsErr := c.bounds(ctx, topic, partition); boundsErr == nil && start > next {
				return c.Read(ctx, topic, partition, start, to, fn)
			}
		}
		if err != nil {
			return err
		}
		for i := range b.Records {
			if b.Records[i].Offset >= to {
				return nil
			}
			if err := fn(&b.Records[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// ReadToEnd is Read up to the end that the partition has now.
func (c *Cluster) ReadToEnd(ctx context.Context, topic string, partition int, from int64, fn func(*Record) error) error {
	start, end, err := c.bounds(ctx, topic, partition)
	if err != nil {
		return err
	}
	return c.Read(ctx, topic, partition, max(from, start), end, fn)
}
