package report

import (
	"cmp"
	"io"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/words"
)

// ChangeKind says how a session's fate differs under a new policy.
type ChangeKind string

const (
	NewlyStopped    ChangeKind = "newly_stopped"
	NewlyBlocked    ChangeKind = "newly_blocked"
	StoppedEarlier  ChangeKind = "stopped_earlier"
	StoppedLater    ChangeKind = "stopped_later"
	NoLongerStopped ChangeKind = "no_longer_stopped"
	NoLongerBlocked ChangeKind = "no_longer_blocked"
	BlockedEarlier  ChangeKind = "blocked_earlier"
	BlockedLater    ChangeKind = "blocked_later"
	// BlockedDifferently is for other blocks after the same first one.
	BlockedDifferently ChangeKind = "blocked_differently"
	// These two leave shadow mode, and enter it.
	NewlyEnforced    ChangeKind = "newly_enforced"
	NoLongerEnforced ChangeKind = "no_longer_enforced"
)

// ChangeKinds lists the kinds in the order in which they are shown.
func ChangeKinds() []ChangeKind {
	return []ChangeKind{
		NewlyStopped, NewlyBlocked, NewlyEnforced, StoppedEarlier, BlockedEarlier, BlockedDifferently,
		BlockedLater, StoppedLater, NoLongerEnforced, NoLongerStopped, NoLongerBlocked,
	}
}

// Title is the kind as a heading.
func (k ChangeKind) Title() string {
	return strings.ToUpper(string(k[:1])) + strings.ReplaceAll(string(k[1:]), "_", " ")
}

// Change is a session whose fate differs under the new policy.
type Change struct {
	Change    ChangeKind `json:"change"`
	Tenant    string     `json:"tenant"`
	SessionID string     `json:"session_id"`
	// StepsAfterStop and CostAfterStop count what came after the new policy's stop.
	StepsAfterStop int64        `json:"steps_after_stop"`
	CostAfterStop  events.Money `json:"cost_after_stop_usd"`
	Before         Session      `json:"before"`
	After          Session      `json:"after"`
}

// Detail says how one side was blocked, where that is what differs and its Outcome does not show it.
func (c Change) Detail(side Session) string {
	switch {
	case c.Change != BlockedEarlier && c.Change != BlockedLater && c.Change != BlockedDifferently:
		return ""
	case side.Blocks == 0:
		return "no block"
	}
	return words.Plural(side.Blocks, "block") + " from step " + string(side.FirstBlock)
}

// Fate is one side's Outcome with its Detail.
func (c Change) Fate(side Session) string {
	return strings.TrimSuffix(side.Outcome()+"; "+c.Detail(side), "; ")
}

// ChangeGroup is the changes of one kind, worst first. Totals covers those that are not listed too.
type ChangeGroup struct {
	Kind    ChangeKind
	Totals  Totals
	Changes []Change
}

// Heading counts the group, and what came after its new stops.
func (g *ChangeGroup) Heading() string {
	text := g.Kind.Title() + ": " + words.Plural(g.Totals.Sessions, "session")
	if g.Totals.Stopped+g.Totals.AgentStopped > 0 {
		text += "; " + g.Totals.AfterStop() + " came after the new stop"
	}
	return text
}

// Comparison is the difference between two policies on one history.
type Comparison struct {
	// Baseline names the policy that the new one is compared with.
	Baseline string
	// Before and Outcomes are under the baseline.
	Before   Totals
	Outcomes *Outcomes
	Groups   []*ChangeGroup
	// Interrupted holds successful sessions that the new policy blocks or stops, whether or not the
	// baseline did. Interruptions counts them all.
	Interrupted   []Change
	Interruptions int64
}

// InterruptedHeading counts the successful sessions that the new policy interrupts.
func (c *Comparison) InterruptedHeading() string {
	return "Succeeded, but interrupted under the new policy: " + words.Plural(c.Interruptions, "session")
}

// ChangeTable lists changes for a terminal.
func ChangeTable(changes []Change) *Table {
	table := NewTable("SESSION", "TENANT", "BEFORE", "NOW", "AFTER THE STOP")
	for _, c := range changes {
		name := c.After.Name()
		if known := c.After.Known(); known != "" {
			name += " (" + known + ")"
		}
		table.Row(name, c.Tenant, c.Fate(c.Before), c.Fate(c.After), c.After.AfterStop())
	}
	return table
}

// WriteText prints each kind of change with its totals and at most top sessions.
func (c *Comparison) WriteText(w io.Writer, top int) error {
	text := ""
	for _, g := range c.Groups {
		shown := g.Changes[:min(len(g.Changes), top)]
		text += g.Heading() + "\n" + ChangeTable(shown).String() + More(g.Totals.Sessions, len(shown)) + "\n"
	}
	text = cmp.Or(text, "No session is blocked or stopped differently.\n\n")
	if shown := c.Interrupted[:min(len(c.Interrupted), top)]; len(shown) > 0 {
		text += c.InterruptedHeading() + "\n" + ChangeTable(shown).String() + More(c.Interruptions, len(shown)) + "\n"
	}
	if c.Outcomes != nil {
		text += "Before: " + c.Outcomes.Sentence() + "\n\n"
	}
	_, err := io.WriteString(w, text)
	return err
}
