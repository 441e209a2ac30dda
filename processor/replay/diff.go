package replay

import (
	"cmp"
	"fmt"
	"io"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/sinks/report"
)

// Change is a session whose fate differs under the new policy.
type Change struct {
	// Change is newly_stopped, newly_blocked, stopped_earlier, stopped_later,
	// no_longer_stopped or no_longer_blocked.
	Change    string `json:"change"`
	Tenant    string `json:"tenant"`
	SessionID string `json:"session_id"`
	// StepsAfterStop and CostAfterStop count what came after the new policy's stop.
	StepsAfterStop int64          `json:"steps_after_stop"`
	CostAfterStop  events.Money   `json:"cost_after_stop_usd"`
	Before         report.Session `json:"before"`
	After          report.Session `json:"after"`
}

// Changes calls fn for each changed session. It needs Options.Compare.
func (r *Result) Changes(fn func(*Change) error) error {
	return r.each(func(t *tracked) error {
		before, after := t.Baseline.summary(), t.Run.summary()
		kind := classify(before, after)
		if kind == "" {
			return nil
		}
		return fn(&Change{kind, after.Tenant, after.ID, after.StepsAfterStop, after.CostAfterStop, before, after})
	})
}

// classify compares what the policies intend, so leaving shadow mode changes nothing.
func classify(before, after report.Session) string {
	was, is := before.Worst == events.Stop, after.Worst == events.Stop
	switch {
	case is && !was:
		return "newly_stopped"
	case was && !is:
		return "no_longer_stopped"
	case is && after.StepsAfterStop > before.StepsAfterStop:
		return "stopped_earlier"
	case is && after.StepsAfterStop < before.StepsAfterStop:
		return "stopped_later"
	case after.Flagged() && !before.Flagged():
		return "newly_blocked"
	case before.Flagged() && !after.Flagged():
		return "no_longer_blocked"
	}
	return ""
}

// WriteChanges prints each kind of change with its totals and its top sessions.
func (r *Result) WriteChanges(w io.Writer, top int) error {
	type group struct {
		totals report.Totals
		worst  []Change
	}
	groups := map[string]*group{}
	err := r.Changes(func(c *Change) error {
		g := cmp.Or(groups[c.Change], &group{})
		groups[c.Change] = g
		g.totals.Add(&c.After)
		g.worst = rank(g.worst, *c, top, func(a, b Change) int { return worseSession(a.After, b.After) })
		return nil
	})
	if err != nil {
		return err
	}
	text := ""
	for _, kind := range [...][2]string{
		{"newly_stopped", "Newly stopped"}, {"newly_blocked", "Newly blocked"},
		{"stopped_earlier", "Stopped earlier"}, {"stopped_later", "Stopped later"},
		{"no_longer_stopped", "No longer stopped"}, {"no_longer_blocked", "No longer blocked"},
	} {
		g := groups[kind[0]]
		if g == nil {
			continue
		}
		text += kind[1] + ": " + report.Plural(g.totals.Sessions, "session")
		if g.totals.Stopped > 0 {
			text += fmt.Sprintf("; %s and %s came after the new stop", report.Plural(g.totals.StepsAfterStop, "step"), g.totals.CostAfterStop.USD())
		}
		table := report.NewTable("SESSION", "TENANT", "BEFORE", "NOW", "AFTER THE STOP")
		for _, c := range g.worst {
			table.Row(c.After.Name(), c.Tenant, c.Before.Outcome(), c.After.Outcome(), c.After.AfterStop())
		}
		text += "\n" + table.String() + report.More(g.totals.Sessions, len(g.worst)) + "\n"
	}
	_, err = io.WriteString(w, cmp.Or(text, "No session is blocked or stopped differently.\n\n"))
	return err
}
