package gateway

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/clients/gateway/ledger"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/admin"
)

// errReinstalled means that the topics are no longer those that the feed has been reading.
var errReinstalled = errors.New("the topics have been made anew")

// A feed joins a ledger to Kafka. It brings the policy, the balances and word of what the folds have
// counted, and takes the claims away.
type feed struct {
	cluster *stream.Cluster
	ledger  *ledger.Ledger
	log     hclog.Logger

	// known is closed once there is a policy that processors of this release apply. Until then the
	// ledger has none, so it admits nothing and claims nothing.
	known chan struct{}
	// The partition counts that sessions and tenants hash over, once known.
	eventHomes, totalHomes int
	// balancesRead is the place before which the ledger has every balance.
	balancesRead atomic.Pointer[stream.Bookmark]
}

func newFeed(cluster *stream.Cluster, books *ledger.Ledger, log hclog.Logger) *feed {
	f := &feed{cluster: cluster, ledger: books, log: log, known: make(chan struct{})}
	f.balancesRead.Store(new(stream.Bookmark))
	return f
}

// homes waits for the partition count that sessions hash over. Failing and being retried would
// leave the emitter in a pause when the first requests come.
func (f *feed) homes(ctx context.Context) (int, error) {
	select {
	case <-f.known:
		return f.eventHomes, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (f *feed) run(ctx context.Context) error {
	for {
		err := f.follow(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if !errors.Is(err, errReinstalled) {
			return err
		}
		f.log.Warn("the topics have been made anew; reading the policy and the balances again")
		f.ledger.StartOver()
		f.balancesRead.Store(new(stream.Bookmark))
	}
}

// follow serves one installation.
func (f *feed) follow(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	installed := make(chan *admin.Entry, 1)
	group.Go(func() error { return f.followPolicy(ctx, installed) })
	group.Go(func() error { return f.followBalances(ctx) })
	group.Go(func() error { return f.sendClaims(ctx) })
	group.Go(func() error { return every(ctx, time.Second, f.maintain) })
	select {
	case install := <-installed:
		group.Go(func() error {
			return every(ctx, time.Second, func() error { return f.checkInstallation(ctx, install) })
		})
		group.Go(func() error { return f.keepConfirmed(ctx) })
	case <-ctx.Done():
	}
	return group.Wait()
}

func (f *feed) maintain() error {
	f.ledger.Tick()
	if err := f.ledger.Sync(); err != nil {
		f.log.Error("cannot write the journal", "error", err)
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

// followPolicy gives the ledger each policy, and sends the install entry once the first is in force.
func (f *feed) followPolicy(ctx context.Context, installed chan<- *admin.Entry) error {
	log := admin.New(f.cluster, f.cluster.Topics, f.log)
	var inForce *policy.Policy
	return f.cluster.Follow(ctx, f.cluster.Topics.Admin, 0, 0, func(batch *stream.Batch) error {
		if len(batch.Records) == 0 {
			return nil
		}
		if err := log.Sync(ctx); err != nil {
			if log.Latest() != nil && f.checkInstallation(ctx, log.Installation()) != nil {
				return errReinstalled
			}
			return err
		}
		latest := log.Latest()
		switch {
		case latest == nil || latest.Policy == inForce:
			return nil
		case inForce != nil:
			f.ledger.SetPolicy(latest.Policy)
			f.log.Info("policy changed", "digest", latest.Policy.Digest)
		case !log.Upgraded():
			f.log.Warn("not ready: the processors are of an earlier release, and are to be upgraded first")
			return nil
		default:
			if err := f.learnHomes(log.Installation()); err != nil {
				return err
			}
			f.ledger.SetPolicy(latest.Policy)
			installed <- log.Installation()
		}
		inForce = latest.Policy
		return nil
	})
}

func (f *feed) learnHomes(install *admin.Entry) error {
	if f.eventHomes == 0 {
		f.eventHomes = len(install.Events)
		f.totalHomes = len(install.Totals)
		close(f.known)
	}
	if f.eventHomes != len(install.Events) || f.totalHomes != len(install.Totals) {
		return fmt.Errorf("%s has been made anew with another partition count; start the gateway again", f.cluster.Topics.Events)
	}
	return nil
}

// checkInstallation returns errReinstalled if the admin topic begins after the entry that once began
// it. Offsets alone cannot tell: the new topic may be as long as the old one.
func (f *feed) checkInstallation(ctx context.Context, install *admin.Entry) error {
	topic := f.cluster.Topics.Admin
	// Asking by time spares fetching the entry, which holds the whole price list.
	offset, err := f.cluster.OffsetAt(ctx, topic, 0, install.Time.Add(time.Millisecond))
	if err != nil || offset > install.Offset {
		return nil // whoever reads the topic reports a failure of Kafka
	}
	same := false
	err = f.cluster.ReadToEnd(ctx, topic, 0, install.Offset, func(record *stream.Record) error {
		same = same || record.Time == install.Time.UnixMilli()
		return nil
	})
	if err != nil || same {
		return nil
	}
	return errReinstalled
}
