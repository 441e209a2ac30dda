package changelog

import (
	"context"
	"errors"
	"fmt"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/state/codec"
)

// ErrSuperseded means that another owner of the partition wrote to its changelog first.
var ErrSuperseded = errors.New("another owner has written to the changelog")

// A Writer appends one checkpoint, in parts. After an error it does nothing.
type Writer struct {
	ctx       context.Context
	log       Log
	partBytes int
	part      part // the next
	changes   []byte
	record    []byte // the latest
	err       error
}

// NewWriter begins a checkpoint that counts only if it lands at an offset.
func (l Log) NewWriter(ctx context.Context, at int64, partBytes int) *Writer {
	return &Writer{ctx: ctx, log: l, partBytes: partBytes, part: part{expected: at, first: true}}
}

// Put adds a key's new value, of any size. An empty one deletes the key.
func (w *Writer) Put(key, value []byte) {
	c := codec.Writer(w.changes)
	c.Bytes(&key)
	c.Bytes(&value)
	w.changes = c.Written()
	unsent := w.changes
	for len(unsent) > w.partBytes {
		w.send(unsent[:w.partBytes])
		unsent = unsent[w.partBytes:]
	}
	if len(unsent) < len(w.changes) {
		w.changes = append(w.changes[:0], unsent...)
	}
}

// Close appends the last part. After an error the checkpoint may or may not count.
func (w *Writer) Close(summary Summary) (Mark, error) {
	w.part.summary = &summary
	offset := w.part.expected
	w.send(w.changes)
	return markOf(offset, w.record), w.err
}

// send appends one part. The next is sent only once this one is known to count.
func (w *Writer) send(changes []byte) {
	if w.err != nil {
		return
	}
	w.part.changes = changes
	w.record = w.part.walk(codec.Writer(w.record[:0])).Written()
	var landed int64
	landed, w.err = w.log.Kafka.Append(w.ctx, w.log.Topic, w.log.Partition, []stream.Record{{Value: w.record}})
	if w.err == nil && landed != w.part.expected {
		w.err = fmt.Errorf("%s: %w", w.log, ErrSuperseded)
	}
	w.part = part{expected: landed + 1}
}
