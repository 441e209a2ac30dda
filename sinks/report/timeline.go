// Package report owns how a replay is shown: one session's timeline, for a terminal or
// as an HTML fragment, and the page that sums up many sessions. It folds nothing.
package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
)

// A timeline keeps maxRows rows and calls, and then as many again of those with a command.
const maxRows = 2000

// Session is one session's totals.
type Session struct {
	Tenant    string       `json:"tenant"`
	ID        string       `json:"session_id"`
	Steps     int64        `json:"steps"`
	ToolCalls int64        `json:"tool_calls"`
	Cost      events.Money `json:"cost_usd"`
	// Stopped is whether a stop of the whole session is in force at the end of its history.
	Stopped bool `json:"stopped"`
	// Estimated is whether part of the cost is the fallback price of an unknown model.
	Estimated bool `json:"estimated,omitzero"`
	// Partial is whether the start of the session may be missing from the history.
	Partial bool `json:"partial,omitzero"`

	// Worst is the strongest of observe, block and stop that the session met, or would have
	// met in shadow mode. Rule and At give the rule and step of the first such command.
	Worst  events.Action `json:"worst,omitzero"`
	Shadow bool          `json:"shadow,omitzero"`
	Rule   string        `json:"rule,omitzero"`
	At     events.Step   `json:"at_step,omitzero"`
	// StepsAfterStop and CostAfterStop count what the history holds while a stop was in force.
	StepsAfterStop int64        `json:"steps_after_stop,omitzero"`
	CostAfterStop  events.Money `json:"cost_after_stop_usd,omitzero"`
}

// Flagged reports whether the session was blocked or stopped, or would have been.
func (s Session) Flagged() bool { return Strength(s.Worst) >= Strength(events.Block) }

// Verdict is the session's fate in a word or two.
func (s Session) Verdict() string {
	if s.Shadow && s.Flagged() {
		return "would " + string(s.Worst)
	}
	switch s.Worst {
	case events.Stop:
		return "stopped"
	case events.Block:
		return "blocked"
	case events.Observe:
		return "observed"
	}
	return "left alone"
}

// Strength orders observe, block and stop, from 1. Any other action is 0.
func Strength(action events.Action) int {
	return 1 + slices.Index([]events.Action{events.Observe, events.Block, events.Stop}, action)
}

// Intent is what a command does, or would do if its rule were enforced.
func Intent(c *events.Command) events.Action { return cmp.Or(c.Would, c.Action) }

// Moment is what folding one event, or one operator's action, showed.
type Moment struct {
	Type      events.Type   `json:",omitzero"` // empty for an operator's action
	Time      time.Time     `json:",omitzero"`
	Agent     string        `json:",omitzero"`
	Step      events.Step   `json:",omitzero"`
	NewStep   bool          `json:",omitzero"`
	Tool      string        `json:",omitzero"`
	CallID    string        `json:",omitzero"`
	Arguments string        `json:",omitzero"`
	Output    string        `json:",omitzero"`
	Status    events.Status `json:",omitzero"`
	Source    events.Source `json:",omitzero"`
	Streak    int           `json:",omitzero"`
	Cost      events.Money  `json:",omitzero"` // what the event added

	Commands []*events.Command `json:",omitzero"`
}

// Timeline is one session, step by step.
type Timeline struct {
	Session
	Rows []*Row
	// Omitted counts the steps, calls and notes of a very long session that Rows leaves out.
	Omitted int

	size  int
	total events.Money
	steps map[[2]string]*Row  // by agent and label
	calls map[[2]string]*Call // by agent and call id
}

// Row is a step or, if it has a Note, something that happened between steps.
type Row struct {
	Note  string
	Agent string
	Step  events.Step
	Time  time.Time
	Cost  events.Money
	Total events.Money // the session's cost through this row
	Calls []*Call
	// Commands are those that answer none of the Calls.
	Commands []*events.Command
}

// Call is a tool call and its result.
type Call struct {
	Tool, Arguments, Output string
	Status                  events.Status // empty without a result
	Streak                  int
	Commands                []*events.Command
}

// Add appends the session's next moment.
func (t *Timeline) Add(m *Moment) {
	if t.steps == nil {
		t.steps, t.calls = map[[2]string]*Row{}, map[[2]string]*Call{}
	}
	commands := slices.DeleteFunc(slices.Clone(m.Commands), func(c *events.Command) bool { return c.Action == events.Allow })
	t.total = events.Sum(t.total, m.Cost)
	callKey := [2]string{m.Agent, m.CallID}
	if call := t.calls[callKey]; m.Type == events.ToolResult && call != nil {
		call.Status, call.Output, call.Commands = m.Status, m.Output, append(call.Commands, commands...)
		delete(t.calls, callKey)
		return
	}
	if (m.Type == events.ToolResult || m.Type == events.Usage && !m.NewStep && m.Cost == 0) && len(commands) == 0 {
		return
	}
	if t.size >= 2*maxRows || t.size >= maxRows && len(commands) == 0 {
		t.Omitted++
		return
	}
	row := t.row(m)
	row.Cost = events.Sum(row.Cost, m.Cost)
	// Usage can come steps late, and then raises the total of every row since.
	for i := len(t.Rows) - 1; m.Cost > 0 && t.Rows[i] != row; i-- {
		t.Rows[i-1].Total = events.Sum(t.Rows[i-1].Total, m.Cost)
	}
	t.Rows[len(t.Rows)-1].Total = t.total
	if m.Type != events.ToolCall {
		row.Commands = append(row.Commands, commands...)
		return
	}
	call := &Call{Tool: m.Tool, Arguments: m.Arguments, Streak: m.Streak, Commands: commands}
	row.Calls, t.calls[callKey] = append(row.Calls, call), call
	t.size++
}

func (t *Timeline) row(m *Moment) *Row {
	row := &Row{Agent: m.Agent, Time: m.Time}
	switch m.Type {
	case events.ToolCall, events.Usage:
		key := [2]string{m.Agent, string(m.Step)}
		if known := t.steps[key]; known != nil && !m.NewStep {
			return known
		}
		row.Step, t.steps[key] = m.Step, row
	case events.Turn:
		row.Note = string(m.Source) + " turn"
	case events.ToolResult:
		row.Note = "result of an unknown call"
	case events.ProviderError:
		row.Note = "provider error " + string(m.Status)
	case events.SessionEnd:
		row.Note = "session ended"
	default:
		row.Note = "operator"
	}
	t.Rows = append(t.Rows, row)
	t.size++
	return row
}

// all returns the commands of the row's calls, and then its own.
func (r *Row) all() []*events.Command {
	var commands []*events.Command
	for _, call := range r.Calls {
		commands = append(commands, call.Commands...)
	}
	return append(commands, r.Commands...)
}

// Worst is the strongest Intent among the row's commands.
func (r *Row) Worst() (worst events.Action) {
	for _, c := range r.all() {
		if Strength(Intent(c)) > Strength(worst) {
			worst = Intent(c)
		}
	}
	return worst
}
