package fleet

import (
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/test/seeded"
)

const (
	aDay      = 24 * time.Hour
	dailyFive = noSpikes + "budgets: [{key_id: k, limit_usd: 5, limit_reset: daily}]"
	jumped    = "clock_jump firing warning"
	settled   = "clock_jump resolved warning"
)

// appendOneAt has the totals' broker append one record while its clock is wrong.
func (b *bench) appendOneAt(wrongBy time.Duration) {
	b.fold.Tick(b.policy, b.now.Add(wrongBy).UnixMilli())
	b.step()
	b.fold.Tick(b.policy, b.now.UnixMilli())
	b.step()
}

// spendDated spends in a partition of the events topic whose clock shows another time.
func (b *bench) spendDated(at time.Time, dollars events.Money) {
	b.tally.Count(&events.Event{Tenant: "acme", KeyID: "k"}, &session.Output{Spend: dollars * events.Dollar}, at.UnixMilli(), 1)
	b.step()
}

func TestOneRecordFromAWrongClockLeavesTheBudgetAsItWas(t *testing.T) {
	for _, wrongBy := range []time.Duration{aDay, -aDay, 400 * aDay, -400 * aDay} {
		b := newBench(t, "2026-11-12 09:00", dailyFive)
		b.spend(3)
		b.appendOneAt(wrongBy)
		b.expect(jumped)
		b.spend(2)
		b.expect("stop key until 2026-11-13 00:00:00", exhausted)
		b.wait(aDay)
		b.spend(4)
		b.expectSpent("k", escrow.Daily, 4)
		b.expectSpent("k", escrow.Monthly, 9)
		b.expectDays("2026-11-12 k/ 5", "2026-11-13 k/ 4")
	}
}

func TestAStopThatAFastClockLiftedComesBack(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", dailyFive)
	const stop = "stop key until 2026-11-13 00:00:00"
	b.spend(5)
	b.appendOneAt(aDay)
	b.wait(2 * time.Hour)
	b.expect(stop, exhausted, "resume key new_window", restored, stop, exhausted, jumped, settled)
}

func TestSpendFromTheFutureCountsNow(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", dailyFive)
	stuck := b.now.Add(30 * aDay)
	b.spend(2)
	b.spendDated(stuck, 3)
	b.expect(jumped, "stop key until 2026-11-13 00:00:00", exhausted)
	b.wait(aDay)
	b.spendDated(stuck, 1)
	b.expect(settled, "resume key new_window", restored)
	b.expectDays("2026-11-12 k/ 5", "2026-11-13 k/ 1")
}

func TestLateSpendFillsItsOwnWindowAndThenThePresentOne(t *testing.T) {
	b := newBench(t, "2026-11-12 23:00", dailyFive)
	yesterday := b.now
	b.spend(1)
	b.wait(2 * time.Hour)
	b.spendDated(yesterday, 4)
	b.expect()
	b.expectSpent("k", escrow.Daily, 0)
	b.spendDated(yesterday, 5)
	b.expect(jumped, "stop key until 2026-11-14 00:00:00", exhausted)
	b.expectDays("2026-11-12 k/ 10")
}

func TestALiveGatewayKeepsItsAllowanceThroughAJump(t *testing.T) {
	for _, wrongBy := range []time.Duration{aDay, -aDay} {
		b := newBench(t, "2026-11-12 09:00", dailyFive)
		b.expectLent("g1", "k", 5)
		b.appendOneAt(wrongBy)
		b.expectLent("g2", "k", 0)
		if a := b.balances.Of(ofAcme("k")).Allowances["g1"]; a.Silent {
			t.Errorf("the allowance is %+v", a)
		}
	}
}

func TestEachWindowThatAClockShowsPaysForOneLimit(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		b := newBench(t, "2026-11-12 09:00", dailyFive)
		right := b.now
		shown := map[string]bool{}
		read := func(label string) time.Time {
			at := right.Add(rapid.SampledFrom([]time.Duration{0, 0, aDay, -aDay, 40 * aDay}).Draw(t, label))
			shown[at.Format(time.DateOnly)] = true
			return at
		}
		var billed events.Money
		var source time.Time
		for seq := range int64(rapid.IntRange(1, 40).Draw(t, "requests")) {
			right = right.Add(time.Second)
			b.now = read("the claim's clock")
			lent := b.claim(escrow.Claim{Gateway: "g", Account: ofAcme("k"), Seq: seq + 1, Least: 2 * events.Dollar, Need: 2 * events.Dollar, Want: 2 * events.Dollar}).Lent
			if lent == 0 {
				continue
			}
			billed += lent
			if at := read("the event's clock"); at.After(source) {
				source = at
			}
			b.now = read("the total's clock")
			b.spendDated(source, 2)
			if billed > events.Money(len(shown))*5*events.Dollar {
				t.Fatalf("$%s is billed in %v", billed, slices.Sorted(maps.Keys(shown)))
			}
		}
	})
}
