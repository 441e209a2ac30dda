package fleet

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
)

func (b *bench) stop(tenant, id string, dollars events.Money) {
	b.count(1, events.Event{Tenant: tenant, SessionID: id}, session.Output{Stopped: true, Stop: session.Stop{Tool: "fetch"}, Cost: dollars * events.Dollar})
}

func named(alert *events.Alert) (names []string) {
	for _, s := range alert.Sessions {
		names = append(names, fmt.Sprint(s.Tenant, " ", s.ID, " ", s.Tool, " ", s.Cost))
	}
	return names
}

func TestAnAlertNamesItsDearestSessionsAndSpeaksAgainAtThriceTheSize(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", "")
	b.stop("zeta", "theirs", 99)
	b.records = nil
	for n := range 11 {
		b.stop("acme", fmt.Sprint("s", n), events.Money(n*7%11))
	}
	var told []string
	for _, r := range b.records {
		told = append(told, fmt.Sprint(r.Alert.Update, ":", r.Alert.Figures["sessions"]))
		if r.Alert.Incident != b.records[0].Alert.Incident {
			t.Errorf("%+v is another incident", r.Alert)
		}
	}
	if !slices.Equal(told, []string{"0:1", "1:3", "2:9"}) {
		t.Errorf("told %q", told)
	}
	b.expect(slices.Repeat([]string{"session_stopped firing warning"}, 3)...)
	latest := b.figures[events.AlertSessionStopped]
	if got := named(latest); latest.Figures["sessions"] != "11" || !slices.Equal(got, []string{"acme s3 fetch 10", "acme s6 fetch 9", "acme s9 fetch 8"}) {
		t.Errorf("the latest figures are %v, of %q", latest.Figures, got)
	}

	b.wait(time.Hour)
	if status := b.figures[events.AlertSessionStopped].Status; status != events.Resolved {
		t.Errorf("the latest record is %s", status)
	}
	b.stop("acme", "later", 1)
	if got := named(b.figures[events.AlertSessionStopped]); !slices.Equal(got, []string{"acme later fetch 1"}) {
		t.Errorf("the next incident names %q", got)
	}
}

func TestABudgetsAlertNamesWhoSpentAndFollowsTheSpend(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", "budgets: [{limit_usd: 10}]")
	spend := func(id string, dollars events.Money) {
		b.count(1, events.Event{SessionID: id}, session.Output{Spend: dollars * events.Dollar, Cost: dollars * events.Dollar, SessionTool: "search"})
	}
	spend(events.Unattached+"k", 6)
	spend("s1", 4)
	spend("s2", 5)
	b.expect("stop tenant budget_exhausted", exhausted)
	latest := b.figures[events.AlertBudgetExhausted]
	if got := named(latest); latest.Figures["spent_usd"] != "15" || !slices.Equal(got, []string{"acme s2 search 5", "acme s1 search 4"}) {
		t.Errorf("the latest figures are %v, of %q", latest.Figures, got)
	}
	spend("s3", 15)
	b.expect(exhausted)
}

func TestAFloodOfAlertsIsGroupedAndMutesNoOtherTenant(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", "")
	for n := range 3000 {
		b.tally.Count(&events.Event{Tenant: "acme"}, &session.Output{Unpriced: true, UnpricedModel: fmt.Sprint("m", n)}, b.now.UnixMilli(), 1)
	}
	b.count(1, events.Event{Tenant: "zeta"}, session.Output{Unpriced: true, UnpricedModel: "m1"})
	firing := map[string]*events.Alert{}
	for _, r := range b.records {
		firing[r.Alert.Incident] = r.Alert
	}
	last := b.records[len(b.records)-2].Alert
	if len(firing) != maxLoud+2 || len(b.records) > 30 || last.Figures["grouped_alerts"] != "2430" {
		t.Fatalf("%d records of %d incidents, and the group's last is %+v", len(b.records), len(firing), last)
	}
	b.records = nil
	b.wait(25 * time.Hour)
	for _, r := range b.records {
		if firing[r.Alert.Incident] == nil || r.Alert.Status != events.Resolved {
			t.Errorf("got %+v", r.Alert)
		}
		delete(firing, r.Alert.Incident)
	}
	if len(firing) > 0 || b.fold.timers.Len() > 0 {
		t.Errorf("%d incidents never resolve, and %d timers are left", len(firing), b.fold.timers.Len())
	}
}

func TestAnAlertThatEndsHasTheFiguresOfThatMoment(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", "")
	b.stop("acme", "s1", 1)
	b.stop("acme", "s2", 1)
	b.wait(time.Hour)
	ended := b.figures[events.AlertSessionStopped]
	if ended.Figures["sessions"] != "0" || ended.Summary != "This has ended. Before that: Tenant acme had 2 sessions stopped within 5m." {
		t.Errorf("got %+v", ended)
	}
	if first := b.records[0].Alert; first.Figures["sessions"] != "1" {
		t.Errorf("the first record is now %+v", first)
	}
}

func TestAGroupQuotesOnlyAnAlertThatIsFiringAndItsLatestFigures(t *testing.T) {
	b := newBench(t, "2026-11-12 09:00", "")
	refuse := func(key int) {
		b.count(1, events.Event{Type: events.ProviderError, Status: "402", KeyID: fmt.Sprint("k", key)}, session.Output{})
	}
	says := func(want string) {
		t.Helper()
		group := b.fold.groupOf(&events.Alert{Tenant: "acme", Name: events.AlertProviderLimit, Severity: events.Critical})
		if got := group.Open[groupCause].Alert.Summary; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	for key := range maxLoud + 2 {
		refuse(key)
	}
	refuse(11)
	says("Tenant acme has 2 alerts of this kind beyond those sent one by one. For example: Key k11 of tenant acme had 2 requests refused at a spending limit (HTTP 402) within 5m.")
	b.wait(4 * time.Minute)
	refuse(10)
	b.wait(2 * time.Minute)
	says("Tenant acme has 1 alert of this kind beyond those sent one by one.")
	b.wait(time.Hour)
	if last := b.records[len(b.records)-1].Alert; last.Status != events.Resolved || last.Figures["grouped_alerts"] != "0" {
		t.Errorf("the last record is %+v", last)
	}
}
