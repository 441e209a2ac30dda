package ledger

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/fold/fleet"
)

func (b *bench) run(d time.Duration) {
	for end := b.now.Add(d); b.now.Before(end); {
		b.exchange()
	}
}

// refusal returns what a request is told within two claims, or nil if it is admitted or still waits.
func (b *bench) refusal(keyID string, cost events.Money) *Shortfall {
	ticket := b.queueOn(keyID, cost, cost)
	b.run(2 * ClaimEvery)
	inTime := decided(ticket)
	charge, err := b.Collect(ticket)
	if charge != nil {
		b.Release(charge)
	}
	if short, _ := errors.AsType[*Shortfall](err); inTime {
		return short
	}
	return nil
}

func (b *bench) settleEstimate(reserved, estimate events.Money) {
	charge := b.admit(reserved)
	usage := *charge.usage
	usage.Cost = &estimate
	b.SettleEstimate(charge, &usage)
}

func TestWhatIsUnaccountedIsHeldThroughARestartAtAnyMoment(t *testing.T) {
	for name, beforeCrash := range map[string]func(*bench){
		"before the claim":  func(*bench) {},
		"the claim is lost": func(b *bench) { b.now = b.now.Add(ClaimEvery); b.Claims() },
		"after the answer":  func(b *bench) { b.run(time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			b := newBench(t, dir, "budgets: [{limit_usd: 10, limit_reset: daily}]")
			first := b.Name()
			b.settleEstimate(700*cent, 100*cent)
			beforeCrash(b)
			for range 2 {
				b.journal.die()
				b.open(dir)
				b.fold.Apply(b.policy, b.now.UnixMilli()) // so that every balance comes again
				b.run(2 * time.Second)
			}
			want := &Shortfall{Account: events.Account{Tenant: "acme"}, Limit: 1000 * cent, Remaining: 300 * cent, Held: 600 * cent, HeldBy: []string{first},
				Reset: escrow.Daily, Resets: time.Date(2026, 11, 13, 0, 0, 0, 0, time.UTC)}
			if got := b.refusal("other", 301*cent); !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, want %+v", got, want)
			}
			b.fold.Release(b.policy, fleet.Release{Gateway: first}, b.now.UnixMilli())
			b.run(time.Second)
			b.admit(900 * cent)
		})
	}
}

func TestARefusalCountsWhatIsUnaccountedWhileItsClaimIsOnTheWay(t *testing.T) {
	b := newBench(t, t.TempDir(), "budgets: [{key_id: k, limit_usd: 10}]")
	b.settleEstimate(700*cent, 0)
	b.now = b.now.Add(ClaimEvery)
	if claims := b.Claims(); len(claims) != 1 || claims[0].Unaccounted != 700*cent {
		t.Fatalf("got the claims %+v", claims)
	}
	p := b.pool(events.Account{Tenant: "acme", KeyID: "k"})
	short := b.shortfall(b.credit(p, b.now), p, 1100*cent)
	if short.Remaining != 300*cent || short.Held != 700*cent || len(short.HeldBy) != 1 {
		t.Errorf("got %+v", short)
	}
}

func TestReleasingARunningGatewayFreesOnlyWhatIsUnaccounted(t *testing.T) {
	b := newBench(t, t.TempDir(), "budgets: [{limit_usd: 10}]")
	b.admit(400 * cent)
	b.settleEstimate(500*cent, 0)
	if short := b.refusal("k", 501*cent); short == nil || short.Held != 500*cent {
		t.Fatalf("got %+v", short)
	}
	b.fold.Release(b.policy, fleet.Release{Gateway: b.Name()}, b.now.UnixMilli())
	b.run(2 * fleet.ReleaseWait)
	tooDear := b.queueOn("other", 601*cent, 601*cent)
	b.run(time.Second)
	if _, err := b.Collect(tooDear); !errors.Is(err, ErrBusy) {
		t.Errorf("beside the request in flight, it got %v", err)
	}
	fits := b.queue(600*cent, 600*cent)
	b.run(4 * ClaimEvery)
	must(b.Collect(fits))
}
