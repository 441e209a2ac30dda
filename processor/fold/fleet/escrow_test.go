package fleet

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/test/seeded"
)

// claim folds a claim on a key of acme, and returns the answer.
func (b *bench) claim(c escrow.Claim) escrow.Allowance {
	b.fold.Claim(b.policy, must(escrow.DecodeClaim(c.Record().Value)), b.now.UnixMilli())
	b.step()
	return b.balances.Of(ofAcme(c.KeyID)).Allowances[c.Gateway]
}

// expectLent has a gateway ask for all that it can get.
func (b *bench) expectLent(gateway, keyID string, dollars events.Money) {
	b.t.Helper()
	b.now = b.now.Add(time.Millisecond)
	all := 1000 * events.Dollar
	if got := b.claim(escrow.Claim{Gateway: gateway, Account: ofAcme(keyID), Seq: b.now.UnixMilli(), Need: all, Want: all}); got.Lent != dollars*events.Dollar {
		b.t.Errorf("at %s, %s was lent $%s, want $%d", b.now, gateway, got.Lent, dollars)
	}
}

func TestAnAllowanceFitsTheKeyAndTheTenant(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", noSpikes+"budgets: [{key_id: '*', limit_usd: 10}, {limit_usd: 15}]")
	b.spend(3)
	b.expectLent("g1", "k", 7)
	b.expectLent("g2", "k", 0)
	b.expectLent("g2", "other", 5)
	if !b.balances.Of(ofAcme("")).Short() {
		t.Error("nobody is asked to give back")
	}
	b.release("g1")
	b.expectLent("g2", "k", 0) // it may be running
	b.wait(ReleaseWait + time.Second)
	b.expectLent("g2", "k", 7)
}

func (b *bench) release(gateway string) {
	b.fold.Release(b.policy, Release{Gateway: gateway}, b.now.UnixMilli())
	b.step()
}

const (
	held  = "credit_held firing warning"
	freed = "credit_held resolved warning"
)

func TestAReleaseFreesWhatIsUnaccountedAndLeavesWhatIsInFlight(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", "budgets: [{limit_usd: 10}]")
	b.expectLent("g1", "k", 10)
	inFlight := escrow.Claim{Gateway: "g1", Account: ofAcme("k"), Seq: b.now.UnixMilli() + 1, InUse: 3 * events.Dollar, Unaccounted: 5 * events.Dollar}
	b.claim(inFlight)
	b.claim(inFlight)
	if summary := b.figures[events.AlertCreditHeld].Summary; !strings.Contains(summary, "$5.00 of") || !strings.Contains(summary, "budget release g1") {
		t.Errorf("the alert says: %s", summary)
	}
	b.expectLent("g2", "other", 2)
	b.release("g1")
	b.expect(held, freed)
	b.expectLent("g2", "other", 7)
	inFlight.Seq++
	inFlight.Unaccounted = 0
	b.claim(inFlight)
	b.wait(2 * ReleaseWait)
	b.expectLent("g2", "other", 7)
}

func TestWhatIsUnaccountedEndsWithEachWindow(t *testing.T) {
	b := newBench(t, "2026-11-29 09:00", "budgets: [{key_id: k, limit_usd: 10, limit_reset: daily}, {limit_usd: 14, limit_reset: monthly}]")
	b.claim(escrow.Claim{Gateway: "g", Account: ofAcme("k"), Seq: 1, Unaccounted: 6 * events.Dollar})
	b.expect(held, held)
	for _, want := range []events.Money{4, 8, 10} {
		b.expectLent("g", "k", want)
		b.claim(escrow.Claim{Gateway: "g", Account: ofAcme("k"), Seq: b.now.UnixMilli() + 1})
		b.wait(24 * time.Hour)
	}
	b.expect(freed, freed)
}

func TestASilentGatewayRaisesAnAlertUntilItIsHeardOrReleased(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", "budgets: [{key_id: k, limit_usd: 10}]")
	for range 2 {
		b.expectLent("g1", "k", 10)
		b.wait(escrow.Silence + time.Second)
	}
	b.release("g1")
	b.expect(held, freed, held, freed)
	b.expectLent("g2", "k", 10)
}

func TestCreditThatComesBackGoesToTheLongestWait(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", "budgets: [{limit_usd: 10}]")
	var seq int64
	ask := func(keyID string, inUse, first events.Money, waited int64) events.Money {
		seq++
		need := (inUse + first) * events.Dollar
		c := escrow.Claim{Gateway: "g", Account: ofAcme(keyID), Seq: seq, InUse: inUse * events.Dollar, Least: need, Need: need, Want: need, First: first * events.Dollar, Waited: waited}
		return b.claim(c).Lent / events.Dollar
	}
	got := []events.Money{ask("busy", 0, 9, 0), ask("late", 0, 6, 500), ask("busy", 5, 1, 0), ask("busy", 0, 5, 0), ask("late", 0, 6, 600)}
	if want := []events.Money{9, 0, 6, 0, 6}; !slices.Equal(got, want) {
		t.Errorf("they were lent %v, want %v", got, want)
	}
}

func TestNothingIsLentBeforeTheFoldKnowsOfABudget(t *testing.T) {
	newBench(t, "2026-11-12 09:00", "").expectLent("g1", "k", 0)
}

func TestASilentGatewaysAllowanceLapsesWithEachWindow(t *testing.T) {
	b := newBench(t, "2026-11-29 23:59:50", "budgets: [{key_id: k, limit_usd: 10, limit_reset: daily}, {limit_usd: 14, limit_reset: monthly}]")
	b.expectLent("gone", "k", 10)
	b.wait(15 * time.Second)
	b.expectLent("alive", "k", 0) // what is in flight at midnight is charged to the new day
	b.wait(escrow.Silence)
	b.expectLent("alive", "k", 4)
	b.wait(24 * time.Hour)
	b.expectLent("alive", "k", 10)
	b.wait(48 * time.Hour)
	if left := b.balances.Of(ofAcme("")); left.Escrow.Held != 0 || left.Windows[escrow.Monthly].Unaccounted["alive"] != 10*events.Dollar {
		t.Errorf("the tenant's escrow is %+v", left)
	}
}

func TestASuccessorEndsAnAllowanceForGood(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", "budgets: [{key_id: k, limit_usd: 10}]")
	b.expectLent("dead", "k", 10)
	b.claim(escrow.Claim{Gateway: "dead", Account: ofAcme("k"), InUse: 2 * events.Dollar, Ended: true})
	b.expectLent("dead", "k", 0)
	b.expectLent("next", "k", 8)
}

func TestClaimsInAnyOrderAreNeverLentMoreThanTheLimit(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		b := newBench(t, "2026-11-12 23:59", "budgets: [{key_id: '*', limit_usd: 10, limit_reset: daily}, {limit_usd: 15}]")
		amounts := rapid.Map(rapid.Int64Range(0, 12), func(n int64) events.Money { return events.Money(n) * events.Dollar })
		for range rapid.IntRange(1, 15).Draw(t, "claims") {
			b.wait(rapid.SampledFrom([]time.Duration{0, time.Second, 40 * time.Second}).Draw(t, "pause"))
			b.claim(escrow.Claim{
				Gateway: rapid.SampledFrom([]string{"g1", "g2", "g3"}).Draw(t, "gateway"),
				Account: ofAcme(rapid.SampledFrom([]string{"a", "b"}).Draw(t, "key")),
				Seq:     rapid.Int64Range(1, 6).Draw(t, "seq"),
				Keep:    amounts.Draw(t, "keep"), Need: amounts.Draw(t, "need"), Want: amounts.Draw(t, "want"),
			})
			usable := map[string]events.Money{}
			var sum escrow.Holdings
			for balance := range b.balances.All(everyAccount) {
				for gateway, a := range balance.Allowances {
					sum.Add(a.Holdings(gateway), 1)
					if time.UnixMilli(a.Heard).Add(a.Life()).After(b.now) {
						usable[balance.KeyID] += a.Lent
					}
				}
			}
			if max(usable["a"], usable["b"]) > 10*events.Dollar || usable["a"]+usable["b"] > 15*events.Dollar {
				t.Fatalf("gateways may spend %v", usable)
			}
			if total := b.balances.Of(ofAcme("")).Escrow; !reflect.DeepEqual(total, sum) {
				t.Fatalf("the tenant has %+v, and its keys %+v", total, sum)
			}
		}
	})
}
