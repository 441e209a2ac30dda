package replay

import (
	"cmp"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/replay/report"
)

// Changes calls fn for each session whose fate differs under the new policy. It needs Options.Compare.
func (r *Result) Changes(fn func(*report.Change) error) error {
	return r.each(func(t *tracked) error {
		if change := t.change(); change != nil {
			return fn(change)
		}
		return nil
	})
}

func (t *tracked) change() *report.Change {
	before, after := t.summary(t.Baseline), t.summary(&t.Main)
	kind := classify(before, after)
	if kind == "" {
		return nil
	}
	return &report.Change{
		Change:         kind,
		Tenant:         after.Tenant,
		SessionID:      after.ID,
		StepsAfterStop: after.StepsAfterStop,
		CostAfterStop:  after.CostAfterStop,
		Before:         before,
		After:          after,
	}
}

// classify compares what the policies intend, so leaving shadow mode changes nothing.
func classify(before, after report.Session) report.ChangeKind {
	was, is := before.Worst == events.Stop, after.Worst == events.Stop
	switch {
	case is && after.Severity() > before.Severity():
		return report.NewlyStopped
	case was && after.Severity() < before.Severity():
		return report.NoLongerStopped
	case is && after.StepsAfterStop > before.StepsAfterStop:
		return report.StoppedEarlier
	case is && after.StepsAfterStop < before.StepsAfterStop:
		return report.StoppedLater
	case after.Flagged() && !before.Flagged():
		return report.NewlyBlocked
	case before.Flagged() && !after.Flagged():
		return report.NoLongerBlocked
	}
	return ""
}

// compare groups the changes by kind, and lists at most limit of each.
func (r *Result) compare(limit int) (*report.Comparison, error) {
	comparison := &report.Comparison{Baseline: r.describePolicies(r.baselines)}
	var outcomes outcomeTally
	totals := map[report.ChangeKind]*report.Totals{}
	worst := map[report.ChangeKind]*ranking[report.Change]{}
	err := r.each(func(t *tracked) error {
		before := t.summary(t.Baseline)
		comparison.Before.Add(&before)
		outcomes.add(&before)
		change := t.change()
		if change == nil {
			return nil
		}
		kind := change.Change
		totals[kind] = cmp.Or(totals[kind], &report.Totals{})
		totals[kind].Add(&change.After)
		worst[kind] = cmp.Or(worst[kind], &ranking[report.Change]{limit: limit, compare: worseChange})
		worst[kind].add(*change)
		return nil
	})
	comparison.Outcomes = outcomes.all
	for _, kind := range report.ChangeKinds() {
		if totals[kind] != nil {
			comparison.Groups = append(comparison.Groups, &report.ChangeGroup{Kind: kind, Totals: *totals[kind], Changes: worst[kind].sorted()})
		}
	}
	return comparison, err
}

func worseChange(a, b report.Change) int { return worseSession(a.After, b.After) }
