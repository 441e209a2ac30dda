package emitter

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
)

// A Destination is where events go. Each function makes one attempt.
type Destination struct {
	// Partitions returns the count, above 0, that session ids hash over. Replace it to
	// hash over another count than the topic's.
	Partitions func(ctx context.Context) (int, error)
	// Append writes records in order and returns the first one's offset.
	Append func(ctx context.Context, partition int, records []stream.Record) (int64, error)
}

// Kafka is a cluster's events topic.
func Kafka(cluster *stream.Cluster) Destination {
	return Destination{
		Partitions: func(ctx context.Context) (int, error) {
			return cluster.Partitions(ctx, cluster.Topics.Events)
		},
		Append: func(ctx context.Context, partition int, records []stream.Record) (int64, error) {
			return cluster.Append(ctx, cluster.Topics.Events, partition, records)
		},
	}
}

// Write sends records to one partition with no buffer, retrying each batch for as long as
// patience. It returns how many of them, from the first, were acknowledged.
func (d Destination) Write(ctx context.Context, log hclog.Logger, patience time.Duration, partition int, records []stream.Record) (written int, err error) {
	for written < len(records) {
		var batch batch
		for _, record := range records[written:] {
			if !batch.add(record) {
				break
			}
		}
		ctx, cancel := context.WithTimeout(ctx, patience)
		err := stream.Retry(ctx, log, "write events", func() error {
			_, err := d.Append(ctx, partition, batch.records)
			return err
		})
		cancel()
		if err != nil {
			return written, err
		}
		written += len(batch.records)
	}
	return written, nil
}

// Record encodes an event for the events topic, with its credentials redacted. The event stays as it is.
func Record(event *events.Event) (stream.Record, error) {
	redacted := *event
	redacted.Redact()
	value, err := redacted.EncodeWithinLimit()
	if err != nil {
		return stream.Record{}, fmt.Errorf("cannot encode the %s event: %w", event.Type, err)
	}
	if len(value) > events.MaxEventBytes {
		return stream.Record{}, fmt.Errorf("the event is %d bytes and the limit is 1 MiB", len(value))
	}
	return stream.Record{Key: []byte(event.SessionID), Value: value}, nil
}

// A batch may land twice, and the processor remembers only a session's last 64 ids. So a
// batch holds half that many of one session, which leaves room for its other writers.
const (
	batchPerSession = 32
	batchBytes      = 512 << 10
)

type batch struct {
	records  []stream.Record
	sessions map[string]int
	bytes    int
}

// add reports whether the record fitted. The first always does.
func (b *batch) add(record stream.Record) bool {
	if b.sessions == nil {
		b.sessions = map[string]int{}
	} else if b.bytes+len(record.Value) > batchBytes || b.sessions[string(record.Key)] == batchPerSession {
		return false
	}
	b.sessions[string(record.Key)]++
	b.bytes += len(record.Value)
	b.records = append(b.records, record)
	return true
}
