package fleet

import (
	"fmt"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/coverage"
)

// runsOfKey is the kind of the subjects that hold a key's recent coverage. A key that makes only lone
// requests, or only chats, has none.
const runsOfKey Kind = "runs"

// cover holds what one of a key's models has added against the threshold of unjudged_runs.
func (f *Fold) cover(t *Total, added Counts) {
	threshold := f.policy.For(t.Tenant).Alerts.UnjudgedRuns
	if threshold.Window == 0 || added.Coverage.IsZero() {
		return
	}
	name := Subject{Kind: runsOfKey, Account: t.Account}
	if hasRuns := added.Coverage.Calls > 0 || added.Coverage.Unseen > 0; !hasRuns {
		if known := f.load(name.Key()); known == nil || known.expired(f.clock) {
			return
		}
	}
	s := f.find(name)
	s.Heard = f.clock
	recent := f.countRecent(s, t, Counts{Coverage: added.Coverage}, threshold.Window).Coverage
	alarm := threshold.Alarm()
	if len(s.Open) > 0 { // or figures that hover at the threshold would page again and again
		alarm.Steps = (alarm.Steps + 1) / 2
		alarm.Share /= 2
	}
	due := added.Coverage.Unguarded > 0 && alarm.Rings(recent)
	if due || len(s.Open) > 0 && recent.Unjudged() > 0 {
		f.note(s, unjudgedRuns(s.Subject, recent, span(threshold.Window)), due, threshold.Window)
	}
	f.review(s, nil)
}

// unjudgedRuns has no size. Its steps grow with the key's traffic, and there is one thing to mend.
func unjudgedRuns(s Subject, recent coverage.Counts, within string) reading {
	figures := recent.Figures(true)
	cause := recent.Cause()
	return reading{alert: events.Alert{
		Name:     events.AlertUnjudgedRuns,
		Severity: events.Warning,
		Summary: fmt.Sprintf("Key %s of tenant %s has runs that go on and cannot be judged, within %s. %s %s",
			s.KeyID, s.Tenant, within, cause.Finding, cause.Remedy),
		Figures: map[string]events.Number{
			"steps":             events.Count(figures.Steps),
			"judged_steps":      events.Count(figures.Judged),
			"missing_calls":     events.Count(figures.Missing.Calls),
			"missing_arguments": events.Count(figures.Missing.Arguments),
		},
	}}
}

func unreadUsage(s Subject, recent Counts, within string) reading {
	return reading{alert: events.Alert{
		Name:     events.AlertUnreadUsage,
		Severity: events.Warning,
		Summary: fmt.Sprintf("Key %s of tenant %s sent %s within %s with usage in the attribute %s, which is not read, so its spend may be too low. %s",
			s.KeyID, s.Tenant, some(recent.Count, "span"), within, s.Name, coverage.Usage.Remedy()),
		Figures: map[string]events.Number{"spans": events.Count(recent.Count)},
	}}
}
