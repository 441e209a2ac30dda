package stream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go/protocol"
)

const (
	// fetchBytes is a soft limit: a broker returns the first batch whole, however large.
	fetchBytes    = 512 << 10
	readCommitted = 1
	followWait    = 500 * time.Millisecond
)

// Fetch makes one attempt to read committed records from offset on, waiting up to wait for the
// first. It returns about 512 KiB at most, and may return none and still advance b.Next.
func (c *Cluster) Fetch(ctx context.Context, topic string, partition int, offset int64, wait time.Duration, b *Batch) error {
	c.release(b)
	b.Next = offset
	if err := c.fetch(ctx, topic, partition, wait, b); err != nil {
		c.release(b)
		b.Next = offset
		return fmt.Errorf("fetch %s[%d] at %d: %w", topic, partition, offset, err)
	}
	if len(b.Records) == 0 {
		c.release(b)
	}
	return nil
}

func (c *Cluster) release(b *Batch) {
	if b.buffers != nil {
		b.buffers.records = b.Records
		c.buffers.Put(b.buffers)
	}
	b.buffers, b.Records = nil, nil
}

func (c *Cluster) fetch(ctx context.Context, topic string, partition int, wait time.Duration, b *Batch) error {
	e := c.newExchange(protocol.Fetch, 10, topic, partition) // the first version that may carry zstd
	r := appendInt32(e.request, -1)                          // not a replica
	r = appendInt32(r, int32(wait.Milliseconds()))
	r = append(appendInt32(appendInt32(r, 1), fetchBytes), readCommitted)
	r = appendInt32(appendInt32(r, 0), -1)                 // no fetch session
	r = appendInt32(e.appendTarget(r), -1)                 // any leader epoch
	r = appendInt64(appendInt64(r, b.Next), -1)            // log start is for replicas
	e.request = appendInt32(appendInt32(r, fetchBytes), 0) // nothing forgotten
	if err := c.call(ctx, wait, e); err != nil {
		return err
	}
	buf := e.response
	buf.plain, buf.headers, buf.aborted = buf.plain[:0], buf.headers[:0], buf.aborted[:0]
	b.buffers, b.Records = buf, buf.records[:0]

	d := decoder{rest: buf.wire}
	d.int32() // throttle time
	if err := c.check(d.int16()); err != nil {
		return err
	}
	d.int32() // session
	if len(d.rest) == 4 && d.int32() == 0 {
		// A broker answers with no topics while the client is over its quota.
		b.End = max(b.End, b.Next+1)
		return nil
	}
	d.skipTarget()
	if err := c.check(d.int16()); err != nil {
		return err
	}
	d.int64() // high watermark
	end := d.int64()
	d.int64() // log start
	for n := d.int32(); n > 0 && !d.failed; n-- {
		buf.aborted = append(buf.aborted, abortedTransaction{producer: d.int64(), first: d.int64()})
	}
	data := d.take(int64(max(d.int32(), 0)))
	if d.failed {
		return errMalformed
	}
	b.End = end
	return b.decode(data)
}

// Read calls fn for each committed record in [from, to). A from below the start of the log begins
// at the start; records that vanish while it reads are an error that wraps ErrOutOfRange.
// The record is valid only during the call.
func (c *Cluster) Read(ctx context.Context, topic string, partition int, from, to int64, fn func(*Record) error) error {
	var b Batch
	defer c.release(&b)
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

// Follow calls fn after every fetch from offset from on, empty ones too, until fn fails or ctx
// ends. It outlasts every Kafka error. Where the offset has left the log it says so in the log
// and goes on from the start.
func (c *Cluster) Follow(ctx context.Context, topic string, partition int, from int64, fn func(*Batch) error) error {
	var b Batch
	defer c.release(&b)
	next := max(from, 0)
	wait := time.Duration(0) // the caller learns at once whether it has caught up
	attempt := func() error {
		err := c.Fetch(ctx, topic, partition, next, wait, &b)
		if !errors.Is(err, ErrOutOfRange) {
			return err
		}
		start, end, err := c.Bounds(ctx, topic, partition)
		switch {
		case err != nil:
			return err
		case next > end:
			c.log.Warn("the topic was recreated or truncated; reading it from its start", "topic", topic, "partition", partition, "offset", next, "end", end)
			next = start
		case next < start:
			if next > 0 {
				c.log.Warn("records were lost to retention before they were read", "topic", topic, "partition", partition, "from", next, "to", start)
			}
			next = start
		}
		return c.Fetch(ctx, topic, partition, next, 0, &b)
	}
	for what := "follow " + topic; ; next, wait = b.Next, followWait {
		if err := retry(ctx, c.log, what, 0, func(error) bool { return false }, attempt); err != nil {
			return err
		}
		if err := fn(&b); err != nil {
			return err
		}
	}
}

// ReadToEnd is Read up to the end that the partition has now.
func (c *Cluster) ReadToEnd(ctx context.Context, topic string, partition int, from int64, fn func(*Record) error) error {
	start, end, err := c.bounds(ctx, topic, partition)
	if err != nil {
		return err
	}
	return c.Read(ctx, topic, partition, max(from, start), end, fn)
}
