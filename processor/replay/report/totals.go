package report

import (
	"fmt"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/words"
)

// Totals add up sessions. Each session counts under its worst action alone.
type Totals struct {
	Sessions, Steps, ToolCalls int64
	Cost                       events.Money

	Observed, Blocked, Stopped int64
	// AgentStopped counts the sessions in which only a sub-agent was stopped.
	AgentStopped int64
	// OutOfBudget counts those that only a budget stopped, and nothing blocked.
	OutOfBudget    int64
	StepsAfterStop int64
	CostAfterStop  events.Money

	Shadow, Partial, Estimated, CostUnknown int64
	AsRecorded, Refolded                    int64
}

// Add counts one session.
func (t *Totals) Add(s *Session) {
	count := func(n *int64, yes bool) {
		if yes {
			*n++
		}
	}
	t.Sessions++
	t.Steps += s.Steps
	t.ToolCalls += s.ToolCalls
	t.Cost = events.Sum(t.Cost, s.Cost)
	t.StepsAfterStop += s.StepsAfterStop
	t.CostAfterStop = events.Sum(t.CostAfterStop, s.CostAfterStop)
	count(&t.Observed, s.Worst == events.Observe && !s.OutOfBudget)
	count(&t.OutOfBudget, s.OutOfBudget && !s.Flagged())
	count(&t.Blocked, s.Worst == events.Block)
	count(&t.Stopped, s.Worst == events.Stop && s.StoppedAgent == "")
	count(&t.AgentStopped, s.StoppedAgent != "")
	count(&t.Shadow, s.Shadow && s.Flagged())
	count(&t.Partial, s.Partial)
	count(&t.Estimated, s.Estimated)
	count(&t.CostUnknown, s.CostUnknown)
	count(&t.AsRecorded, s.AsRecorded)
	count(&t.Refolded, s.OtherRules && !s.AsRecorded)
}

// Flagged is the number of sessions in which something was blocked or stopped.
func (t Totals) Flagged() int64 { return t.Blocked + t.Stopped + t.AgentStopped }

// USD is an amount that the sessions spent, unless none of them has a known cost.
func (t Totals) USD(amount events.Money) string {
	if t.CostUnknown > 0 && t.Cost == 0 {
		return "unknown"
	}
	return amount.USD()
}

// AfterStop is what came after a stop.
func (t Totals) AfterStop() string { return stepsAndCost(t.StepsAfterStop, t.CostAfterStop) }

// Notes say what a reader must know to trust the totals.
func (t Totals) Notes() (notes []string) {
	add := func(sessions int64, what string) {
		if sessions > 0 {
			notes = append(notes, fmt.Sprintf("%s: %s", what, words.Plural(sessions, "session")))
		}
	}
	add(t.Shadow, "In shadow mode, and so not interrupted")
	add(t.Estimated, "Cost estimated, for want of a price or of usage")
	add(t.CostUnknown, "Cost unknown, since no usage was reported")
	add(t.Partial, "Partial, since the start may be missing")
	add(t.AsRecorded, "Begun under another version of the rules, and shown as recorded")
	add(t.Refolded, "Run under another version of the rules, and folded again under today's")
	return notes
}
