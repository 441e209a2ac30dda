package gateway

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/questions"
	"github.com/doomstop/doomstop/events/kafka/stream"
)

const (
	// overdue is how long a charge may go unseen before the folds are asked whether they are past it.
	overdue = 5 * time.Second
	// clockSkew is how far the brokers' clocks may be behind this machine's.
	clockSkew = 5 * time.Minute
)

// keepConfirmed charges what dead gateways owed, and then tells the ledger, whenever it needs to
// know, that the folds have caught up.
func (f *feed) keepConfirmed(ctx context.Context) error {
	err := stream.Retry(ctx, f.log, "look for a stopped gateway's usage", func() error { return f.recover(ctx) })
	if err != nil {
		return err
	}
	return every(ctx, 200*time.Millisecond, func() error { return f.confirm(ctx) })
}

// recover finds out which of a dead gateway's usage events Kafka has, so that each is charged once.
func (f *feed) recover(ctx context.Context) error {
	landed := map[string]bool{}
	earliest := map[int]time.Time{}
	for _, offer := range f.ledger.Offers() {
		landed[offer.EventID] = false
		partition := stream.Home(offer.SessionID, f.eventHomes)
		if earliest[partition].IsZero() || offer.Sent.Before(earliest[partition]) {
			earliest[partition] = offer.Sent
		}
	}
	topic := f.cluster.Topics.Events
	var decoder events.Decoder
	var e events.Event
	for partition, sent := range earliest {
		from, err := f.cluster.OffsetAt(ctx, topic, partition, sent.Add(-clockSkew))
		if err != nil {
			return err
		}
		err = f.cluster.ReadToEnd(ctx, topic, partition, from, func(record *stream.Record) error {
			if decoder.Decode(record.Value, &e) != nil {
				return nil
			}
			if _, offered := landed[e.ID]; offered {
				landed[e.ID] = true
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	f.ledger.Recover(landed)
	return nil
}

// confirm waits, if the ledger needs it, until the balances hold all that Kafka does now.
func (f *feed) confirm(ctx context.Context) error {
	mark, due := f.ledger.Mark(time.Now().Add(-overdue))
	if !due {
		return nil
	}
	if err := stream.Retry(ctx, f.log, "wait for the balances", func() error { return f.readSettled(ctx) }); err != nil {
		return err
	}
	f.ledger.Confirm(mark)
	return nil
}

var errBalancesReplaced = errors.New("the balances topic was made anew while it was being read")

// readSettled gives the ledger the balances, once the folds have caught up.
func (f *feed) readSettled(ctx context.Context) error {
	t := f.cluster.Topics
	settled, err := f.cluster.TopicID(ctx, t.Balances)
	if err != nil {
		return err
	}
	asker := questions.Asker{Cluster: f.cluster, Without: []string{t.Stops, t.Spend, t.Alerts, t.Dead}}
	if _, err := asker.Settle(ctx); err != nil {
		return err
	}
	from, end, _, err := f.cluster.Resume(ctx, t.Balances, 0, *f.balancesRead.Load())
	if err != nil {
		return err
	}
	sieve := f.newSieve()
	readErr := f.cluster.Read(ctx, t.Balances, 0, from.Next, end, sieve.Add)
	_ = sieve.Flush()
	// A later topic may not have been filled yet, and every key would seem to have spent nothing.
	read, err := f.cluster.TopicID(ctx, t.Balances)
	if err == nil && read != settled || errors.Is(readErr, stream.ErrOutOfRange) {
		return errBalancesReplaced
	}
	return cmp.Or(readErr, err)
}
