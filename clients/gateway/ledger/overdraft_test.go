package ledger

import (
	"errors"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/fold/fleet"
)

const overdraftPolicy = "outage_overdraft_usd: 3\nbudgets: [{key_id: '*', limit_usd: 10}]"

// askInOutage has a request wait as long as a gateway's does, while no claim is answered.
func (b *bench) askInOutage(keyID string, least, most events.Money) (*Charge, error) {
	ticket := b.queueOn(keyID, least, most)
	for end := b.now.Add(5 * time.Second); !decided(ticket) && b.now.Before(end); {
		b.now = b.now.Add(ClaimEvery)
		b.Claims()
	}
	return b.Collect(ticket)
}

// drainInOutage spends a dollar at a time on some keys in turn, and returns how much that came to.
func (b *bench) drainInOutage(keyIDs ...string) (dollars int) {
	for ; ; dollars++ {
		charge, err := b.askInOutage(keyIDs[dollars%len(keyIDs)], events.Dollar, events.Dollar)
		if err != nil {
			return dollars
		}
		b.Settle(charge, charge.usage)
	}
}

func TestAnOutageAllowsWhatThePolicyNames(t *testing.T) {
	for text, want := range map[string]int{
		"budgets: [{key_id: '*', limit_usd: 10}]": 0,
		overdraftPolicy: 3,
		overdraftPolicy + "\ntenants: {acme: {outage_overdraft_usd: 0}}":   0,
		"outage_overdraft_usd: 30\nbudgets: [{key_id: '*', limit_usd: 2}]": 4,
	} {
		b := newBench(t, t.TempDir(), text)
		if got := b.drainInOutage("a", "b"); got != want {
			t.Errorf("$%d was spent, want $%d, under %s", got, want, text)
		}
	}
}

func TestAnOverdraftIsRenewedOnlyOnceTheFoldKnowsOfIt(t *testing.T) {
	b := newBench(t, t.TempDir(), overdraftPolicy)
	first := b.queueOn("a", events.Dollar, events.Dollar)
	early := b.Claims()
	b.drainInOutage("a")
	charge := must(b.Collect(first))
	b.Settle(charge, charge.usage)

	b.fold.Claim(b.policy, &early[0], b.now.UnixMilli())
	for _, balance := range b.fold.Take().Balances {
		b.Apply(must(escrow.DecodeBalance(balance.Encode())))
	}
	if got := b.drainInOutage("b"); got != 0 {
		t.Errorf("the answer to a claim from before the outage allowed $%d more", got)
	}
	b.run(2 * resendAfter)
	if short := b.refusal("a", 701*cent); short == nil || short.Remaining != 700*cent {
		t.Errorf("after the outage, got %+v", short)
	}
	if got := b.drainInOutage("c"); got != 3 {
		t.Errorf("the next outage allowed $%d", got)
	}
}

func TestAnOverdraftCountsWhatRequestsMayHaveCost(t *testing.T) {
	b := newBench(t, t.TempDir(), overdraftPolicy)
	costing := func(c *Charge, cost events.Money) *events.Event {
		usage := *c.usage
		usage.Cost = &cost
		return &usage
	}
	b.Release(must(b.askInOutage("k", 300*cent, 300*cent)))
	uncapped := must(b.askInOutage("k", cent, 10_000*cent))
	if uncapped.Reserved() != 150*cent {
		t.Errorf("a request with no cap took $%s", uncapped.Reserved())
	}
	b.Shrink(uncapped, 100*cent)
	b.Settle(uncapped, costing(uncapped, 20*cent))
	cut := must(b.askInOutage("k", 200*cent, 200*cent))
	b.SettleEstimate(cut, costing(cut, cent))
	if overdrawn := b.Status().Overdrawn; overdrawn != 220*cent {
		t.Errorf("$%s is overdrawn", overdrawn)
	}
	if _, err := b.askInOutage("k", 81*cent, 81*cent); !errors.Is(err, ErrUnknown) {
		t.Errorf("got %v", err)
	}
}

func TestAKeyThatWasSpentBeforeAnOutageCannotOverdraw(t *testing.T) {
	b := newBench(t, t.TempDir(), overdraftPolicy)
	b.fold.Adjust(b.policy, fleet.Adjustment{Account: events.Account{Tenant: "acme", KeyID: "k"}, Change: int64(1000 * cent)}, b.now.UnixMilli())
	b.exchange()
	_, err := b.askInOutage("k", cent, cent)
	if _, short := errors.AsType[*Shortfall](err); !short {
		t.Errorf("got %v", err)
	}
}

func TestAnOverdraftIsCountedAfterACrash(t *testing.T) {
	dir := t.TempDir()
	b := newBench(t, dir, overdraftPolicy)
	settled := must(b.askInOutage("k", 100*cent, 100*cent))
	b.Settle(settled, settled.usage)
	lost := must(b.askInOutage("k", 10*cent, 10_000*cent)) // it reserves a dollar, and its estimate is 10 cents
	for range 2 {
		b.journal.die()
		b.open(dir)
		if got := b.drainInOutage("other"); got != 0 {
			t.Fatalf("a restart allowed $%d more", got)
		}
	}
	b.run(2 * resendAfter)
	short := b.refusal("k", 801*cent)
	if short == nil || short.Remaining != 900*cent-lost.Reserved() || short.Held != 90*cent {
		t.Errorf("got %+v", short)
	}
	if got := b.drainInOutage("third"); got != 3 {
		t.Errorf("the next outage allowed $%d", got)
	}
}
