package ops

import (
	"cmp"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/seeded"
)

func dailyLimit(t testing.TB, dollars int) *policy.Policy {
	p, err := policy.Parse("policy", fmt.Sprintf("budgets: [{key_id: '*', limit_usd: %d, limit_reset: daily}]", dollars))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// put adds the balance of a key that has spent only on one day.
func (b *budgetBook) put(t testing.TB, keyID string, at time.Time, spent events.Money) {
	balance := escrow.Balance{Version: 1, Account: events.Account{Tenant: "acme", KeyID: keyID}, Clock: at.UnixMilli(), Seq: at.UnixMicro(), Windows: map[escrow.Reset]escrow.Window{}}
	for _, reset := range escrow.Resets() {
		start, _ := reset.Window(at)
		balance.Windows[reset] = escrow.Window{Start: start, Spent: spent}
	}
	if err := b.Add(&stream.Record{Value: balance.Encode()}); err != nil {
		t.Fatal(err)
	}
}

func TestHoldsFollowSpendPoliciesAndWindows(t *testing.T) {
	var book budgetBook
	expect := func(p *policy.Policy, now time.Time, want ...string) {
		t.Helper()
		var got []string
		for _, account := range slices.SortedFunc(maps.Keys(book.holds(p, now).by), events.Account.Compare) {
			got = append(got, account.KeyID)
		}
		if !slices.Equal(got, want) {
			t.Errorf("at %s, %q are held, want %q", now, got, want)
		}
	}
	ten := dailyLimit(t, 10)
	book.put(t, "a", november(11, 9, 0), 10*events.Dollar)
	book.put(t, "b", november(11, 9, 0), 5*events.Dollar)
	expect(ten, november(11, 9, 0), "a")
	book.put(t, "c", november(11, 9, 1), 12*events.Dollar)
	book.put(t, "a", november(11, 9, 1), events.Dollar)
	book.put(t, "a", november(11, 9, 0), 10*events.Dollar) // a former owner's late write
	expect(ten, november(11, 9, 1), "c")
	five := dailyLimit(t, 5)
	expect(five, november(11, 9, 1), "b", "c")
	expect(five, november(12, 0, 0))
}

func TestAShortlistIsTheHeadOfTheSortedValues(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		values := rapid.SliceOf(rapid.IntRange(0, 20)).Draw(t, "values")
		list := shortlist[int]{limit: rapid.IntRange(0, 5).Draw(t, "limit"), compare: cmp.Compare[int]}
		for _, value := range values {
			list.offer(value)
		}
		slices.Sort(values)
		if want := values[:min(len(values), list.limit)]; !slices.Equal(list.values, want) {
			t.Fatalf("got %v, want %v", list.values, want)
		}
	})
}

// BenchmarkConsoleKeys measures what a console holds of keys that each spent on one model and day,
// and how long its front page searches them.
func BenchmarkConsoleKeys(b *testing.B) {
	const keys = 100_000
	var budgets budgetBook
	var spend spendBook
	for n := range keys {
		keyID := fmt.Sprint("user-", n)
		budgets.put(b, keyID, november(11, 9, 0), events.Money(1e7+n))
		spend.putDay(b, keyID, "", 11, 2, 0)
		spend.putDay(b, keyID, "gpt-4.1", 11, 1, int64(1e7+n), 9)
	}
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	p := dailyLimit(b, 1)
	for b.Loop() {
		budgets.eachBudget(events.Account{}, p, november(11, 9, 0), func(Budget) {})
		spend.query(SpendQuery{By: []Dimension{ByHour, ByTenant, ByKey}, MostKeys: 200})
	}
	b.ReportMetric(float64(memory.HeapAlloc)/keys, "bytes/key")
}

func TestATeamHoldsItsKeysAndAModelOnlyThoseThatOverranIt(t *testing.T) {
	p, err := policy.Parse("policy", "budgets: [{key_id: 'eng-*', shared: true, limit_usd: 1}, {model: opus, limit_usd: 1}, {limit_usd: 1, enforce: false}]")
	if err != nil {
		t.Fatal(err)
	}
	team, opus := events.Account{Tenant: "acme", KeyID: "eng-*", Shared: true}, events.Account{Tenant: "acme", Model: "opus"}
	spent := map[escrow.Reset]escrow.Window{escrow.Never: {Spent: events.Dollar}}
	var book budgetBook
	for _, account := range []events.Account{team, opus, team.WholeTenant()} {
		book.Put(&escrow.Balance{Account: account, Windows: spent})
	}
	book.Put(&escrow.Balance{Account: events.Account{Tenant: "acme", KeyID: "direct"}, Overran: []events.Account{opus}})
	holds := book.holds(p, november(11, 9, 0))
	for keyID, want := range map[string]events.Account{"eng-new": team, "direct": opus, "sales": {}} {
		if got := cmp.Or(holds.On("acme", keyID), &Budget{}); got.Account != want {
			t.Errorf("%s is held by %+v, want %+v", keyID, got.Account, want)
		}
	}
	if held := holds.On("zeta", "eng-new"); held != nil {
		t.Errorf("another tenant's key is held by %+v", held)
	}
}
