package stream

import (
	"context"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/offsetfetch"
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

// Committed returns a group's offsets by partition. Partitions without one are left out.
func (c *Cluster) Committed(ctx context.Context, group, topic string) (offsets map[int]int64, err error) {
	err = c.Insist(ctx, "read offsets of group "+group, func() error {
		n, err := c.Partitions(ctx, topic)
		if err != nil {
			return err
		}
		offsets, err = c.committed(ctx, group, topic, n)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("offsets of group %s: %w", group, err)
	}
	return offsets, nil
}

func (c *Cluster) committed(ctx context.Context, group, topic string, partitions int) (map[int]int64, error) {
	wanted := offsetfetch.RequestTopic{Name: topic}
	for p := range partitions {
		wanted.PartitionIndexes = append(wanted.PartitionIndexes, int32(p))
	}
	message, err := c.roundTrip(ctx, &offsetfetch.Request{GroupID: group, Topics: []offsetfetch.RequestTopic{wanted}})
	if err != nil {
		return nil, err
	}
	response, offsets := message.(*offsetfetch.Response), map[int]int64{}
	if kafka.Error(response.ErrorCode) == kafka.GroupIdNotFound {
		return offsets, nil
	}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if err := c.check(p.ErrorCode); err != nil {
				return nil, err
			}
			if p.CommittedOffset >= 0 {
				offsets[int(p.PartitionIndex)] = p.CommittedOffset
			}
		}
	}
	return offsets, c.check(response.ErrorCode)
}

// Settle returns once both folds have published all the outputs of what Events holds now. A
// partition that has had no event since is checkpointed too.
func (c *Cluster) Settle(ctx context.Context) error {
	t := c.Topics
	// Events is awaited twice, since folding a misplaced record appends it to its home partition.
	for _, stage := range [][2]string{{t.SessionGroup, t.Events}, {t.SessionGroup, t.Events}, {t.FleetGroup, t.Totals}} {
		if err := c.awaitGroup(ctx, stage[0], stage[1]); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) awaitGroup(ctx context.Context, group, topic string) error {
	var partitions int
	err := Retry(ctx, c.log, "count partitions", func() (err error) {
		partitions, err = c.Partitions(ctx, topic)
		return err
	})
	if err != nil {
		return err
	}
	ends := make([]int64, partitions)
	for p := range ends {
		start, end, err := c.bounds(ctx, topic, p)
		if err != nil {
			return err
		}
		if end > start {
			ends[p] = end
		}
	}
	var behind error
	err = backoff.Retry(func() error {
		offsets, err := c.committed(ctx, group, topic, partitions)
		if Permanent(err) {
			return backoff.Permanent(err)
		} else if err != nil {
			return err
		}
		for p, end := range ends {
			if offsets[p] < end {
				behind = fmt.Errorf("%s[%d] is folded up to offset %d of %d; is a processor running?", topic, p, offsets[p], end)
				return behind
			}
		}
		return nil
	}, backoff.WithContext(backoff.NewConstantBackOff(50*time.Millisecond), ctx))
	if err != nil && behind != nil {
		return fmt.Errorf("%w (%w)", behind, err)
	}
	return err
}
