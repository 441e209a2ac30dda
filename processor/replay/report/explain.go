package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/doomstop/doomstop/events"
)

// Strength orders observe, block and stop, from 1. Any other action is 0.
func Strength(action events.Action) int {
	return 1 + slices.Index([]events.Action{events.Observe, events.Block, events.Stop}, action)
}

// Intent is what a command does, or would do if its rule were enforced.
func Intent(c *events.Command) events.Action { return cmp.Or(c.Would, c.Action) }

// Label is a command's action as a reader should take it.
func Label(c *events.Command) string {
	label := string(c.Action)
	if c.Would != "" {
		label = "would " + string(c.Would)
	}
	if c.Model != "" {
		label = "escalate"
	} else if c.Advice != "" {
		label = "steer"
	}
	if c.Scope == events.ScopeAgent && Intent(c) != events.Observe {
		label += " agent"
	}
	return label
}

// Cause is the rule or cap behind a command.
func Cause(c *events.Command) string { return cmp.Or(c.Rule, string(c.Reason)) }

// Explain gives the count behind a command and the threshold that it met.
func Explain(c *events.Command) string {
	switch {
	case c.Reason == events.Operator:
		return fmt.Sprintf("by %s: %s", cmp.Or(c.By, "an operator"), c.Why)
	case c.Reason == events.ToolPaused || c.Scope == events.ScopeTool:
		return c.Evidence
	case c.Action == events.Resume:
		return "the stop is lifted"
	case c.Limit == "":
		return "an earlier " + string(Intent(c)) + " still holds"
	case c.Reason == events.DoomLoop:
		evidence := cmp.Or(c.Evidence, fmt.Sprintf("a count of %s", c.Total))
		return fmt.Sprintf("%s; threshold %s", evidence, c.Limit)
	case c.Reason == events.MaxCost || c.Reason == events.BudgetExhausted:
		return fmt.Sprintf("%s spent; limit %s", dollars(c.Total), dollars(c.Limit))
	}
	unit := strings.TrimPrefix(strings.TrimPrefix(string(c.Reason), "max_"), "total_")
	return fmt.Sprintf("%s %s; limit %s", c.Total, unit, c.Limit)
}

func dollars(n events.Number) string {
	if amount, err := events.ParseMoney(string(n)); err == nil {
		return amount.USD()
	}
	return string(n)
}

// Sentence is a command with its rule and threshold, in one line.
func Sentence(c *events.Command) string {
	return fmt.Sprintf("%s %s: %s", Label(c), Cause(c), Explain(c))
}
