package fleet

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/seeded"
)

// claim folds a claim on a key of acme, and returns the answer.
func (b *bench) claim(c Claim) Allowance {
	c.Tenant = "acme"
	b.fold.Claim(b.policy, must(DecodeClaim(c.Record().Value)), b.now.UnixMilli())
	b.step()
	return b.balances.Of("acme", c.KeyID).Allowances[c.Gateway]
}

// expectLent has a gateway ask for all that it can get.
func (b *bench) expectLent(gateway, keyID string, dollars events.Money) {
	b.t.Helper()
	b.now = b.now.Add(time.Millisecond)
	all := 1000 * events.Dollar
	if got := b.claim(Claim{Gateway: gateway, KeyID: keyID, Seq: b.now.UnixMilli(), Need: all, Want: all}); got.Lent != dollars*events.Dollar {
		b.t.Errorf("at %s, %s was lent $%s, want $%d", b.now, gateway, got.Lent, dollars)
	}
}

func TestAnAllowanceFitsTheKeyAndTheTenant(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", noSpikes+"budgets: [{key_id: '*', limit_usd: 10}, {limit_usd: 15}]")
	b.spend(3)
	b.expectLent("g1", "k", 7)
	b.expectLent("g2", "k", 0)
	b.expectLent("g2", "other", 5)
	if !b.balances.Of("acme", "").Short() {
		t.Error("nobody is asked to give back")
	}
	b.fold.Release(b.policy, Release{Gateway: "g1"}, b.now.UnixMilli())
	b.step()
	b.expectLent("g2", "k", 7)
}

func TestNothingIsLentBeforeTheFoldKnowsOfABudget(t *testing.T) {
	newBench(t, "2026-11-12 09:00", "").expectLent("g1", "k", 0)
}

func TestASilentGatewaysAllowanceLapsesWithEachWindow(t *testing.T) {
	b := newBench(t, "2026-11-29 23:59:50", "budgets: [{key_id: k, limit_usd: 10, limit_reset: daily}, {limit_usd: 14, limit_reset: monthly}]")
	b.expectLent("gone", "k", 10)
	b.wait(15 * time.Second)
	b.expectLent("alive", "k", 0) // what is in flight at midnight is charged to the new day
	b.wait(Silence)
	b.expectLent("alive", "k", 4)
	b.wait(24 * time.Hour)
	b.expectLent("alive", "k", 10)
	b.wait(48 * time.Hour)
	if left := b.balances.Of("acme", "").Escrow; left["daily"].Held != 0 || left["monthly"].Holders != 1 {
		t.Errorf("the tenant's escrow is %+v", left)
	}
}

func TestASuccessorEndsAnAllowanceForGood(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", "budgets: [{key_id: k, limit_usd: 10}]")
	b.expectLent("dead", "k", 10)
	b.claim(Claim{Gateway: "dead", KeyID: "k", InUse: 2 * events.Dollar, Ended: true})
	b.expectLent("dead", "k", 0)
	b.expectLent("next", "k", 8)
}

func TestClaimsInAnyOrderAreNeverLentMoreThanTheLimit(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		b := newBench(t, "2026-11-12 23:59", "budgets: [{key_id: '*', limit_usd: 10, limit_reset: daily}, {limit_usd: 15}]")
		amounts := rapid.Map(rapid.Int64Range(0, 12), func(n int64) events.Money { return events.Money(n) * events.Dollar })
		for range rapid.IntRange(1, 15).Draw(t, "claims") {
			b.wait(rapid.SampledFrom([]time.Duration{0, time.Second, 40 * time.Second}).Draw(t, "pause"))
			b.claim(Claim{
				Gateway: rapid.SampledFrom([]string{"g1", "g2", "g3"}).Draw(t, "gateway"),
				KeyID:   rapid.SampledFrom([]string{"a", "b"}).Draw(t, "key"),
				Seq:     rapid.Int64Range(1, 6).Draw(t, "seq"),
				Keep:    amounts.Draw(t, "keep"), Need: amounts.Draw(t, "need"), Want: amounts.Draw(t, "want"),
			})
			usable := map[string]events.Money{}
			for balance := range b.balances.All(everyAccount) {
				for _, a := range balance.Allowances {
					if time.UnixMilli(a.Heard).Add(a.Life()).After(b.now) {
						usable[balance.KeyID] += a.Lent
					}
				}
			}
			if max(usable["a"], usable["b"]) > 10*events.Dollar || usable["a"]+usable["b"] > 15*events.Dollar {
				t.Fatalf("gateways may spend %v", usable)
			}
		}
	})
}
