// Package changelog owns the topics from which any processor can rebuild a partition's state. A
// changelog is a series of checkpoints, and takes those of only one owner at a time.
package changelog

import (
	"context"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/state/codec"
)

const formatVersion = 1

// Kafka is the part of a cluster that a changelog needs.
type Kafka interface {
	Bounds(ctx context.Context, topic string, partition int) (start, end int64, err error)
	Read(ctx context.Context, topic string, partition int, from, to int64, fn func(*stream.Record) error) error
	Append(ctx context.Context, topic string, partition int, records []stream.Record) (int64, error)
	Trim(ctx context.Context, topic string, partition int, before int64) error
}

// Log is one partition of a changelog topic.
type Log struct {
	Kafka     Kafka
	Topic     string
	Partition int
}

func (l Log) String() string { return fmt.Sprintf("%s[%d]", l.Topic, l.Partition) }

// Bounds returns the log's first offset, and the one after its last.
func (l Log) Bounds(ctx context.Context) (start, end int64, err error) {
	return l.Kafka.Bounds(ctx, l.Topic, l.Partition)
}

// Trim deletes the records below an offset.
func (l Log) Trim(ctx context.Context, before int64) error {
	return l.Kafka.Trim(ctx, l.Topic, l.Partition, before)
}

// A part is one record of the changelog. A checkpoint is one part or, if it is too large for a
// record, several at consecutive offsets; it counts only once its last part has landed.
type part struct {
	// expected is the offset at which the part counts. Its writer had read everything below that
	// offset, so no part that counts was written from stale state.
	expected int64
	first    bool
	changes  []byte   // which may begin and end inside a value
	summary  *Summary // only in the last part
}

func (p *part) walk(c *codec.Codec) *codec.Codec {
	c.Version("the changelog", formatVersion)
	c.Ints(&p.expected)
	c.Bools(&p.first)
	if codec.Optional(c, &p.summary) {
		p.summary.Walk(c)
	}
	c.Bytes(&p.changes)
	return c
}

// Summary is what a checkpoint says besides its changes.
type Summary struct {
	// Floor is an offset from which the log holds every key, so that it may be trimmed there.
	Floor int64
	// LogBytes is the size of the log from the floor on, and LiveBytes that of the state when the
	// floor was set.
	LogBytes, LiveBytes int64
	RewrittenAt         int64  // the fold's clock when the floor was set
	Position            []byte // how far the input has been folded
}

// Walk codes the summary.
func (s *Summary) Walk(c *codec.Codec) {
	c.Ints(&s.Floor, &s.LogBytes, &s.LiveBytes, &s.RewrittenAt)
	codec.Copy(c, &s.Position)
}

// A Mark identifies a checkpoint's last record, so that a store can tell whether it was built from this log.
type Mark struct {
	Next int64 // the offset after the record
	Hash uint64
}

func markOf(offset int64, value []byte) Mark {
	return Mark{Next: offset + 1, Hash: xxhash.Sum64(value)}
}
