package fleet

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/test/seeded"
)

const (
	forecast   = "budget_forecast firing warning"
	noForecast = "budget_forecast resolved warning"
)

// perDay is the rate that the readers of the balances topic see.
func (b *bench) perDay(keyID string) events.Money {
	return b.balances.Of(ofAcme(keyID)).Paces[0].PerDay(b.now)
}

func TestABudgetThatWillRunOutEarlySaysWhenUntilTheSpendingSlows(t *testing.T) {
	b := newBench(t, "2026-11-02 00:00", noSpikes+"budgets: [{limit_usd: 1000, limit_reset: monthly, timezone: Europe/Berlin}]")
	for range 8 { // $24 a day lasts the month
		b.spend(12)
		b.wait(12 * time.Hour)
	}
	b.expect()
	for range 4 {
		b.spend(60)
		b.wait(12 * time.Hour)
	}
	b.expect(forecast)
	if summary := b.figures[events.AlertBudgetForecast].Summary; !strings.Contains(summary, "it will run out on 1") || !strings.Contains(summary, "before its reset on 1 Dec 00:00 CET") {
		t.Errorf("it says: %s", summary)
	}
	b.wait(7 * 24 * time.Hour)
	b.expect(noForecast)
	if ended := b.figures[events.AlertBudgetForecast]; ended.Figures["spent_usd"] != "336" {
		t.Errorf("it ended as %+v", ended)
	}
}

func TestNeitherABurstNorAnAdjustmentIsForecast(t *testing.T) {
	b := newBench(t, "2026-11-12 01:00", noSpikes+"budgets: [{key_id: k, limit_usd: 100, limit_reset: daily}]")
	adjust := func(dollars int64) {
		b.fold.Adjust(b.policy, Adjustment{Account: ofAcme("k"), Change: dollars * int64(events.Dollar)}, b.now.UnixMilli())
		b.step()
	}
	b.spend(30)
	b.wait(10 * time.Minute)
	b.spend(30)
	if rate := b.perDay("k"); rate != 24*60*events.Dollar {
		t.Errorf("the burst is %s a day", rate)
	}
	adjust(-60)
	b.wait(time.Hour)
	adjust(50)
	b.spend(1)
	b.expect()
}

func TestAForecastThatCameTrueLastsUntilTheReset(t *testing.T) {
	b := newBench(t, "2026-11-12 01:00", noSpikes+"budgets: [{key_id: k, limit_usd: 30, limit_reset: daily}]")
	for range 3 {
		b.spend(10)
		b.wait(time.Hour)
	}
	b.expect(forecast, "stop key until 2026-11-13 00:00:00", exhausted)
	b.wait(19 * time.Hour)
	b.expect()
	b.wait(2 * time.Hour)
	b.expect("resume key new_window", restored, noForecast)
	const want = "This has ended. Key k of tenant acme has spent $0.00 of its daily budget of $30.00. Before that: Key k of tenant acme has spent $30.00"
	if ended := b.figures[events.AlertBudgetExhausted]; ended.Figures["spent_usd"] != "0" || !strings.HasPrefix(ended.Summary, want) {
		t.Errorf("it ended as %+v", ended)
	}
}

func TestSteadySpendingIsItsOwnRateAcrossResets(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		budget := escrow.Budget{Limit: events.MaxMoney, Reset: rapid.SampledFrom(escrow.Resets()).Draw(t, "reset").In("America/Havana")}
		now := time.Unix(rapid.Int64Range(1.7e9, 1.9e9).Draw(t, "start"), 0)
		each := events.Money(rapid.Int64Range(1e6, 1e11).Draw(t, "amount"))
		standing := escrow.Standing{Budget: budget}
		pace := escrow.NewPace(standing)
		for range rapid.IntRange(300, 3000).Draw(t, "payments") {
			now = now.Add(5 * time.Minute)
			if start, _ := budget.Reset.Window(now); !start.Equal(standing.Start) {
				standing.Start = start
				standing.Spent = 0
			}
			standing.Spent += each
			pace.Follow(standing, now, true)
		}
		if ratio := float64(pace.PerDay(now)) / float64(288*each); ratio < 0.99 || ratio > 1.05 {
			t.Fatalf("the rate is %f of the truth: %+v", ratio, pace)
		}
		if rate := pace.PerDay(now.Add(6 * 24 * time.Hour)); rate != 0 {
			t.Fatalf("it is still %s after six idle days", rate)
		}
	})
}
