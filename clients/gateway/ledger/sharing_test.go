package ledger

import (
	"fmt"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

func TestIdleKeysAreNoCrowd(t *testing.T) {
	for _, most := range []events.Money{cent, 100 * cent} {
		b := newBench(t, t.TempDir(), "budgets: [{limit_usd: 50}]")
		for first := 0; first < 1000; first += 10 {
			var tickets []*Ticket
			for n := range 10 {
				tickets = append(tickets, b.queueOn(fmt.Sprint("k", first+n), cent/100, most))
			}
			b.exchange()
			for _, ticket := range tickets {
				charge := must(b.Collect(ticket))
				b.Settle(charge, charge.usage)
			}
		}
		b.exchange()
		lone := b.queue(cent, 100*events.Dollar)
		b.exchange()
		if reserved := must(b.Collect(lone)).Reserved(); reserved < 20*events.Dollar {
			t.Errorf("a lone request reserved $%s", reserved)
		}
	}
}

// A stream of requests would always take the credit that the one who waits needs.
func TestNoRequestStarves(t *testing.T) {
	for name, c := range map[string]struct {
		keyID        string
		stream, cost events.Money
	}{
		"small ones on its key":     {"k", 100 * cent, 500 * cent},
		"small ones on another key": {"other", 100 * cent, 500 * cent},
		"equal ones on another key": {"other", 200 * cent, 200 * cent},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, t.TempDir(), "budgets: [{limit_usd: 10}]")
			var stream []*Ticket
			turn := func() {
				for len(stream) < 12 {
					stream = append(stream, b.queueOn(c.keyID, c.stream, c.stream))
				}
				b.run(3 * ClaimEvery)
				if decided(stream[0]) {
					b.Release(must(b.Collect(stream[0])))
					stream = stream[1:]
				}
			}
			for range 5 {
				turn()
			}
			waiter := b.queue(c.cost, c.cost)
			for began := b.now; !decided(waiter); turn() {
				if b.now.Sub(began) > 4*time.Second {
					t.Fatal("it still waits")
				}
			}
			must(b.Collect(waiter))
		})
	}
}

func TestASmallRequestPassesALargeOneThatWaits(t *testing.T) {
	for _, keyID := range []string{"k", "other"} {
		b := newBench(t, t.TempDir(), "budgets: [{limit_usd: 10}]")
		b.admit(600 * cent)
		b.queue(600*cent, 600*cent)
		b.run(time.Second)
		small := b.queueOn(keyID, 100*cent, 100*cent)
		if b.exchange(); !decided(small) {
			t.Errorf("it waits on %s", keyID)
		}
	}
}

func TestManyKeysAreNeitherWalkedNorClaimedAtOnce(t *testing.T) {
	b := newBench(t, t.TempDir(), "budgets: [{key_id: '*', limit_usd: 10}]")
	var tickets []*Ticket
	for n := range 2 * maxOpenClaims {
		tickets = append(tickets, b.queueOn(fmt.Sprint("k", n), cent, cent))
	}
	b.exchange()
	for _, ticket := range tickets {
		b.Release(must(b.Collect(ticket)))
	}
	b.run(time.Second)
	if due := b.checks.Due(b.age(b.now.Add(5 * time.Second))); len(due) > 0 {
		t.Errorf("%d idle keys are checked", len(due))
	}
	b.now = b.now.Add(time.Minute)
	claims := b.Claims()
	if len(claims) != maxOpenClaims {
		t.Errorf("%d claims are open", len(claims))
	}
	if b.run(2 * resendAfter); b.Holding() || len(b.pools) > 0 {
		t.Errorf("%d keys are left", len(b.pools))
	}
}

// Other tenants' claims wait behind whatever this one has put in the topic.
func TestClaimsDoNotPileUpBeforeASlowFold(t *testing.T) {
	const foldedEachTurn = 6 // 120 a second
	b := newBench(t, t.TempDir(), "budgets: [{key_id: '*', limit_usd: 10}]")
	var tickets []*Ticket
	for n := range 3000 {
		tickets = append(tickets, b.queueOn(fmt.Sprint("k", n), cent, cent))
	}
	b.exchange()
	for _, ticket := range tickets {
		b.Release(must(b.Collect(ticket)))
	}
	b.Leave()
	var topic []escrow.Claim
	for b.Holding() {
		b.now = b.now.Add(ClaimEvery)
		topic = append(topic, b.Claims()...)
		if len(topic) > maxOpenClaims+foldedEachTurn {
			t.Fatalf("%d claims wait", len(topic))
		}
		folded := min(foldedEachTurn, len(topic))
		for _, claim := range topic[:folded] {
			b.fold.Claim(b.policy, &claim, b.now.UnixMilli())
		}
		topic = topic[folded:]
		for _, balance := range b.fold.Take().Balances {
			b.Apply(must(escrow.DecodeBalance(balance.Encode())))
		}
	}
}
