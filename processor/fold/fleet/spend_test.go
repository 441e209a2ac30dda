package fleet

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/seeded"
)

const dollar = int64(events.Dollar)

// expectDays compares the spend topic with lines of day, key, model and dollars.
func (b *bench) expectDays(want ...string) {
	b.t.Helper()
	sums := map[string]int64{}
	for _, day := range b.days {
		for _, hour := range day.Hours {
			sums[fmt.Sprintf("%s %s/%s", day.Day.Format(time.DateOnly), day.KeyID, day.Model)] += hour.Spent
		}
	}
	var got []string
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		got = append(got, fmt.Sprint(name, " ", float64(sums[name])/1e9))
	}
	if !slices.Equal(got, want) {
		b.t.Errorf("got %q, want %q", got, want)
	}
}

func (b *bench) expectSpent(keyID string, reset escrow.Reset, dollars events.Money) {
	b.t.Helper()
	window, _ := b.balances.Of(ofAcme(keyID)).WindowAt(reset, b.now)
	if window.Spent != dollars*events.Dollar {
		b.t.Errorf("%q has spent $%s (%s), want $%d", keyID, window.Spent, reset, dollars)
	}
}

func (b *bench) adjust(a Adjustment) {
	b.fold.Adjust(b.policy, a, b.now.UnixMilli())
	b.step()
}

func (b *bench) use(keyID, model string, dollars events.Money) {
	b.count(1, events.Event{KeyID: keyID, Model: model}, session.Output{Spend: dollars * events.Dollar})
}

// version1 is a total as version 1 wrote it.
func version1(keyID string, at time.Time, nano int64) []byte {
	return fmt.Appendf(nil, `{"version":1,"kind":"spend","tenant":"acme","key_id":%q,"source":0,"counts":{"nano":%d},"clock":%d,"next":1}`, keyID, nano, at.UnixMilli())
}

func (b *bench) storeTally(total []byte) {
	b.tally.Store.Put(b.tally.key(must(DecodeTotal(total)).Subject), total)
}

func (b *bench) deliver(total []byte) {
	b.fold.Add(b.policy, must(DecodeTotal(total)), b.now.UnixMilli())
	b.step()
}

func TestAnAdjustmentCorrectsTheKeyAndItsTenantAndLiftsTheStop(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", noSpikes+"budgets: [{key_id: k, limit_usd: 10}]")
	b.use("k", "m", 15)
	b.use("other", "m", 2)
	b.expect("stop key budget_exhausted", exhausted)
	b.adjust(Adjustment{Account: ofAcme("k"), Change: -12 * dollar})
	b.expect("resume key operator", restored)
	b.expectSpent("k", escrow.Daily, 3)
	b.expectSpent("", escrow.Daily, 5)
	b.expectDays("2026-11-12 k/ -12", "2026-11-12 k/m 15", "2026-11-12 other/m 2")

	b.adjust(Adjustment{Account: ofAcme("k"), Change: 7 * dollar})
	b.expect("stop key budget_exhausted", exhausted)
	b.adjust(Adjustment{Account: ofAcme("k"), Change: -1000 * dollar})
	b.expectSpent("k", escrow.Never, 0)
	b.expectSpent("", escrow.Never, 2)
}

func TestAnEarlierDaysChargeIsNotTakenFromToday(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", noSpikes)
	b.use("k", "m", 50)
	charged := b.now
	b.wait(72 * time.Hour) // Sunday of the same week, by when the fold has forgotten the day
	b.use("k", "m", 5)
	b.adjust(Adjustment{Account: ofAcme("k"), Change: -20 * dollar})
	b.adjust(Adjustment{Account: ofAcme("k"), Change: -3 * dollar, Day: charged})
	for _, keyID := range []string{"k", ""} {
		b.expectSpent(keyID, escrow.Daily, 5)
		b.expectSpent(keyID, escrow.Weekly, 32)
	}
	b.expectDays("2026-11-12 k/ -3", "2026-11-12 k/m 50", "2026-11-15 k/ -20", "2026-11-15 k/m 5")
}

func TestAnAccountThatVersion1FilledIsRescuedAndCountsOn(t *testing.T) {
	for name, checkpointed := range map[string]int64{"the tally was stored full": math.MaxInt64, "the event is folded again and refused": dollar} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, "2026-11-12 09:00", noSpikes+"budgets: [{limit_usd: 100, limit_reset: daily}]")
			b.deliver(version1("other", b.now, 2*dollar))
			b.deliver(version1("k", b.now, math.MaxInt64))
			b.storeTally(version1("k", b.now, checkpointed))
			b.use("k", "", 1) // lost in the full account
			b.records = nil
			b.adjust(Adjustment{Account: ofAcme("k"), Change: -math.MaxInt64})
			b.expect("resume tenant operator", restored)
			b.use("k", "", 4)
			b.expectSpent("k", escrow.Daily, 4)
			b.expectSpent("", escrow.Daily, 6)
			b.expectDays("2026-11-12 k/ 4", "2026-11-12 other/ 2")
		})
	}
}

func TestEventsThatVersion1CountedGainAModelAndNothingElse(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", noSpikes)
	b.deliver(version1("k", b.now, 10*dollar))
	b.storeTally(version1("k", b.now, 7*dollar)) // its last checkpoint
	b.use("k", "m", 3)
	b.expectSpent("k", escrow.Never, 10)
	b.expectDays("2026-11-12 k/ 7", "2026-11-12 k/m 3")
	b.use("k", "m", 1)
	b.expectDays("2026-11-12 k/ 7", "2026-11-12 k/m 4")
}

func TestVersion1StateIsDatedFromItsTotalsOrElseItsWindows(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", noSpikes)
	const stored = `{"version":1,"kind":"spend","tenant":"acme","key_id":"k","heard":0,"wake":9223372036854775807,` +
		`"account":{"balance":{"version":1,"tenant":"acme","key_id":"k","seq":9,"windows":{` +
		`"daily":{"start":"2026-11-12T00:00:00Z","spent_usd":3},"weekly":{"start":"2026-11-09T00:00:00Z","spent_usd":8},` +
		`"monthly":{"start":"2026-11-01T00:00:00Z","spent_usd":20},"never":{"spent_usd":120}}}}}`
	b.stored = MemoryStore{Subject{Kind: Spend, Account: ofAcme("k")}.Key(): []byte(stored)}
	b.fold = must(Open(b.stored))
	if !b.fold.Undated() {
		t.Fatal("it passes for dated")
	}
	var history History
	monday := b.now.AddDate(0, 0, -3)
	for _, total := range [][]byte{version1("k", monday, 2*dollar), version1("k", monday, 5*dollar), version1("k", b.now, 3*dollar), version1("k", monday, 5*dollar)} {
		history.Add(must(DecodeTotal(total)))
	}
	b.fold.DateSpend(&history, b.now.UnixMilli())
	b.step()
	if b.fold.Undated() {
		t.Error("the next owner would date it again")
	}
	b.expectDays("1970-01-01 k/ 100", "2026-11-01 k/ 12", "2026-11-09 k/ 5", "2026-11-12 k/ 3")
}

func TestTheDaysOfAKeyAddUpToItsBalance(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		b := newBench(t, "2026-11-28 22:00", noSpikes)
		var sent [][]byte
		var estimated int64
		for range rapid.IntRange(1, 12).Draw(t, "steps") {
			b.wait(rapid.SampledFrom([]time.Duration{0, time.Hour, 60 * time.Hour}).Draw(t, "pause"))
			out := session.Output{Spend: events.Money(rapid.Int64Range(1, 1e12).Draw(t, "cost")), Estimated: rapid.Bool().Draw(t, "estimated")}
			estimated += int64(out.Spend) * oneIf(out.Estimated)
			e := events.Event{Tenant: "acme", KeyID: "k", Model: rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "model")}
			b.tally.Count(&e, &out, b.now.UnixMilli(), 1)
			for _, total := range b.tally.Unsent() {
				sent = append(sent, total.Encode())
				b.deliver(total.Encode())
			}
			b.deliver(rapid.SampledFrom(sent).Draw(t, "redelivery"))
			if rapid.Bool().Draw(t, "adjust") {
				day := b.now.AddDate(0, 0, -rapid.IntRange(0, 5).Draw(t, "days ago"))
				b.adjust(Adjustment{Account: ofAcme("k"), Change: rapid.Int64Range(-2e12, 1e12).Draw(t, "change"), Day: day})
			}
		}
		var sum Amounts
		for _, day := range b.days {
			for _, hour := range day.Hours {
				sum.Spent += hour.Spent
				sum.Estimated += hour.Estimated
			}
		}
		key, tenant := b.balances.Of(ofAcme("k")).Lifetime(), b.balances.Of(ofAcme("")).Lifetime()
		if sum.Spent != int64(key) || tenant != key || sum.Estimated != estimated {
			t.Fatalf("the days hold %+v, the key %d, the tenant %d, and %d was estimated", sum, key, tenant, estimated)
		}
	})
}

func TestAPartAtAnotherModelIsBookedToThatModel(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", noSpikes)
	advisor := policy.Share{Model: "advisor", Cost: 2 * events.Dollar}
	b.count(1, events.Event{Tenant: "acme", KeyID: "k", Model: "m"}, session.Output{Spend: 3 * events.Dollar, OtherModels: []policy.Share{advisor}})
	b.expectSpent("k", escrow.Never, 3)
	b.expectDays("2026-11-12 k/advisor 2", "2026-11-12 k/m 1")
}
