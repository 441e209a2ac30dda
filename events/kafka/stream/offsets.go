package stream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/offsetfetch"
	"golang.org/x/sync/errgroup"
)

// What ListOffsets takes in place of a timestamp.
const (
	latestOffset   = -1
	earliestOffset = -2
)

func (c *Cluster) listOffset(ctx context.Context, topic string, partition int, timestamp int64) (offset int64, err error) {
	e := c.newExchange(protocol.ListOffsets, 2, topic, partition)
	r := append(appendInt32(e.request, -1), readCommitted)
	e.request = appendInt64(e.appendTarget(r), timestamp)
	err = c.ask(ctx, e, func(d *decoder) int16 {
		d.int32() // throttle time
		d.skipTarget()
		code := d.int16()
		d.int64() // timestamp
		offset = d.int64()
		return code
	})
	if err != nil {
		return 0, fmt.Errorf("list offsets of %s[%d]: %w", topic, partition, err)
	}
	return offset, nil
}

// Bounds makes one attempt to get a partition's first offset and its last stable offset: the one
// after the last record, unless a transaction is open.
func (c *Cluster) Bounds(ctx context.Context, topic string, partition int) (start, end int64, err error) {
	if start, err = c.listOffset(ctx, topic, partition, earliestOffset); err != nil {
		return 0, 0, err
	}
	end, err = c.listOffset(ctx, topic, partition, latestOffset)
	return start, end, err
}

// bounds is Bounds with retries.
func (c *Cluster) bounds(ctx context.Context, topic string, partition int) (start, end int64, err error) {
	err = c.Insist(ctx, "list offsets", func() (err error) {
		start, end, err = c.Bounds(ctx, topic, partition)
		return err
	})
	return start, end, err
}

// OffsetAt returns the offset of the first record at or after t, or the end if there is none.
func (c *Cluster) OffsetAt(ctx context.Context, topic string, partition int, t time.Time) (int64, error) {
	// The end comes first, so that a record that arrives between the two questions is not passed over.
	end, err := c.listOffset(ctx, topic, partition, latestOffset)
	if err != nil {
		return 0, err
	}
	offset, err := c.listOffset(ctx, topic, partition, max(t.UnixMilli(), 0))
	if offset < 0 {
		return end, err
	}
	return offset, err
}

// Trim makes one attempt to delete the records below offset before.
func (c *Cluster) Trim(ctx context.Context, topic string, partition int, before int64) error {
	e := c.newExchange(protocol.DeleteRecords, 1, topic, partition)
	// Kafka reads -1 as "everything".
	e.request = appendInt32(appendInt64(e.appendTarget(e.request), max(before, 0)), int32(brokerTimeout.Milliseconds()))
	err := c.ask(ctx, e, func(d *decoder) int16 {
		d.int32() // throttle time
		d.skipTarget()
		d.int64() // the new start
		return d.int16()
	})
	if err != nil {
		return fmt.Errorf("trim %s[%d] below %d: %w", topic, partition, before, err)
	}
	return nil
}

// Ends returns the last stable offset of each partition of a topic.
func (c *Cluster) Ends(ctx context.Context, topic string) (ends []int64, err error) {
	var partitions int
	err = c.Insist(ctx, "count partitions", func() (err error) {
		partitions, err = c.Partitions(ctx, topic)
		if errors.Is(err, ErrNoTopic) {
			return backoff.Permanent(err)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	ends = make([]int64, partitions)
	var asking errgroup.Group
	asking.SetLimit(4) // each takes a connection
	for p := range ends {
		asking.Go(func() (err error) {
			ends[p], err = c.End(ctx, topic, p)
			return err
		})
	}
	return ends, asking.Wait()
}

// End returns a partition's last stable offset.
func (c *Cluster) End(ctx context.Context, topic string, partition int) (end int64, err error) {
	err = c.Insist(ctx, "list offsets", func() (err error) {
		end, err = c.listOffset(ctx, topic, partition, latestOffset)
		return err
	})
	return end, err
}

// A Commit is what a group has stored for a partition.
type Commit struct {
	Next int64
	// Note is the member's own. Kafka's tools write none when they move an offset.
	Note string
}

// Committed returns a group's commits by partition. Partitions without one are left out.
func (c *Cluster) Committed(ctx context.Context, group, topic string) (commits map[int]Commit, err error) {
	err = c.Insist(ctx, "read offsets of group "+group, func() error {
		n, err := c.Partitions(ctx, topic)
		if err != nil {
			return err
		}
		commits, err = c.committed(ctx, group, topic, n)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("offsets of group %s: %w", group, err)
	}
	return commits, nil
}

func (c *Cluster) committed(ctx context.Context, group, topic string, partitions int) (map[int]Commit, error) {
	wanted := offsetfetch.RequestTopic{Name: topic}
	for p := range partitions {
		wanted.PartitionIndexes = append(wanted.PartitionIndexes, int32(p))
	}
	message, err := c.roundTrip(ctx, &offsetfetch.Request{GroupID: group, Topics: []offsetfetch.RequestTopic{wanted}})
	if err != nil {
		return nil, err
	}
	response := message.(*offsetfetch.Response)
	commits := map[int]Commit{}
	if kafka.Error(response.ErrorCode) == kafka.GroupIdNotFound {
		return commits, nil
	}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if err := c.check(p.ErrorCode); err != nil {
				return nil, err
			}
			if p.CommittedOffset >= 0 {
				commits[int(p.PartitionIndex)] = Commit{Next: p.CommittedOffset, Note: p.Metadata}
			}
		}
	}
	return commits, c.check(response.ErrorCode)
}
