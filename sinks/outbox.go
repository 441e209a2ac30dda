// Package sinks owns where outputs go. This package queues the records that the folds
// publish; its sub-packages deliver alerts to people.
package sinks

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
)

// stopsWait is the longest that a budget's command waits for its copy in the stops topic.
const stopsWait = time.Second

// Publisher writes records at least once, with their first occurrences in order.
type Publisher interface {
	Publish(ctx context.Context, topic string, partition int, records []stream.Record) error
}

// A Job runs beside its owner. It reports whether it has ended, after waiting up to patience for that.
type Job func(patience time.Duration) (ended bool)

// Forever is the patience of one who waits until a Job has ended.
const Forever = time.Duration(math.MaxInt64)

// Outbox holds outputs until Kafka has acknowledged them. Only the control topic is waited for. Each
// other partition has a lane of its own, so one that is down holds up neither commands nor other lanes.
//
// It is for one goroutine.
type Outbox struct {
	Topics stream.Topics
	Kafka  Publisher
	Store  Store
	Log    hclog.Logger
	Now    func() time.Time
	Start  func(work func()) Job
	// Wake is called, from any goroutine, when Send has something to do.
	Wake func()
	// StoreChanged is called when records that were saved have been sent, and deleted from the store.
	StoreChanged func()

	control []stream.Record
	lanes   []*lane
	bytes   int
	// Parcels are numbered in the order in which they were begun. Those below closed take no more records.
	next, closed Mark
}

// Add queues a record, whose bytes must not change afterwards.
func (o *Outbox) Add(topic string, partition int, record stream.Record) {
	if topic == o.Topics.Control {
		o.control = append(o.control, record)
		return
	}
	l := o.lane(topic, partition)
	last := len(l.parcels) - 1
	if last < 0 || l.parcels[last].number < o.closed || l.parcels[last].bytes >= parcelBytes {
		l.parcels = append(l.parcels, &parcel{number: o.next})
		o.next++
		last++
	}
	size := recordOverhead + len(record.Key) + len(record.Value)
	p := l.parcels[last]
	p.records = append(p.records, record)
	p.bytes += size
	o.bytes += size
}

// Control queues a command or an alert for the control topic.
func (o *Outbox) Control(c events.Control) error {
	value, err := c.Encode()
	if err != nil {
		return err
	}
	var key string
	if c.Command != nil {
		key = cmp.Or(c.Command.SessionID, c.Command.Tenant)
	} else {
		key = c.Alert.Name
	}
	o.Add(o.Topics.Control, 0, stream.Record{Key: []byte(key), Value: value})
	return nil
}

// Send returns once the control topic has its records, and the others are on their way. They stay
// on it until ctx ends.
func (o *Outbox) Send(ctx context.Context) error {
	if len(o.control) > 0 {
		// A client that starts reads the stops and then follows the control topic, so it would miss a
		// stop that came to them in the other order.
		if err := o.await(ctx, o.lane(o.Topics.Stops, 0), o.Now(), stopsWait); err != nil {
			return err
		}
		if err := o.Kafka.Publish(ctx, o.Topics.Control, 0, o.control); err != nil {
			return err
		}
		o.control = nil
	}
	for _, l := range o.lanes {
		if _, err := o.advance(ctx, l, 0); err != nil {
			return err
		}
	}
	return nil
}

// Await follows Send, and waits up to patience for every lane to empty. A lane that has been stuck
// for that long already is not waited for.
func (o *Outbox) Await(ctx context.Context, patience time.Duration) error {
	began := o.Now()
	for _, l := range o.lanes {
		if err := o.await(ctx, l, began, patience); err != nil {
			return err
		}
	}
	return nil
}

func (o *Outbox) await(ctx context.Context, l *lane, began time.Time, patience time.Duration) error {
	_, err := o.advance(ctx, l, 0)
	for arrived := true; arrived && err == nil && l.delivery != nil; {
		now := o.Now()
		left := patience - max(now.Sub(began), now.Sub(l.since))
		arrived, err = o.advance(ctx, l, max(left, 0))
	}
	return err
}

// A Mark stands for all the records that had been added when it was taken.
type Mark int64

// Mark returns one, which is valid until Close.
func (o *Outbox) Mark() Mark {
	o.closed = o.next
	return o.next
}

// Sent reports whether Kafka has acknowledged a mark's records, in the topics that matter.
func (o *Outbox) Sent(mark Mark, matters func(topic string) bool) bool {
	for _, l := range o.lanes {
		if len(l.parcels) > 0 && l.parcels[0].number < mark && matters(l.topic) {
			return false
		}
	}
	return true
}

// Bytes is about the memory that the records take which Save has not put in the store.
func (o *Outbox) Bytes() int { return o.bytes }

// Backlog counts the parcels that wait for a topic. Each has up to a quarter of a megabyte.
func (o *Outbox) Backlog(topic string) (parcels int) {
	for _, l := range o.lanes {
		if l.topic == topic {
			parcels += len(l.parcels)
		}
	}
	return parcels
}

// Stuck returns for how long each topic has taken nothing of what waits for it, if that is over a second.
func (o *Outbox) Stuck() (stuck map[string]time.Duration) {
	for _, l := range o.lanes {
		if l.since.IsZero() {
			continue
		}
		if wait := o.Now().Sub(l.since); wait > time.Second {
			if stuck == nil {
				stuck = map[string]time.Duration{}
			}
			stuck[l.topic] = max(stuck[l.topic], wait)
		}
	}
	return stuck
}

// Close forgets every record, and returns once none is on its way.
func (o *Outbox) Close() {
	for _, l := range o.lanes {
		if l.delivery != nil {
			l.delivery.cancel()
			l.delivery.ended(Forever)
		}
	}
	o.control = nil
	o.lanes = nil
	o.bytes = 0
}
