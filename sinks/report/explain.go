package report

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
)

// Label is a command's action as a reader should take it.
func Label(c *events.Command) string {
	label := string(c.Action)
	if c.Would != "" {
		label = "would " + string(c.Would)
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
	case c.Action == events.Resume:
		return "the stop is lifted"
	case c.Limit == "":
		return "an earlier " + string(Intent(c)) + " still holds"
	case c.Reason == events.DoomLoop:
		count := cmp.Or(string(c.Total), strconv.Itoa(c.Streak))
		return fmt.Sprintf("%s; threshold %s", fmt.Sprintf(counted(c.Rule), count), c.Limit)
	case c.Reason == events.MaxCost || c.Reason == events.BudgetExhausted:
		return fmt.Sprintf("%s spent; limit %s", dollars(c.Total), dollars(c.Limit))
	}
	unit := strings.TrimPrefix(strings.TrimPrefix(string(c.Reason), "max_"), "total_")
	return fmt.Sprintf("%s %s; limit %s", c.Total, unit, c.Limit)
}

func counted(rule string) string {
	switch rule {
	case "repeat_unchanged":
		return "same call in %s steps, nothing new in its result"
	case "repeat_polling":
		return "polled in %s steps, nothing new in its result"
	case "same_error":
		return "one error from this tool in %s steps"
	case "futile":
		return "same call, same error, %s times in a row"
	case "stall":
		return "%s steps without progress"
	}
	return "same call in %s steps without progress"
}

func dollars(n events.Number) string {
	if amount, err := events.ParseMoney(string(n)); err == nil {
		return amount.USD()
	}
	return string(n)
}

// Count writes n with thousands separators.
func Count[T ~int | ~int64](n T) string {
	text := strconv.FormatInt(int64(n), 10)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// Plural is "1 step" or "2 steps".
func Plural[T ~int | ~int64](n T, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}

// Summary is a session's totals in a line.
func (s Session) Summary() string {
	text := fmt.Sprintf("%s, %s, %s", Plural(s.Steps, "step"), Plural(s.ToolCalls, "tool call"), s.Cost.USD())
	if s.Estimated {
		text += " (estimated)"
	}
	if s.StepsAfterStop > 0 || s.CostAfterStop > 0 {
		text += fmt.Sprintf("; %s and %s came after the stop", Plural(s.StepsAfterStop, "step"), s.CostAfterStop.USD())
	}
	return text
}

// Context says when the session began, and under which policies its commands were given.
func (t *Timeline) Context() string {
	var parts, policies []string
	if len(t.Rows) > 0 && !t.Rows[0].Time.IsZero() {
		parts = append(parts, "from "+t.Rows[0].Time.UTC().Format(time.DateTime)+" UTC")
	}
	for _, row := range t.Rows {
		for _, c := range row.all() {
			if c.Policy != "" && (policies == nil || policies[len(policies)-1] != c.Policy) {
				policies = append(policies, c.Policy)
			}
		}
	}
	if policies != nil {
		parts = append(parts, "policy "+strings.Join(policies, ", then "))
	}
	return strings.Join(parts, "; ")
}

// Clock is a row's time of day, with its date if the session began on another.
func (t *Timeline) Clock(r *Row) string {
	switch at := r.Time.UTC(); {
	case at.IsZero():
		return ""
	case at.Format(time.DateOnly) != t.Rows[0].Time.UTC().Format(time.DateOnly):
		return at.Format("Jan 2 15:04:05")
	default:
		return at.Format(time.TimeOnly)
	}
}

// Name is the row's step, with its sub-agent if it has one.
func (r *Row) Name() string {
	if r.Agent == "" {
		return string(r.Step)
	}
	return strings.TrimSuffix(r.Agent+"/"+string(r.Step), "/")
}

// partialNote is shown with every partial session.
const partialNote = "Partial: the start of this session may be missing, so its counts may be low."
