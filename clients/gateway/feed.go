package gateway

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/clients/gateway/ledger"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/stream"
	"github.com/doomstop/doomstop/processor/admin"
	"github.com/doomstop/doomstop/processor/fleet"
)

const (
	// overdue is how long a charge may go unseen before the folds are asked whether they are past it.
	overdue = 5 * time.Second
	// clockSkew is how far the brokers' clocks may be behind this machine's.
	clockSkew = 5 * time.Minute
)

// A feed keeps a ledger up to date with Kafka: the policy, the balances, and what the folds have counted.
type feed struct {
	cluster *stream.Cluster
	ledger  *ledger.Ledger
	admin   *admin.Log
	log     hclog.Logger
	known   chan struct{} // closed once there is a policy
	// balancesRead is the offset below which the ledger has every balance.
	balancesRead atomic.Int64
}

func newFeed(cluster *stream.Cluster, books *ledger.Ledger, log hclog.Logger) *feed {
	return &feed{cluster: cluster, ledger: books, admin: admin.New(cluster, cluster.Topics, log), log: log, known: make(chan struct{})}
}

// homes waits for the partition count that sessions hash over. Failing and being retried would
// leave the emitter in a pause when the first requests come.
func (f *feed) homes(ctx context.Context) (int, error) {
	select {
	case <-f.known:
		return len(f.admin.Entries()[0].Events), nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (f *feed) run(parent context.Context) error {
	group, ctx := errgroup.WithContext(parent)
	group.Go(func() error { return f.followPolicy(ctx) })
	group.Go(func() error {
		return f.cluster.Follow(ctx, f.cluster.Topics.Balances, 0, 0, func(batch *stream.Batch) (err error) {
			for i := 0; i < len(batch.Records) && err == nil; i++ {
				err = f.apply(&batch.Records[i])
			}
			f.balancesRead.Store(batch.Next)
			return err
		})
	})
	group.Go(func() error {
		return every(ctx, time.Second, func() error {
			if err := f.ledger.Maintain(); err != nil {
				f.log.Error("cannot write the journal", "error", err)
			}
			return nil
		})
	})
	group.Go(func() error {
		if err := stream.Retry(ctx, f.log, "look for a stopped gateway's usage", func() error { return f.recover(ctx) }); err != nil {
			return err
		}
		return every(ctx, 200*time.Millisecond, func() error { return f.confirm(ctx) })
	})
	if err := group.Wait(); parent.Err() == nil {
		return err
	}
	return nil
}

func every(ctx context.Context, interval time.Duration, fn func() error) error {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		if err := fn(); err != nil {
			return err
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
	}
}

func (f *feed) followPolicy(ctx context.Context) error {
	var digest string
	return f.cluster.Follow(ctx, f.cluster.Topics.Admin, 0, 0, func(batch *stream.Batch) error {
		if len(batch.Records) == 0 {
			return nil
		}
		if err := f.admin.Sync(ctx); err != nil {
			return err
		}
		if latest := f.admin.Latest(); latest != nil && latest.Policy.Digest != digest {
			if f.ledger.SetPolicy(latest.Policy); digest == "" {
				close(f.known)
			} else {
				f.log.Info("policy changed", "digest", latest.Policy.Digest)
			}
			digest = latest.Policy.Digest
		}
		return nil
	})
}

func (f *feed) apply(record *stream.Record) error {
	balance, err := fleet.DecodeBalance(record.Value)
	if err == nil {
		f.ledger.Apply(balance)
	}
	return err
}

// recover finds out which of a dead gateway's usage events Kafka has, so that each is charged once.
func (f *feed) recover(ctx context.Context) error {
	homes, err := f.homes(ctx)
	if err != nil {
		return err
	}
	landed, since := map[string]bool{}, map[int]time.Time{}
	for _, d := range f.ledger.Doubts() {
		landed[d.EventID] = false
		if p := stream.Home(d.SessionID, homes); since[p].IsZero() || d.Sent.Before(since[p]) {
			since[p] = d.Sent
		}
	}
	topic := f.cluster.Topics.Events
	var decoder events.Decoder
	var e events.Event
	for p, sent := range since {
		from, err := f.cluster.OffsetAt(ctx, topic, p, sent.Add(-clockSkew))
		if err != nil {
			return err
		}
		err = f.cluster.ReadToEnd(ctx, topic, p, from, func(record *stream.Record) error {
			if decoder.Decode(record.Value, &e) == nil {
				if _, doubted := landed[e.ID]; doubted {
					landed[e.ID] = true
				}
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
	return stream.Retry(ctx, f.log, "wait for the balances", func() error {
		err := f.cluster.Settle(ctx)
		if err == nil {
			err = f.cluster.ReadToEnd(ctx, f.cluster.Topics.Balances, 0, f.balancesRead.Load(), f.apply)
		}
		if err == nil {
			f.ledger.Confirm(mark)
		}
		return err
	})
}

// leave puts the journal on disk. Call it once the emitter is closed.
func (f *feed) leave(context.Context) {
	if err := f.ledger.Maintain(); err != nil {
		f.log.Error("cannot write the journal", "error", err)
	}
}
