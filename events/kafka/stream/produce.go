package stream

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
)

// publishBytes keeps Publish's batches under even a broker's default limit.
const publishBytes = 900_000

// undated is Kafka's time for a record that has none. Retention then goes by when the broker wrote it.
const undated = -1

// Append makes one attempt to write records as one batch, all or nothing, to every in-sync
// replica, and returns the offset of the first. After an error the batch may still land.
func (c *Cluster) Append(ctx context.Context, topic string, partition int, records []Record) (int64, error) {
	offset, err := c.produce(ctx, topic, partition, records)
	if !errors.Is(err, kafka.InvalidTimestamp) {
		return offset, err
	}
	// This machine's clock or the broker's is wrong. That must not hold up a command, and nothing
	// depends on the times in a topic that takes them from its writers.
	records = slices.Clone(records)
	for i := range records {
		records[i].Time = undated
	}
	return c.produce(ctx, topic, partition, records)
}

func (c *Cluster) produce(ctx context.Context, topic string, partition int, records []Record) (int64, error) {
	if len(records) == 0 {
		return 0, errors.New("append: no records")
	}
	out := c.buffers.Get().(*buffers)
	e := c.newExchange(protocol.Produce, 7, topic, partition)
	r := append(out.wire[:0], e.request...)
	r = appendInt16(appendInt16(r, -1), -1) // no transaction, acks=all
	r = appendInt32(r, int32(brokerTimeout.Milliseconds()))
	r = appendInt32(e.appendTarget(r), 0)
	start := len(r)
	r = appendBatch(r, records, time.Now().UnixMilli())
	binary.BigEndian.PutUint32(r[start-4:], uint32(len(r)-start))
	e.request, out.wire = r, r

	var offset int64
	err := c.ask(ctx, e, func(d *decoder) int16 {
		d.skipTarget()
		code := d.int16()
		offset = d.int64()
		return code
	})
	if err != nil {
		return 0, fmt.Errorf("append to %s[%d]: %w", topic, partition, err)
	}
	c.buffers.Put(out)
	return offset, nil
}

// Publish writes records at least once, with their first occurrences in order. It retries until
// ctx ends or the error is Permanent.
func (c *Cluster) Publish(ctx context.Context, topic string, partition int, records []Record) error {
	for len(records) > 0 {
		n, size := 1, records[0].size()
		for ; n < len(records); n++ {
			size += records[n].size()
			if size > publishBytes {
				break
			}
		}
		err := Retry(ctx, c.log, "publish", func() error {
			_, err := c.Append(ctx, topic, partition, records[:n])
			return err
		})
		if err != nil {
			return err
		}
		records = records[n:]
	}
	return nil
}

// Home returns the partition that Java's default partitioner (murmur2) gives key.
func Home[T string | []byte](key T, partitions int) int {
	const seed, m = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		k := (uint32(key[0]) | uint32(key[1])<<8 | uint32(key[2])<<16 | uint32(key[3])<<24) * m
		h = h*m ^ (k^k>>24)*m
	}
	if len(key) > 0 {
		for i := range len(key) {
			h ^= uint32(key[i]) << (8 * i)
		}
		h *= m
	}
	h = (h ^ h>>13) * m
	return int((h^h>>15)&0x7fffffff) % partitions
}
