package sinks

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/doomstop/doomstop/events/kafka/stream"
)

const (
	// parcelBytes is the size at which a parcel takes no more records.
	parcelBytes = 256 << 10
	// recordOverhead is about the memory that a record takes besides its key and value.
	recordOverhead = 100
	// refusalPause follows an error that Publish does not retry, such as a missing ACL.
	refusalPause = 5 * time.Second
)

// A lane holds the records for one partition of a topic, and sends them in order, a parcel at a time.
type lane struct {
	topic     string
	partition int
	parcels   []*parcel // oldest first
	delivery  *delivery // of the oldest, or nil
	since     time.Time // when the oldest was first tried
	retryAt   time.Time
}

// A parcel is some records of one lane.
type parcel struct {
	number  Mark
	records []stream.Record // nil while they are only in the store
	bytes   int             // in memory
	stored  bool
}

// A delivery is an attempt to publish a parcel.
type delivery struct {
	ended  Job
	cancel context.CancelFunc
	done   atomic.Bool
	err    error // valid once it has ended
}

func (o *Outbox) lane(topic string, partition int) *lane {
	for _, l := range o.lanes {
		if l.partition == partition && l.topic == topic {
			return l
		}
	}
	l := &lane{topic: topic, partition: partition}
	o.lanes = append(o.lanes, l)
	return l
}

// advance takes the result of a lane's delivery, if it comes within patience, and begins the next.
// It reports whether a parcel has arrived.
func (o *Outbox) advance(ctx context.Context, l *lane, patience time.Duration) (arrived bool, err error) {
	if d := l.delivery; d != nil {
		if d.done.Load() {
			patience = Forever // it has only to return
		}
		if !d.ended(patience) {
			return false, nil
		}
		d.cancel()
		l.delivery = nil
		arrived = d.err == nil
		if arrived {
			o.remove(l)
		} else if ctx.Err() == nil {
			l.retryAt = o.Now().Add(refusalPause)
			o.Log.Error("cannot publish; the records are kept, and commands go on", "topic", l.topic, "error", d.err)
		}
	}
	if len(l.parcels) == 0 || o.Now().Before(l.retryAt) {
		return arrived, nil
	}
	return arrived, o.deliver(ctx, l)
}

func (o *Outbox) deliver(ctx context.Context, l *lane) error {
	p := l.parcels[0]
	if p.records == nil {
		if err := o.load(l, p); err != nil {
			return err
		}
	}
	o.closed = max(o.closed, p.number+1)
	if l.since.IsZero() {
		l.since = o.Now()
	}
	d := new(delivery)
	ctx, d.cancel = context.WithCancel(ctx)
	l.delivery = d
	records := p.records
	d.ended = o.Start(func() {
		d.err = o.Kafka.Publish(ctx, l.topic, l.partition, records)
		d.done.Store(true)
		o.Wake()
	})
	return nil
}

// remove drops the oldest parcel, which has arrived.
func (o *Outbox) remove(l *lane) {
	p := l.parcels[0]
	if p.stored {
		o.Store.Put(l.key(p), nil)
		o.StoreChanged()
	}
	o.bytes -= p.bytes
	l.parcels[0] = nil
	l.parcels = l.parcels[1:]
	l.since = time.Time{}
}
