package state

import (
	"bytes"
	"context"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/state/codec"
)

const changelogVersion = 1

// Log is the part of Kafka that a changelog needs.
type Log interface {
	Bounds(ctx context.Context, topic string, partition int) (start, end int64, err error)
	Read(ctx context.Context, topic string, partition int, from, to int64, fn func(*stream.Record) error) error
	Append(ctx context.Context, topic string, partition int, records []stream.Record) (int64, error)
	Trim(ctx context.Context, topic string, partition int, before int64) error
}

// Changelog is one partition of a changelog topic.
type Changelog struct {
	Log       Log
	Topic     string
	Partition int
}

func (l Changelog) String() string { return fmt.Sprintf("%s[%d]", l.Topic, l.Partition) }

// A part is one record of the changelog. A checkpoint is one part or, if it is too large for a
// record, several at consecutive offsets; it counts only once its last part has landed.
type part struct {
	// expected is the offset at which the part counts. Its writer had read everything below that
	// offset, so no part that counts was written from stale state.
	expected int64
	first    bool
	// cut means that its changes end inside a value, which the next part goes on with.
	cut     bool
	changes []byte
	summary *summary // only in the last part
}

// summary is what a checkpoint says besides its changes.
type summary struct {
	// floor is an offset from which the log holds every key, so that it may be trimmed there.
	floor int64
	// logBytes is the size of the log from the floor on, and liveBytes that of the state when the
	// floor was set.
	logBytes, liveBytes int64
	rewrittenAt         int64 // the fold's clock when the floor was set
	position            []byte
}

func (p *part) walk(c *codec.Codec) *codec.Codec {
	c.Version("the changelog", changelogVersion)
	c.Ints(&p.expected)
	c.Bools(&p.first, &p.cut)
	if codec.Optional(c, &p.summary) {
		p.summary.walk(c)
	}
	c.Bytes(&p.changes)
	return c
}

func (s *summary) walk(c *codec.Codec) {
	c.Ints(&s.floor, &s.logBytes, &s.liveBytes, &s.rewrittenAt)
	codec.Copy(c, &s.position)
}

// appendChange adds a key's new value to a part's changes. An empty value deletes the key.
func appendChange(changes, key, value []byte) []byte {
	c := codec.Writer(changes)
	c.Bytes(&key)
	c.Bytes(&value)
	return c.Written()
}

func eachChange(changes []byte, fn func(key, value []byte)) error {
	for len(changes) > 0 {
		var key, value []byte
		var err error
		c := codec.Reader(changes)
		c.Bytes(&key)
		c.Bytes(&value)
		if changes, err = c.Rest(); err != nil {
			return err
		}
		fn(key, value)
	}
	return nil
}

// mark identifies a record, so that a store can tell whether it was built from this log.
type mark struct {
	next int64 // the offset after the record
	hash uint64
}

func markOf(offset int64, value []byte) mark { return mark{offset + 1, xxhash.Sum64(value)} }

// ReadCheckpoints passes on the changes of each checkpoint that counts in [from, to), without a
// store. It returns the position of the last, or nil if there is none.
func (l Changelog) ReadCheckpoints(ctx context.Context, from, to int64, change func(key, value []byte)) (position []byte, err error) {
	err = l.read(ctx, from, to, change, func(s summary, _ mark) error {
		position = s.position
		return nil
	})
	return position, err
}

// ReadParts is ReadCheckpoints for parts that are known to count. It may begin and end inside a
// checkpoint, but must not begin inside a value. It reads past to for the rest of one.
func (l Changelog) ReadParts(ctx context.Context, from, to int64, change func(key, value []byte)) (position []byte, err error) {
	var pending []byte
	visit := func(p *part, _ *stream.Record) error {
		if p.summary != nil {
			position = p.summary.position
		}
		pending = append(pending, p.changes...)
		if p.cut {
			return nil
		}
		whole := pending
		pending = pending[:0]
		return eachChange(whole, change)
	}
	err = l.eachPart(ctx, from, to, visit)
	for next := to; err == nil && len(pending) > 0; next++ {
		err = l.eachPart(ctx, next, next+1, visit)
	}
	return position, err
}

// eachPart passes on every part in [from, to), whether it counts or not.
func (l Changelog) eachPart(ctx context.Context, from, to int64, fn func(*part, *stream.Record) error) error {
	trimmed := fmt.Errorf("%s was trimmed while it was being read", l)
	next := from
	err := l.Log.Read(ctx, l.Topic, l.Partition, from, to, func(record *stream.Record) error {
		if record.Offset != next {
			return trimmed
		}
		next++
		var p part
		err := p.walk(codec.Reader(record.Value)).End()
		if err == nil {
			err = fn(&p, record)
		}
		if err != nil {
			return fmt.Errorf("%s at offset %d: %w", l, record.Offset, err)
		}
		return nil
	})
	if err == nil && next < to {
		return trimmed
	}
	return err
}

// read passes on each checkpoint that counts in [from, to): its changes, and then its summary.
func (l Changelog) read(ctx context.Context, from, to int64, change func(key, value []byte), done func(summary, mark) error) error {
	open := false
	var pending []byte // the changes of a checkpoint that is open
	return l.eachPart(ctx, from, to, func(p *part, record *stream.Record) error {
		if p.expected != record.Offset || !p.first && !open {
			open = false
			return nil
		}
		if p.first {
			pending = pending[:0]
		}
		pending = append(pending, p.changes...)
		open = p.summary == nil
		if open {
			return nil
		}
		if err := eachChange(pending, change); err != nil {
			return err
		}
		return done(*p.summary, markOf(record.Offset, record.Value))
	})
}

// Scan reads the keys that want accepts, as of the latest checkpoint, without a store.
// It also returns that checkpoint's position, or nil if there is none.
func (l Changelog) Scan(ctx context.Context, want func(key, value []byte) bool) (values map[string][]byte, position []byte, err error) {
	start, end, err := l.Log.Bounds(ctx, l.Topic, l.Partition)
	if err != nil {
		return nil, nil, err
	}
	values = map[string][]byte{}
	position, err = l.ReadCheckpoints(ctx, start, end, func(key, value []byte) {
		if len(value) > 0 && want(key, value) {
			values[string(key)] = bytes.Clone(value)
		} else {
			delete(values, string(key))
		}
	})
	return values, position, err
}
