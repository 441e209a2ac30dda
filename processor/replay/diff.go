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

// change returns nil for a session that both policies treat alike.
func (t *tracked) change() *report.Change {
	if change := t.bothFates(); change.Change != "" {
		return &change
	}
	return nil
}

func (t *tracked) bothFates() report.Change {
	after := t.summary(&t.Main)
	return report.Change{
		Change:         classify(t.Baseline, &t.Main),
		Tenant:         after.Tenant,
		SessionID:      after.ID,
		StepsAfterStop: after.StepsAfterStop,
		CostAfterStop:  after.CostAfterStop,
		Before:         t.summary(t.Baseline),
		After:          after,
	}
}

// classify names the greatest difference: in what is done, then in whether it is enforced, then in when.
func classify(baseline, trial *simulation) report.ChangeKind {
	before, after := baseline.Session, trial.Session
	was, is := before.Worst == events.Stop, after.Worst == events.Stop
	switch {
	case is && after.Severity() > before.Severity():
		return report.NewlyStopped
	case was && after.Severity() < before.Severity():
		return report.NoLongerStopped
	case after.Flagged() && !before.Flagged():
		return report.NewlyBlocked
	case before.Flagged() && !after.Flagged():
		return report.NoLongerBlocked
	case !after.Flagged():
		return ""
	case before.Shadow && !after.Shadow:
		return report.NewlyEnforced
	case after.Shadow && !before.Shadow:
		return report.NoLongerEnforced
	case is && after.Reached < before.Reached:
		return report.StoppedEarlier
	case is && after.Reached > before.Reached:
		return report.StoppedLater
	case trial.firstBlock() < baseline.firstBlock():
		return report.BlockedEarlier
	case trial.firstBlock() > baseline.firstBlock():
		return report.BlockedLater
	case trial.BlockTrail != baseline.BlockTrail:
		return report.BlockedDifferently
	}
	return ""
}

// compare groups the changes by kind, and lists at most limit of each.
func (r *Result) compare(limit int) (*report.Comparison, error) {
	comparison := &report.Comparison{Baseline: r.describePolicies(r.baselines)}
	var outcomes outcomeTally
	totals := map[report.ChangeKind]*report.Totals{}
	worst := map[report.ChangeKind]*ranking[report.Change]{}
	interrupted := ranking[report.Change]{limit: limit, compare: worseChange}
	err := r.each(func(t *tracked) error {
		before := t.summary(t.Baseline)
		comparison.Before.Add(&before)
		outcomes.add(&before)
		change := t.bothFates()
		if change.After.Succeeded() && change.After.Flagged() {
			comparison.Interruptions++
			interrupted.add(change)
		}
		kind := change.Change
		if kind == "" {
			return nil
		}
		totals[kind] = cmp.Or(totals[kind], &report.Totals{})
		totals[kind].Add(&change.After)
		worst[kind] = cmp.Or(worst[kind], &ranking[report.Change]{limit: limit, compare: worseChange})
		worst[kind].add(change)
		return nil
	})
	comparison.Outcomes = outcomes.all
	comparison.Interrupted = interrupted.sorted()
	for _, kind := range report.ChangeKinds() {
		if totals[kind] != nil {
			comparison.Groups = append(comparison.Groups, &report.ChangeGroup{Kind: kind, Totals: *totals[kind], Changes: worst[kind].sorted()})
		}
	}
	return comparison, err
}

// worseChange puts first the sessions that are known to be loops, since a policy that lets one go must be seen to.
func worseChange(a, b report.Change) int {
	switch loop := a.After.Marked(true); {
	case loop == b.After.Marked(true):
		return worseSession(a.After, b.After)
	case loop:
		return -1
	}
	return 1
}
