package changelog

import (
	"bytes"
	"context"
	"fmt"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/state/codec"
)

// Read passes on each checkpoint that counts in [from, to): its changes, and then its summary. An
// empty value deletes its key.
func (l Log) Read(ctx context.Context, from, to int64, change func(key, value []byte), done func(Summary, Mark) error) error {
	open := false
	var pending []byte // the changes of a checkpoint that is open
	return l.eachPart(ctx, from, to, func(p *part, record *stream.Record) error {
		misplaced := p.expected != record.Offset
		if misplaced || !p.first && !open {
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

// eachPart passes on every part in [from, to), whether it counts or not.
func (l Log) eachPart(ctx context.Context, from, to int64, fn func(*part, *stream.Record) error) error {
	trimmed := fmt.Errorf("%s was trimmed while it was being read", l)
	next := from
	err := l.Kafka.Read(ctx, l.Topic, l.Partition, from, to, func(record *stream.Record) error {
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

// Has reports whether the log has the record of a mark, whose offset must be in it.
func (l Log) Has(ctx context.Context, mark Mark) (same bool, err error) {
	err = l.Kafka.Read(ctx, l.Topic, l.Partition, mark.Next-1, mark.Next, func(record *stream.Record) error {
		same = markOf(record.Offset, record.Value) == mark
		return nil
	})
	return same, err
}

// Load reads every value into memory, as of the latest checkpoint. It also returns that checkpoint's
// position, or nil if there is none.
func (l Log) Load(ctx context.Context) (values map[string][]byte, position []byte, err error) {
	start, end, err := l.Bounds(ctx)
	if err != nil {
		return nil, nil, err
	}
	values = map[string][]byte{}
	change := func(key, value []byte) {
		if len(value) > 0 {
			values[string(key)] = bytes.Clone(value)
		} else {
			delete(values, string(key))
		}
	}
	err = l.Read(ctx, start, end, change, func(s Summary, _ Mark) error {
		position = s.Position
		return nil
	})
	return values, position, err
}
