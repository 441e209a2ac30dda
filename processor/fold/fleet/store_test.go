package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
)

func TestIdleAccountsLeaveMemoryAndStillCount(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", noSpikes+"budgets: [{key_id: '*', limit_usd: 10, limit_reset: daily}]")
	const keys = 2 * decodedRoom
	for range 2 {
		for n := range keys {
			b.tally.Count(&events.Event{Tenant: "acme", KeyID: fmt.Sprint("k", n)}, &session.Output{Spend: events.Dollar}, b.now.UnixMilli(), 1)
			for _, total := range b.tally.Unsent() {
				b.fold.Add(b.policy, &total, b.now.UnixMilli())
			}
			b.tally.Save()
			if held := len(b.fold.subjects) + b.fold.timers.Len() + len(b.tally.totals); held > 2*decodedRoom+10 {
				t.Fatalf("%d are in memory", held)
			}
		}
	}
	b.use("k7", "", 1)
	b.expectSpent("k0", escrow.Daily, 2)
	b.expectSpent("", escrow.Daily, 2*keys+1)
	if b.fold.Wake() != Never {
		t.Error("an idle account asks to be woken")
	}
	b.apply(noSpikes + "budgets: [{key_id: '*', limit_usd: 3}]")
	b.expect("stop key budget_exhausted", exhausted)
}

func TestAnAccountThatHoldsNothingIsDeleted(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", noSpikes+"budgets: [{key_id: '*', limit_usd: 10, limit_reset: daily}]")
	b.use("spender", "", 1)
	b.use("refunded", "", 10)
	b.adjust(Adjustment{Account: ofAcme("refunded"), Change: -10 * dollar})
	b.fold.Claim(b.policy, &escrow.Claim{Gateway: "g", Account: events.Account{Tenant: "zeta", KeyID: "unused"}, Seq: 1, Want: events.Dollar}, b.now.UnixMilli())
	b.step()
	accounts := func() (names []string) {
		for balance := range b.balances.All(everyAccount) {
			if b.stored[Subject{Kind: Spend, Account: balance.Account}.Key()] == nil {
				t.Errorf("%+v is published and not stored", balance)
			}
			names = append(names, balance.Tenant+"/"+balance.KeyID)
		}
		slices.Sort(names)
		return names
	}
	b.wait(34 * 24 * time.Hour)
	if got := accounts(); len(got) != 5 {
		t.Fatalf("only %q are left while a total may still come again", got)
	}
	b.wait(3 * 24 * time.Hour)
	if got := accounts(); !slices.Equal(got, []string{"acme/", "acme/spender"}) {
		t.Errorf("%q are left", got)
	}
	for key := range b.stored {
		if strings.HasPrefix(key, timerTag) || strings.HasPrefix(key, "spend\xffzeta") {
			t.Errorf("%q is still stored", key)
		}
	}
	b.use("refunded", "", 2)
	b.expectSpent("refunded", escrow.Never, 2)
}

// FuzzRecords folds whatever decodes as a total or a claim, and opens the state again.
func FuzzRecords(f *testing.F) {
	f.Add([]byte(`{"version":1,"kind":"spend","tenant":"acme","key_id":"k","source":0,"counts":{"nano":9223372036854775807},"clock":1794474000000,"next":1}`))
	for _, total := range []Total{
		{Subject: Subject{Kind: Model, Account: ofAcme("k"), Name: "m"}, Round: 1, Counts: Counts{Nano: 5, Catches: Catches{Stops: 1}}, Clock: 1794474000000},
		{Subject: Subject{Kind: Tool, Name: "t"}, Counts: Counts{Count: 50, Failing: 50}, Sessions: []events.AlertSession{{Tenant: "a", ID: "s", Cost: 1}}},
		{Subject: Subject{Kind: Spend, Account: ofAcme("")}, Counts: Counts{Nano: 1}, Clock: 9e18},
	} {
		f.Add(total.Encode())
	}
	f.Add([]byte(`{"version":2,"gateway":"g","tenant":"acme","key_id":"k","seq":1,"in_use_usd":1,"need_usd":2,"want_usd":30}`))
	p := must(policy.Parse("policy", "budgets: [{key_id: '*', limit_usd: 10, limit_reset: daily, warn_at: [0.5]}, {limit_usd: 15}]"))
	f.Fuzz(func(t *testing.T, data []byte) {
		const clock = 1794474000000
		store := MemoryStore{}
		fold := must(Open(store))
		if total, err := DecodeTotal(data); err == nil {
			fold.Add(p, total, clock)
		}
		if claim, err := escrow.DecodeClaim(data); err == nil {
			fold.Claim(p, claim, clock)
		}
		for _, balance := range fold.Take().Balances {
			must(escrow.DecodeBalance(balance.Encode()))
		}
		for _, day := range fold.TakeReports().Spend {
			must(DecodeDaySpend(day.Encode()))
		}
		fold.Save()
		fold = must(Open(store))
		fold.Apply(p, clock+40*dayMillis)
		if fold.Err() != nil {
			t.Fatal(fold.Err())
		}
		_, _ = escrow.DecodeBalance(data)
		_, _ = DecodeDaySpend(data)
	})
}

// FuzzState folds on from whatever decodes as a stored subject.
func FuzzState(f *testing.F) {
	const text = "budgets: [{key_id: '*', limit_usd: 10, limit_reset: daily, warn_at: [0.5]}, {limit_usd: 15}]"
	b := newBench(f, "2026-11-12 09:00", text)
	b.fold.Claim(b.policy, &escrow.Claim{Gateway: "g", Account: ofAcme("k"), Seq: 1, Want: events.Dollar}, b.now.UnixMilli())
	b.count(1, events.Event{SessionID: "s", Model: "m"}, session.Output{Spend: 11 * events.Dollar, Unpriced: true})
	for _, key := range slices.Sorted(maps.Keys(b.stored)) {
		f.Add(b.stored[key])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := decodeSubject(data)
		if err != nil {
			return
		}
		clock := b.now.UnixMilli()
		fold := must(Open(MemoryStore{s.Key(): data}))
		fold.DateSpend(&History{}, clock)
		fold.Add(b.policy, &Total{Version: formatVersion, Subject: s.Subject, Source: 1, Counts: Counts{Count: 1, Nano: 1}, Clock: clock}, clock)
		fold.Claim(b.policy, &escrow.Claim{Gateway: "g", Account: s.Account, Seq: 2, Want: events.Dollar}, clock)
		fold.Apply(b.policy, clock+40*dayMillis)
		fold.Save()
		if _, err := Open(fold.store); err != nil || fold.Err() != nil {
			t.Fatal(err, fold.Err())
		}
	})
}
