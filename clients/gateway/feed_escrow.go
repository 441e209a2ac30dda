package gateway

import (
	"context"
	"sync"
	"time"

	"github.com/doomstop/doomstop/clients/gateway/ledger"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/events/kafka/stream"
)

// claimBatches is how many batches of claims may wait for one partition. The ledger sends a claim
// again for as long as it has no answer, so the rest can be dropped.
const claimBatches = 64

func (f *feed) followBalances(ctx context.Context) error {
	sieve := f.newSieve()
	caughtUp := false
	return f.cluster.Follow(ctx, f.cluster.Topics.Balances, 0, f.balancesRead.Load().Next, func(batch *stream.Batch) error {
		take := sieve.Add
		if caughtUp {
			take = sieve.Keep
		}
		for i := range batch.Records {
			_ = take(&batch.Records[i])
		}
		caughtUp = caughtUp || batch.Next >= batch.End
		if caughtUp {
			_ = sieve.Flush()
			f.balancesRead.Store(&stream.Bookmark{Topic: batch.Topic, Next: batch.Next})
		}
		return nil
	})
}

// newSieve returns one that feeds the ledger, and never fails.
func (f *feed) newSieve() *escrow.Sieve {
	return &escrow.Sieve{Keep: func(record *stream.Record) error {
		f.apply(record)
		return nil
	}}
}

// apply gives the ledger a record of the balances topic. Passing over one is safe: without an answer,
// nothing is lent.
func (f *feed) apply(record *stream.Record) {
	if len(record.Value) == 0 {
		if account, ok := events.ParseAccountKey(record.Key); ok {
			f.ledger.Forget(account)
		}
		return
	}
	balance, err := escrow.DecodeBalance(record.Value)
	if err != nil {
		f.log.Warn("skipping an unreadable balance", "offset", record.Offset, "error", err)
		return
	}
	f.ledger.Apply(balance)
}

// sendClaims publishes the ledger's claims until ctx ends. Each partition has its own queue, so that
// one that is down holds up no other's tenants.
func (f *feed) sendClaims(ctx context.Context) error {
	if _, err := f.homes(ctx); err != nil {
		return err
	}
	var senders sync.WaitGroup
	defer senders.Wait()
	queues := make([]chan []stream.Record, f.totalHomes)
	for partition := range queues {
		queues[partition] = make(chan []stream.Record, claimBatches)
		senders.Go(func() { f.publishClaims(ctx, partition, queues[partition]) })
	}
	ticker := time.NewTicker(ledger.ClaimEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-f.ledger.Due():
		case <-ctx.Done():
			return nil
		}
		batches := map[int][]stream.Record{}
		for _, claim := range f.ledger.Claims() {
			home := claim.Home(f.totalHomes)
			batches[home] = append(batches[home], claim.Record())
		}
		for partition, batch := range batches {
			select {
			case queues[partition] <- batch:
			default:
			}
		}
	}
}

func (f *feed) publishClaims(ctx context.Context, partition int, queue <-chan []stream.Record) {
	for {
		var records []stream.Record
		select {
		case records = <-queue:
		case <-ctx.Done():
			return
		}
		for len(queue) > 0 {
			records = append(records, <-queue...)
		}
		err := f.cluster.Publish(ctx, f.cluster.Topics.Totals, partition, records)
		if err != nil && ctx.Err() == nil {
			f.log.Error("cannot ask for an allowance, so keys with a budget get 503; the gateway needs Write on the topic", "topic", f.cluster.Topics.Totals, "error", err)
		}
	}
}

// leave gives the gateway's allowances back. Call it once run has returned and the emitter is closed.
func (f *feed) leave(ctx context.Context) {
	f.ledger.Leave()
	ctx, done := context.WithCancel(ctx)
	var running sync.WaitGroup
	// Each of these ends only with ctx.
	running.Go(func() { _ = f.followBalances(ctx) })
	running.Go(func() { _ = f.sendClaims(ctx) })
	_ = every(ctx, 10*time.Millisecond, func() error {
		if !f.ledger.Holding() {
			done()
		}
		return nil
	})
	done()
	running.Wait()
	if f.ledger.Holding() {
		f.log.Warn("an allowance could not be given back; the next start on this --data-dir does that, or else `doomstop budget release`", "gateway", f.ledger.Name())
	}
}
