package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/test/seeded"
)

var (
	engineers = events.Account{Tenant: "acme", KeyID: "eng-*", Shared: true}
	allOpus   = events.Account{Tenant: "acme", Model: "opus-*"}
)

// expectCommands passes over the alerts.
func (b *bench) expectCommands(want ...string) {
	b.t.Helper()
	var got []string
	for _, r := range b.records {
		if c := r.Command; c != nil {
			got = append(got, fmt.Sprint(c.Action, " ", c.Scope, " ", c.KeyID, " ", c.Reason))
		}
	}
	b.records = nil
	if !slices.Equal(got, want) {
		b.t.Fatalf("at %s: got %q, want %q", b.now, got, want)
	}
}

func (b *bench) grant(account events.Account, dollars events.Money) {
	b.fold.Grant(b.policy, Grant{Account: account, Amount: dollars * events.Dollar}, b.now.UnixMilli())
	b.step()
}

// standings describes what readers of the balances topic see of each budget that has been spent from.
func (b *bench) standings() (lines []string) {
	for balance := range b.balances.All(everyAccount) {
		for _, s := range b.policy.Standings(balance, b.now) {
			if s.Spent > 0 {
				lines = append(lines, fmt.Sprintf("%s, %s: %s of %s", s.Account.Who(), s.Budget.Reset, s.Spent, s.Limit))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func (b *bench) expectStandings(want ...string) {
	b.t.Helper()
	if got := b.standings(); !slices.Equal(got, want) {
		b.t.Fatalf("at %s: got %q, want %q", b.now, got, want)
	}
}

// lentFor has a gateway ask for all that it can get, under some model globs.
func (b *bench) lentFor(gateway, keyID, models string) events.Money {
	b.now = b.now.Add(time.Millisecond)
	all := 1000 * events.Dollar
	c := escrow.Claim{Gateway: gateway, Account: ofAcme(keyID), Seq: b.now.UnixMilli(), Need: all, Want: all}
	c.Model = models
	b.claim(c)
	return b.balances.Of(ofAcme(keyID)).Allowances[c.Holder()].Lent / events.Dollar
}

func TestATeamStopsEachOfItsKeysAndNoOther(t *testing.T) {
	const team = noSpikes + "budgets: [{key_id: 'eng-*', shared: true, limit_usd: 10, limit_reset: daily, timezone: Europe/Berlin}]"
	stop := func(keyID string) string { return "stop key " + keyID + " budget_exhausted" }
	b := newBench(t, "2026-11-12 22:00", team)
	b.use("eng-a", "m", 4)
	b.use("sales", "m", 40)
	b.expectCommands()
	b.use("eng-b", "m", 6)
	if c := b.records[0].Command; c.Until.Format(time.DateTime) != "2026-11-12 23:00:00" || !strings.Contains(c.Evidence, "team eng-*") {
		t.Errorf("the stop is %+v", c)
	}
	b.expectCommands(stop("eng-b"), stop("eng-a"))
	b.use("eng-new", "m", 1)
	b.expectCommands(stop("eng-new"))

	b.grant(engineers, 5)
	b.expectCommands("resume key eng-a operator", "resume key eng-b operator", "resume key eng-new operator")
	b.use("eng-a", "m", 4)
	b.expectCommands(stop("eng-a"), stop("eng-b"), stop("eng-new"))
	b.adjust(Adjustment{Account: ofAcme("eng-a"), Change: -dollar})
	b.expectCommands("resume key eng-a operator", "resume key eng-b operator", "resume key eng-new operator")
	b.use("eng-a", "m", 1)
	b.records = nil
	b.wait(time.Hour)
	b.expectCommands("resume key eng-a new_window", "resume key eng-b new_window", "resume key eng-new new_window")

	b.use("eng-a", "m", 10)
	b.records = nil
	b.apply(noSpikes)
	b.expectCommands("resume key eng-a limit_raised", "resume key eng-b limit_raised", "resume key eng-new limit_raised")
	if b.balances.Of(engineers) != nil || b.figures[events.AlertBudgetExhausted].Status != events.Resolved {
		t.Error("the team's account or its alert has outlived its budget")
	}
	b.apply(team)
	b.expectCommands(stop("eng-a"), stop("eng-b"), stop("eng-new"))
}

func TestAModelsBudgetStopsOnlyKeysThatOverrunItWithNoGateway(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", noSpikes+"budgets: [{model: 'opus-*', limit_usd: 10}]")
	b.use("earlier", "opus-4", 1)
	b.lentFor("g", "proxied", "opus-*")
	b.use("proxied", "opus-4", 9)
	b.use("direct", "haiku", 50)
	b.expectCommands()
	b.use("direct", "opus-5", 1)
	b.expectCommands("stop key direct budget_exhausted")
	b.grant(allOpus, 5)
	b.expectCommands("resume key direct operator")
	b.use("proxied", "opus-4", 4)
	b.expectCommands()
}

func TestAnAllowanceFitsEveryAccountThatSelectsIt(t *testing.T) {
	const teams = noSpikes + "budgets:\n- {key_id: 'eng-*', shared: true, limit_usd: 10}\n- {model: 'opus-*', limit_usd: 4}\n"
	b := newBench(t, "2026-11-12 09:00", teams)
	b.use("eng-a", "opus-4", 1)
	got := []events.Money{b.lentFor("g", "eng-a", "opus-*"), b.lentFor("g", "sales", "opus-*"), b.lentFor("g", "eng-a", ""), b.lentFor("h", "eng-b", "")}
	// A team that is made now starts with what its keys have spent, and what they hold.
	b.apply(teams + "- {key_id: '*', shared: true, limit_usd: 12, limit_reset: daily, timezone: Asia/Tokyo}")
	got = append(got, b.lentFor("h", "sales", ""))
	if want := []events.Money{3, 0, 6, 0, 2}; !slices.Equal(got, want) {
		t.Errorf("they were lent %v, want %v", got, want)
	}

	b.claim(escrow.Claim{Gateway: "g", Account: events.Account{Tenant: "acme", KeyID: "eng-a", Model: "opus-*"}, InUse: 3 * events.Dollar, Ended: true})
	b.claim(escrow.Claim{Gateway: "g", Account: ofAcme("eng-a"), Ended: true})
	before := b.lentFor("h", "eng-b", "opus-*")
	b.release("g")
	if after := b.lentFor("h", "eng-b", "opus-*"); before != 0 || after != 3 {
		t.Errorf("$%d was lent while $3 were unaccounted for, and $%d after their release", before, after)
	}
}

func TestAnAllowanceEndsAtALocalMidnight(t *testing.T) {
	b := newBench(t, "2026-11-12 18:29:40", "budgets: [{key_id: '*', shared: true, limit_usd: 10, limit_reset: daily, timezone: Asia/Kolkata}]")
	all := 1000 * events.Dollar
	if life := b.claim(escrow.Claim{Gateway: "gone", Account: ofAcme("a"), Seq: 1, Need: all, Want: all}).Life(); life != 20*time.Second {
		t.Errorf("it may be used for %s", life)
	}
	b.wait(25 * time.Second)
	b.expectLent("alive", "b", 0)
	b.wait(escrow.Silence)
	b.expectLent("alive", "b", 10)
}

func TestEachBudgetHasItsOwnSwitch(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", noSpikes+"enforce: false\nbudgets: [{key_id: k, limit_usd: 5}, {key_id: k, limit_usd: 8, limit_reset: daily, enforce: true}]")
	b.spend(6)
	b.expect("observe key budget_exhausted", "budget_exhausted firing info")
	if a := b.figures[events.AlertBudgetExhausted]; !a.Shadow || !strings.Contains(a.Summary, "in shadow") {
		t.Errorf("the alert is %+v", a)
	}
	b.expectLent("g", "k", 2)
	b.spend(2)
	b.expect("stop key until 2026-11-13 00:00:00", exhausted)
}

func TestAKeysOwnBudgetAddsToThePolicysAndIsAlwaysEnforced(t *testing.T) {
	b := newBench(t, "2026-11-12 14:00", noSpikes+"enforce: false\nbudgets: [{key_id: '*', limit_usd: 100, limit_reset: daily}]")
	set := func(seq int64, budget escrow.KeyBudget) {
		b.fold.SetKeyBudget(b.policy, &escrow.KeyBudgetChange{Tenant: "acme", KeyID: "k", Budget: budget, Seq: seq}, b.now.UnixMilli())
		b.step()
	}
	b.spend(20)
	b.wait(2 * time.Hour) // past midnight in Tokyo
	b.spend(3)
	own := escrow.KeyBudget{Limit: 5 * events.Dollar, Reset: escrow.Daily, Timezone: "Asia/Tokyo"}
	set(1, own)
	b.expectStandings("key k, daily Asia/Tokyo: 3 of 5", "key k, daily: 23 of 100")
	b.expectLent("g", "k", 2)
	b.spend(2)
	b.expectCommands("stop key k budget_exhausted")
	set(2, escrow.KeyBudget{})
	set(1, own) // a late copy
	b.expectCommands("resume key k limit_raised")
}

func TestABudgetKeepsItsGrantInAnotherZoneAndRoundsHalfAnHourUp(t *testing.T) {
	b := newBench(t, "2026-11-12 17:50", noSpikes+"budgets: [{key_id: k, limit_usd: 100, limit_reset: daily}]")
	for _, dollars := range []events.Money{8, 4, 2, 1} { // midnight in Kolkata falls between the second and the third
		b.spend(dollars)
		b.wait(25 * time.Minute)
	}
	b.grant(ofAcme("k"), 7)
	b.apply(noSpikes + "budgets: [{key_id: k, limit_usd: 100, limit_reset: daily, timezone: Asia/Kolkata}]")
	b.expectStandings("key k, daily Asia/Kolkata: 7 of 107")
}

func TestANewBudgetIsNotEasedByTheCorrectionOfAnOlderCharge(t *testing.T) {
	b := newBench(t, "2026-11-02 09:00", noSpikes)
	b.use("a", "m", 50)
	b.wait(72 * time.Hour)
	b.use("a", "m", 5)
	b.use("b", "m", 30)
	b.adjust(Adjustment{Account: ofAcme("a"), Change: -20 * dollar})
	b.adjust(Adjustment{Account: ofAcme("b"), Change: -2 * dollar})
	b.apply(noSpikes + "budgets: [{limit_usd: 100, limit_reset: daily, timezone: Europe/Berlin}, {limit_usd: 100, limit_reset: weekly, timezone: Europe/Berlin}]")
	b.expectStandings("tenant acme, daily Europe/Berlin: 33 of 100", "tenant acme, weekly Europe/Berlin: 63 of 100")
}

// anyBudgets draws budgets that never run out, of every kind of account and window.
func anyBudgets(t *rapid.T) string {
	selectors := []string{"", "key_id: '*', ", "key_id: eng-a, ", "key_id: 'eng-*', shared: true, ", "key_id: '*-a', shared: true, "}
	budgets := map[string]string{}
	for range rapid.IntRange(0, 6).Draw(t, "budgets") {
		name := rapid.SampledFrom(selectors).Draw(t, "keys") +
			rapid.SampledFrom([]string{"", "model: 'opus-*', ", "model: '*-4', "}).Draw(t, "model") +
			"limit_reset: " + string(rapid.SampledFrom(escrow.Resets()).Draw(t, "reset"))
		zone := rapid.SampledFrom([]string{"UTC", "Europe/Berlin", "America/Los_Angeles", "Pacific/Kiritimati"}).Draw(t, "zone")
		budgets[name] = fmt.Sprintf("{%s, timezone: %s, include_byok_in_limit: %t, limit_usd: 9999}", name, zone, rapid.Bool().Draw(t, "byok"))
	}
	return noSpikes + "budgets: [" + strings.Join(slices.Sorted(maps.Values(budgets)), ", ") + "]"
}

func TestABudgetHasWhatItsWindowCostWheneverItIsMade(t *testing.T) {
	type use struct {
		at           time.Time
		keyID, model string
		cost, byok   events.Money
	}
	seeded.Check(t, func(t *rapid.T) {
		b := newBench(t, "2026-10-23 21:10", anyBudgets(t)) // shortly before a change of clocks, and a month's end
		var uses []use
		for range rapid.IntRange(1, 10).Draw(t, "uses") {
			u := use{at: b.now, cost: events.Money(rapid.IntRange(1, 9).Draw(t, "cost")) * events.Dollar}
			u.keyID = rapid.SampledFrom([]string{"eng-a", "eng-b", "sales-a"}).Draw(t, "key")
			u.model = rapid.SampledFrom([]string{"opus-4", "opus-5", "haiku-4"}).Draw(t, "model")
			u.byok = u.cost * events.Money(rapid.IntRange(0, 1).Draw(t, "byok"))
			b.count(1, events.Event{KeyID: u.keyID, Model: u.model}, session.Output{Spend: u.cost, BYOKSpend: u.byok})
			uses = append(uses, u)
			b.wait(time.Duration(rapid.SampledFrom([]int{0, 1, 2, 9, 23, 100, 900}).Draw(t, "hours")) * time.Hour)
			maps.DeleteFunc(b.stored, func(key string, value []byte) bool { return Expired([]byte(key), value, b.fold.Clock()) })
			if rapid.IntRange(0, 2).Draw(t, "new policy") == 0 {
				b.apply(anyBudgets(t))
			}
		}

		want := map[string]events.Money{}
		for _, u := range uses {
			for _, account := range b.policy.Paying(b.policy.For("acme").PayerOf(ofAcme(u.keyID), []string{u.model})) {
				for _, budget := range b.policy.BudgetsOf(account) {
					cost := u.cost
					if !budget.IncludeBYOK {
						cost -= u.byok
					}
					if start, _ := budget.Reset.Window(b.now); !u.at.Before(start) && cost > 0 {
						want[fmt.Sprintf("%s, %s", account.Who(), budget.Reset)] += cost
					}
				}
			}
		}
		var lines []string
		for name, spent := range want {
			lines = append(lines, fmt.Sprintf("%s: %s of 9999", name, spent))
		}
		slices.Sort(lines)
		b.expectStandings(lines...)
	})
}

func TestAKeysTotalComesAfterThoseOfItsModels(t *testing.T) {
	var tally Tally
	for _, model := range []string{"a", "b"} {
		tally.Count(&events.Event{Tenant: "acme", KeyID: "k", Model: model}, &session.Output{Spend: 1}, 0, 1)
	}
	if totals := tally.Unsent(); totals[len(totals)-1].Kind != Spend {
		t.Errorf("a gateway would take spend for counted before its model's budget has it: %+v", totals)
	}
}

func TestDaysThatVersion2ForgotAreRecalledAndCountedOnce(t *testing.T) {
	b := newBench(t, "2026-09-01 09:00", noSpikes)
	b.use("k", "opus-4", 1)
	b.wait(62 * 24 * time.Hour)
	b.use("k", "opus-4", 2)
	b.wait(5 * 24 * time.Hour)
	b.use("k", "opus-4", 4)
	checkpoint, clock := maps.Clone(b.stored), b.now
	b.wait(24 * time.Hour)
	b.use("other", "opus-4", 8) // the spend topic is ahead of the state
	for key, value := range checkpoint {
		if !isSubject([]byte(key)) {
			continue
		}
		if s := must(decodeSubject(value)); s.Kind == Model || s.Kind == dayOfSpend && s.Heard < clock.UnixMilli() {
			delete(checkpoint, key)
		}
	}
	checkpoint[versionKey] = []byte{2}

	b.stored = checkpoint
	b.fold = must(Open(checkpoint))
	var past PastDays
	for _, day := range b.days {
		past.Add(day)
	}
	if !b.fold.Forgetful() {
		t.Fatal("the state is not known to be of version 2")
	}
	b.fold.Recall(&past, clock.UnixMilli())
	b.apply(noSpikes + "budgets: [{model: 'opus-*', limit_usd: 99}, {model: 'opus-*', limit_usd: 99, limit_reset: monthly}]")
	b.expectStandings("tenant acme on opus-*, monthly: 6 of 99", "tenant acme on opus-*, never: 7 of 99")
}

func TestANewBudgetHoldsWhatIsUnaccountedForInItsWindow(t *testing.T) {
	const ever = noSpikes + "budgets:\n- {limit_usd: 100}\n"
	const team = ever + "- {key_id: 'eng-*', shared: true, limit_usd: 10, limit_reset: daily, timezone: Europe/Berlin}\n"
	b := newBench(t, "2026-11-10 09:00", ever)
	b.claim(escrow.Claim{Gateway: "g", Account: ofAcme("eng-old"), Seq: 1, Unaccounted: 5 * events.Dollar})
	b.wait(48 * time.Hour)
	b.claim(escrow.Claim{Gateway: "g", Account: ofAcme("eng-a"), Seq: 2, Unaccounted: 3 * events.Dollar})
	b.apply(team)
	b.apply(team + "- {key_id: other, limit_usd: 1}")
	b.expectLent("h", "eng-b", 7)
	b.release("g")
	b.expectLent("h", "eng-b", 10)
}
