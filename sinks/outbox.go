// Package sinks owns where outputs go. This package queues the records that the folds
// publish; its sub-packages deliver alerts to people.
package sinks

import (
	"cmp"
	"context"
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
)

// Publisher writes records at least once, with their first occurrences in order.
type Publisher interface {
	Publish(ctx context.Context, topic string, partition int, records []stream.Record) error
}

// Outbox holds outputs until Kafka has acknowledged them.
type Outbox struct {
	Topics stream.Topics
	queues []queue
}

type queue struct {
	topic     string
	partition int
	records   []stream.Record
}

// Add queues a record, whose bytes must not change afterwards.
func (o *Outbox) Add(topic string, partition int, record stream.Record) {
	i := slices.IndexFunc(o.queues, func(q queue) bool { return q.partition == partition && q.topic == topic })
	if i < 0 {
		i = len(o.queues)
		o.queues = append(o.queues, queue{topic: topic, partition: partition})
	}
	o.queues[i].records = append(o.queues[i].records, record)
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

// Send publishes everything, and first what somebody waits for. What an error leaves unsent stays queued.
func (o *Outbox) Send(ctx context.Context, to Publisher) error {
	// A client that starts reads the stops and then follows the control topic, so it would miss a
	// stop that came to them in the other order.
	for _, topic := range [...]string{o.Topics.Stops, o.Topics.Control} {
		i := slices.IndexFunc(o.queues, func(q queue) bool { return q.topic == topic })
		if i < 0 {
			continue
		}
		if err := o.send(ctx, to, i); err != nil {
			return err
		}
	}
	for len(o.queues) > 0 {
		if err := o.send(ctx, to, 0); err != nil {
			return err
		}
	}
	return nil
}

func (o *Outbox) send(ctx context.Context, to Publisher, i int) error {
	q := &o.queues[i]
	if err := to.Publish(ctx, q.topic, q.partition, q.records); err != nil {
		return err
	}
	o.queues = slices.Delete(o.queues, i, i+1)
	return nil
}
