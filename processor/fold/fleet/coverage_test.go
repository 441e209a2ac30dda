package fleet

import (
	"strings"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/coverage"
	"github.com/doomstop/doomstop/processor/fold/session"
)

var (
	judgedStep = coverage.Counts{Steps: 1, Calls: 1}
	bareStep   = coverage.Counts{Steps: 1, Calls: 1, BareCalls: 1, BareSteps: 1, Unguarded: 1}
)

func (b *bench) cover(times int, model string, step coverage.Counts) {
	b.count(times, events.Event{SessionID: "on-" + model}, session.Output{KeyID: "k", Model: model, Coverage: step})
}

func TestUnjudgedRunsAlertOnceAndEndWhenMended(t *testing.T) {
	b := newBench(t, "2026-11-12 23:30", "")
	b.cover(19, "a", bareStep)
	b.expect()
	for range 30 {
		b.cover(5, "b", bareStep)
		b.wait(2 * time.Minute)
	}
	b.expect("unjudged_runs firing warning")
	alert := b.figures[events.AlertUnjudgedRuns]
	if alert.KeyID != "k" || len(alert.Sessions) != 1 || alert.Sessions[0].ID != "on-b" || !strings.Contains(alert.Summary, "Send arguments") {
		t.Errorf("got %+v", alert)
	}
	for range 8 {
		b.cover(5, "b", judgedStep)
		b.wait(2 * time.Minute)
	}
	b.expect("unjudged_runs resolved warning")
}

func TestAFewUnjudgedRunsAmongManyAlertNobody(t *testing.T) {
	b := newBench(t, "2026-11-12", "")
	for range 30 {
		b.cover(200, "a", judgedStep)
		b.cover(25, "b", coverage.Counts{Steps: 1, Unseen: 1, Unguarded: 1})
		b.wait(20 * time.Minute)
	}
	b.expect()
}

// With a budget, each event has a total of its own.
func TestOneDarkRunAlertsAtItsTwentiethStep(t *testing.T) {
	b := newBench(t, "2026-11-12", "")
	var memory coverage.Memory
	for range 20 {
		b.expect()
		b.cover(1, "a", memory.Count(&events.Event{Type: events.Usage}, coverage.Facts{NewStep: true}))
	}
	b.expect("unjudged_runs firing warning")
}

func TestUnjudgedRunsCanBeTurnedOff(t *testing.T) {
	b := newBench(t, "2026-11-12", "alerts: {unjudged_runs: off}")
	b.cover(100, "a", bareStep)
	b.expect()
}

func TestUnreadUsageNamesItsAttribute(t *testing.T) {
	b := newBench(t, "2026-11-12", "")
	for range 3 {
		b.count(100, events.Event{Span: &events.Span{Unread: "llm.tokens"}}, session.Output{KeyID: "k", Coverage: coverage.Counts{Unread: 1}})
	}
	b.expect("unread_usage firing warning")
	if summary := b.figures[events.AlertUnreadUsage].Summary; !strings.Contains(summary, "300 spans") || !strings.Contains(summary, "llm.tokens") {
		t.Error(summary)
	}
	b.wait(61 * time.Minute)
	b.expect("unread_usage resolved warning")
}

func TestCoverageCountsOnceAndAddsNoSubjectToAKeyWithoutRuns(t *testing.T) {
	plain, covered := newBench(t, "2026-11-12", ""), newBench(t, "2026-11-12", "")
	e := events.Event{Tenant: "acme", KeyID: "k", Model: "m"}
	plain.count(3, e, session.Output{Spend: 1})
	for range 3 {
		covered.tally.Count(&e, &session.Output{Spend: 1, KeyID: "k", Model: "m", Coverage: coverage.Counts{Steps: 1}}, covered.now.UnixMilli(), 1)
	}
	totals := covered.tally.Unsent()
	for _, total := range append(totals, totals...) {
		covered.fold.Add(covered.policy, must(DecodeTotal(total.Encode())), covered.now.UnixMilli())
		covered.step()
	}
	var steps int64
	for _, day := range covered.days {
		for _, hour := range day.Hours {
			steps += hour.Coverage.Steps
		}
	}
	if steps != 3 || len(covered.stored) != len(plain.stored) {
		t.Errorf("got %d steps and %d stored keys, want 3 and %d", steps, len(covered.stored), len(plain.stored))
	}
}
