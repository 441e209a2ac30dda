package intake

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
)

// sourceHeader is on a forwarded record: a format version, and the original's partition, offset and time.
const (
	sourceHeader  = "doomstop-source"
	sourceFormat  = "1:%d:%d:%d"
	maxPartitions = 10_000
)

// Route is what to do with a record of the events topic.
type Route uint8

const (
	Fold    Route = iota
	Forward       // to the partition of Router.Home
	Drop          // it was forwarded here before
)

// Router reads the records of one partition of the events topic.
type Router struct {
	Partition, Homes int
	// Event is the latest record's. It aliases that record.
	Event   events.Event
	Decoder events.Decoder
}

// Read decodes a record into Event. An error makes the record a dead letter.
func (r *Router) Read(cursor *Cursor, record *stream.Record) (Route, error) {
	if err := r.Decoder.Decode(record.Value, &r.Event); err != nil {
		return Drop, err
	}
	if r.Home() != r.Partition {
		return Forward, nil
	}
	produced := record.Time
	if source := record.Header(sourceHeader); source != nil {
		var partition int
		var offset, at int64
		if _, err := fmt.Sscanf(string(source), sourceFormat, &partition, &offset, &at); err != nil || partition < 0 || partition >= maxPartitions {
			return Drop, errors.New("the " + sourceHeader + " header is unreadable; only a processor may set it")
		}
		for len(cursor.Forwarded) <= partition {
			cursor.Forwarded = append(cursor.Forwarded, 0)
		}
		if offset < cursor.Forwarded[partition] {
			return Drop, nil
		}
		cursor.Forwarded[partition] = offset + 1
		produced = at
	}
	if r.Event.Time.IsZero() {
		r.Event.Time = time.UnixMilli(produced).UTC()
	}
	return Fold, nil
}

// WasForwarded reports whether a record is a copy that another partition has sent.
func WasForwarded(record *stream.Record) bool { return record.Header(sourceHeader) != nil }

// Home returns the partition that folds the event's session.
func (r *Router) Home() int { return stream.Home(r.Event.SessionID, r.Homes) }

// Forwarded returns the copy of a record that goes to its home.
func (r *Router) Forwarded(record *stream.Record) stream.Record {
	return stream.Record{
		Key: []byte(r.Event.SessionID), Value: bytes.Clone(events.RedactRecord(record.Value)),
		Headers: []stream.Header{{Key: sourceHeader, Value: fmt.Appendf(nil, sourceFormat, r.Partition, record.Offset, record.Time)}},
	}
}
