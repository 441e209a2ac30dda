package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/seeded"
)

// A bench is one source and one fleet fold, which is stored and loaded again after every step.
type bench struct {
	t       rapid.TB
	policy  *policy.Policy
	tally   Tally
	fold    *Fold
	stored  MemoryStore
	now     time.Time
	records []events.Control
	ids     map[string]bool
	// What the compacted topics would hold.
	balances Balances
	days     map[string]*DaySpend
	figures  map[string]*events.Alert
}

func newBench(t rapid.TB, at, text string) *bench {
	b := &bench{t: t, stored: MemoryStore{}, tally: Tally{Store: MemoryStore{}}, ids: map[string]bool{}, days: map[string]*DaySpend{}, figures: map[string]*events.Alert{}}
	b.fold = must(Open(b.stored))
	b.now, _ = events.ParseTime(at)
	b.apply(text)
	return b
}

func (b *bench) apply(text string) {
	var err error
	if b.policy, err = policy.Parse("policy", text); err != nil {
		b.t.Fatal(err)
	}
	b.fold.Apply(b.policy, b.now.UnixMilli())
	b.step()
}

func (b *bench) step() {
	for _, total := range b.tally.Unsent() {
		b.fold.Add(b.policy, &total, b.now.UnixMilli())
	}
	out, reports := b.fold.Take(), b.fold.TakeReports()
	b.records = append(b.records, out.Control...)
	for _, key := range out.Deleted {
		_, _ = b.balances.Add(&stream.Record{Key: key})
	}
	for _, balance := range out.Balances {
		b.balances.Put(must(escrow.DecodeBalance(balance.Encode())))
	}
	for _, day := range reports.Spend {
		b.days[string(day.Key())] = must(DecodeDaySpend(day.Encode()))
	}
	for _, alert := range reports.Alerts {
		b.figures[alert.Name] = alert
	}
	b.fold.Save()
	b.fold = must(Open(b.stored))
	b.tally.Save()
	b.tally = Tally{Store: b.tally.Store, minute: b.tally.minute}
}

func everyAccount(events.Account) bool { return true }

func ofAcme(keyID string) events.Account { return events.Account{Tenant: "acme", KeyID: keyID} }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (b *bench) count(times int, e events.Event, out session.Output) {
	e.Tenant = cmp.Or(e.Tenant, "acme")
	e.KeyID = cmp.Or(e.KeyID, "k")
	for range times {
		b.tally.Count(&e, &out, b.now.UnixMilli(), 1)
	}
	b.step()
}

func (b *bench) spend(dollars events.Money) {
	b.count(1, events.Event{}, session.Output{Spend: dollars * events.Dollar})
}

// wait gives the fold a tick only when it asks for one.
func (b *bench) wait(d time.Duration) {
	for b.now = b.now.Add(d); b.fold.Wake() <= b.now.UnixMilli(); b.step() {
		b.fold.Tick(b.policy, b.fold.Wake())
	}
}

func (b *bench) expect(want ...string) {
	b.t.Helper()
	var got []string
	for _, r := range b.records {
		if b.ids[r.ID()] {
			b.t.Errorf("an id came twice: %+v", r)
		}
		if b.ids[r.ID()] = true; r.Alert != nil {
			got = append(got, fmt.Sprint(r.Alert.Name, " ", r.Alert.Status, " ", r.Alert.Severity))
		} else if c := r.Command; c.Until.IsZero() {
			got = append(got, fmt.Sprint(c.Action, " ", c.Scope, " ", c.Reason))
		} else {
			got = append(got, fmt.Sprint(c.Action, " ", c.Scope, " until ", c.Until.Format(time.DateTime)))
		}
	}
	if b.records = nil; !slices.Equal(got, want) {
		b.t.Fatalf("at %s: got %q, want %q", b.now, got, want)
	}
}

const (
	exhausted = "budget_exhausted firing critical"
	restored  = "budget_exhausted resolved critical"
	noSpikes  = "alerts: {spend_spike: off}\n"
)

func TestAStopLiftsWhenItsWindowEnds(t *testing.T) {
	for _, c := range []struct{ name, reset, from, until string }{
		{"midnight", "daily", "2026-11-12 23:59:59", "2026-11-13 00:00:00"},
		{"Monday", "weekly", "2026-11-09 00:00:00", "2026-11-16 00:00:00"},
		{"Monday across a year", "weekly", "2027-01-03 12:00:00", "2027-01-04 00:00:00"},
		{"the 1st", "monthly", "2026-12-31 10:00:00", "2027-01-01 00:00:00"},
		{"into 29 February", "daily", "2028-02-28 10:00:00", "2028-02-29 00:00:00"},
		{"through 29 February", "monthly", "2028-02-28 10:00:00", "2028-03-01 00:00:00"},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := newBench(t, c.from, "alerts: {spend_spike: off, budget_forecast: off}\nbudgets: [{key_id: '*', limit_usd: 10, warn_at: [0.8], limit_reset: "+c.reset+"}]")
			b.spend(7)
			b.expect()
			b.spend(1)
			b.expect("budget_warning firing warning")
			b.spend(2)
			b.spend(5)
			b.expect("stop key until "+c.until, exhausted)
			until, _ := events.ParseTime(c.until)
			b.wait(until.Sub(b.now) - time.Millisecond)
			b.expect()
			b.wait(time.Millisecond)
			b.expect("resume key new_window", "budget_warning resolved warning", restored)
			b.spend(7)
			b.expect()
		})
	}
}

func TestBYOKCountsUnlessLeftOut(t *testing.T) {
	for text, want := range map[string][]string{"": {"stop tenant budget_exhausted", exhausted}, ", include_byok_in_limit: false": nil} {
		b := newBench(t, "2026-11-12", "budgets: [{limit_usd: 10"+text+"}]")
		b.count(1, events.Event{}, session.Output{Spend: 12 * events.Dollar, BYOKSpend: 3 * events.Dollar})
		b.expect(want...)
	}
}

func TestGrantsAndPoliciesLiftAndRestoreAStop(t *testing.T) {
	const ten, stop = "budgets: [{key_id: k, limit_usd: 10}]\n", "stop key budget_exhausted"
	b := newBench(t, "2026-11-12", "")
	b.spend(12)
	b.apply(ten)
	b.expect(stop, exhausted)
	b.apply("budgets: [{key_id: k, limit_usd: 20}]")
	b.expect("resume key limit_raised", restored)
	b.apply(ten)
	b.expect(stop, exhausted)
	b.apply(ten + "enforce: false")
	b.expect("resume key limit_raised", "observe key budget_exhausted", "budget_exhausted firing info", restored)
	b.apply(ten)
	b.expect(stop, exhausted, "budget_exhausted resolved info")
	b.fold.Grant(b.policy, Grant{Account: ofAcme("k"), Amount: 5 * events.Dollar}, b.now.UnixMilli())
	b.step()
	b.expect("resume key operator", restored)
	b.spend(3)
	b.expect(stop, exhausted)
}

func TestTheStopLastsAsLongAsAnyBudgetIsSpent(t *testing.T) {
	b := newBench(t, "2026-11-12", noSpikes+"budgets: [{limit_usd: 10, limit_reset: daily}, {limit_usd: 12, limit_reset: monthly}]")
	b.spend(10)
	b.spend(2)
	b.wait(24 * time.Hour)
	b.expect("stop tenant until 2026-11-13 00:00:00", exhausted, "stop tenant until 2026-12-01 00:00:00", exhausted, restored)
}

func TestEachAlertFiresOnceAndResolves(t *testing.T) {
	for _, c := range []struct {
		want  string
		event events.Event
		out   session.Output
	}{
		{"session_stopped % warning", events.Event{}, session.Output{Stopped: true}},
		{"tool_failing % critical", events.Event{}, session.Output{Tool: "t", Failed: true, NewlyFailing: true}},
		{"tool_failing % critical", events.Event{}, session.Output{Tool: "t", NewlyLooping: true}},
		{"provider_limit % critical", events.Event{Type: events.ProviderError, Status: "402"}, session.Output{}},
		{"provider_limit % warning", events.Event{Type: events.ProviderError, LimitSource: "openrouter_in_flight_budget"}, session.Output{}},
		{"unpriced_model % warning", events.Event{}, session.Output{Unpriced: true, UnpricedModel: "m"}},
		{"estimated_usage % warning", events.Event{Model: "m"}, session.Output{Unreported: true}},
	} {
		b := newBench(t, "2026-11-12 23:30", "")
		for range 60 {
			b.count(50, c.event, c.out)
			b.wait(4 * time.Minute)
		}
		b.expect(strings.Replace(c.want, "%", "firing", 1))
		b.wait(72 * time.Hour)
		b.expect(strings.Replace(c.want, "%", "resolved", 1))
		for key, value := range b.stored {
			if key != versionKey && !Expired([]byte(key), value, b.now.Add(48*time.Hour).UnixMilli()) {
				t.Errorf("%q is still remembered", key)
			}
		}
	}
}

func TestWhatIsOrdinaryIsQuiet(t *testing.T) {
	b := newBench(t, "2026-11-12", "")
	b.count(1000, events.Event{}, session.Output{Tool: "grep", Succeeded: true})
	b.count(100, events.Event{}, session.Output{Tool: "grep", Failed: true, NewlyFailing: true})
	b.count(500, events.Event{}, session.Output{Tool: "one session's", Failed: true})
	b.count(5, events.Event{Type: events.ProviderError, Status: "500"}, session.Output{})
	for range 60 { // an hour's backlog, which reaches the fleet fold all at once
		b.tally.Count(&events.Event{Tenant: "acme", KeyID: "k"}, &session.Output{Spend: 10 * events.Dollar}, b.now.UnixMilli(), 1)
		b.now = b.now.Add(time.Minute)
	}
	b.step()
	b.expect()
	b.spend(260)
	b.spend(100)
	b.wait(time.Hour)
	b.expect("spend_spike firing warning", "spend_spike resolved warning")
}

func TestRedeliveredTotalsCountOnce(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		p, fold, clock := policy.Default(), New(), time.Date(2028, 2, 27, 20, 0, 0, 0, time.UTC).UnixMilli()
		tallies := []*Tally{{Source: 0}, {Source: 1}, {Source: 2}}
		var sent [][]byte
		var all, today events.Money
		deliver := func(data []byte) {
			total, err := DecodeTotal(data)
			if err != nil {
				t.Fatal(err)
			}
			fold.Add(p, total, clock)
		}
		flush := func(tally *Tally) {
			for _, total := range tally.Unsent() {
				sent = append(sent, total.Encode())
				deliver(sent[len(sent)-1])
				deliver(rapid.SampledFrom(sent).Draw(t, "redelivery"))
			}
		}
		for range rapid.IntRange(1, 60).Draw(t, "events") {
			pause := rapid.SampledFrom([]int64{0, 10, 70_000, 5 * 3600_000}).Draw(t, "pause")
			if (clock+pause)/dayMillis > clock/dayMillis {
				today = 0
			}
			clock += pause
			tally, cost := rapid.SampledFrom(tallies).Draw(t, "source"), events.Money(rapid.Int64Range(1, 1e15).Draw(t, "cost"))
			tally.Count(&events.Event{Tenant: "acme", KeyID: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "key")}, &session.Output{Spend: cost}, clock, 1)
			if all, today = all+cost, today+cost; rapid.Bool().Draw(t, "flush") {
				flush(tally)
			}
		}
		for _, tally := range tallies {
			flush(tally)
		}
		balance, err := escrow.DecodeBalance(fold.find(Subject{Kind: Spend, Account: ofAcme("")}).Books.Balance.Encode())
		if err != nil || balance.Windows[escrow.Never].Spent != all || balance.Windows[escrow.Daily].Spent != today {
			t.Fatalf("%+v, want %s and %s today (%v)", balance, all, today, err)
		}
	})
}
