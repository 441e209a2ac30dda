// Package report owns how a replay is shown: one session's timeline, for a terminal or
// as an HTML fragment, and the page that sums up many sessions. It folds nothing.
package report

import (
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/words"
)

// Effect is what folding one event, or one operator's action, showed.
type Effect struct {
	Type      events.Type   `json:",omitzero"` // empty for an operator's action
	Time      time.Time     `json:",omitzero"`
	Agent     string        `json:",omitzero"`
	Step      events.Step   `json:",omitzero"`
	NewStep   bool          `json:",omitzero"`
	Tool      string        `json:",omitzero"`
	CallID    string        `json:",omitzero"`
	Arguments string        `json:",omitzero"`
	Output    string        `json:",omitzero"` // or what the model said
	Status    events.Status `json:",omitzero"`
	Source    events.Source `json:",omitzero"`
	Streak    int           `json:",omitzero"`
	Cost      events.Money  `json:",omitzero"` // what the event added
	Stopped   bool          `json:",omitzero"` // it put a new stop in force
	Expired   bool          `json:",omitzero"` // the session had been forgotten, and began again

	// Steps and Total are the session's, through this effect. So they are right whichever
	// effects of a long session are left out.
	Steps int64        `json:",omitzero"`
	Total events.Money `json:",omitzero"`

	Commands []*events.Command `json:",omitzero"`
}

// Timeline is one session, step by step.
type Timeline struct {
	Session
	Rows  []*Row
	Stops []*Stop
	// Policies holds the digests of those that judged the session, in order.
	Policies []string
	// Audit holds what was done to its keys, its tenant or the policy while it ran, and what it began under.
	Audit []*AuditLine

	lastStep int64 // the number of the latest step that has a row
	skipped  bool
	unlisted []point             // of steps that have none
	steps    map[[2]string]*Row  // by agent and label
	calls    map[[2]string]*Call // by agent and call id
}

// Row is a step or, if it has a Note, something that happened between steps.
type Row struct {
	Note  string
	Agent string
	Step  events.Step
	Time  time.Time
	Cost  events.Money
	Total events.Money // the session's cost through this row
	Said  string
	Calls []*Call
	// Commands are those that answer none of the Calls.
	Commands []*events.Command

	number int64 // the session's steps through this row
}

// Call is a tool call and its result.
type Call struct {
	Tool, Arguments, Output string
	Status                  events.Status // empty without a result
	Streak                  int
	Commands                []*events.Command
}

// Add appends the session's next effect.
func (t *Timeline) Add(m *Effect) {
	if t.steps == nil {
		t.steps = map[[2]string]*Row{}
		t.calls = map[[2]string]*Call{}
	}
	ofSkippedStep := t.skipped && m.Step != "" && !m.NewStep && t.steps[[2]string{m.Agent, string(m.Step)}] == nil
	if ofSkippedStep && len(m.Commands) == 0 {
		return
	}
	t.noteStops(m)
	if m.Type == events.ToolResult && (t.addResult(m) || len(m.Commands) == 0) {
		return
	}
	row := t.row(m)
	if row == nil {
		return
	}
	t.charge(row, m)
	t.fill(row, m)
}

func (t *Timeline) fill(row *Row, m *Effect) {
	switch m.Type {
	case events.ToolCall:
		call := &Call{Tool: m.Tool, Arguments: m.Arguments, Streak: m.Streak, Commands: m.Commands}
		row.Calls = append(row.Calls, call)
		t.calls[[2]string{m.Agent, m.CallID}] = call
	case events.Text:
		row.Said = m.Output
		fallthrough
	default:
		row.Commands = append(row.Commands, m.Commands...)
	}
}

// Skip takes the place of Add for an effect that gets no row of its own. It still completes the rows
// that there are, and counts for the chart and the list of stops.
func (t *Timeline) Skip(m *Effect) {
	t.skipped = true
	t.noteStops(m)
	key := [2]string{m.Agent, string(m.Step)}
	if m.NewStep {
		delete(t.steps, key) // a label may be used again
		if m.Steps%(1+t.Steps/maxPoints) == 0 {
			t.unlisted = append(t.unlisted, point{m.Steps, m.Total})
		}
	}
	row := t.steps[key]
	switch {
	case m.Type == events.ToolResult:
		t.addResult(m)
	case row != nil:
		row.Cost = events.Sum(row.Cost, m.Cost)
		for _, since := range slices.Backward(t.Rows) {
			since.Total = events.Sum(since.Total, m.Cost)
			if since == row {
				break
			}
		}
		t.fill(row, m)
	case m.Type == events.ToolCall:
		delete(t.calls, [2]string{m.Agent, m.CallID})
	}
}

// Finish notes the steps that are left out at the end. Call it after the last Add.
func (t *Timeline) Finish() { t.noteGap(t.Steps) }

func (t *Timeline) noteGap(through int64) {
	if through > t.lastStep {
		note := words.Plural(through-t.lastStep, "step") + " of this long session left out; --format json has every command"
		t.Rows = append(t.Rows, &Row{Note: note, number: through})
		t.lastStep = through
	}
}

// addResult reports whether the result's call is in the timeline.
func (t *Timeline) addResult(m *Effect) bool {
	key := [2]string{m.Agent, m.CallID}
	call := t.calls[key]
	if call == nil {
		return false
	}
	call.Status = m.Status
	call.Output = m.Output
	call.Commands = append(call.Commands, m.Commands...)
	delete(t.calls, key)
	return true
}

// charge adds an effect's cost to its row. Usage can come steps late, and then raises the total
// of every row since.
func (t *Timeline) charge(row *Row, m *Effect) {
	row.Cost = events.Sum(row.Cost, m.Cost)
	for i := len(t.Rows) - 1; m.Cost > 0 && t.Rows[i] != row; i-- {
		t.Rows[i-1].Total = events.Sum(t.Rows[i-1].Total, m.Cost)
	}
	t.Rows[len(t.Rows)-1].Total = m.Total
}

// row finds or begins the effect's row. It returns nil for an effect that shows nothing.
func (t *Timeline) row(m *Effect) *Row {
	row := &Row{Agent: m.Agent, Time: m.Time, number: m.Steps}
	if m.Step == "" {
		row.Note = note(m)
		if row.Note == "" {
			return nil
		}
		t.noteGap(m.Steps)
		t.Rows = append(t.Rows, row)
		return row
	}
	key := [2]string{m.Agent, string(m.Step)}
	if known := t.steps[key]; known != nil && !m.NewStep {
		return known
	}
	t.noteGap(m.Steps - 1)
	t.lastStep = m.Steps
	row.Step = m.Step
	t.steps[key] = row
	t.Rows = append(t.Rows, row)
	return row
}

func note(m *Effect) string {
	switch m.Type {
	case events.Turn:
		return string(m.Source) + " turn"
	case events.Compaction:
		return "context compacted"
	case events.ToolResult:
		return "result of an unknown call"
	case events.ProviderError:
		return "provider error " + string(m.Status)
	case events.SessionEnd:
		return "session ended"
	case "":
		return "operator"
	}
	return ""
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

// Name is the row's step, with its sub-agent if it has one.
func (r *Row) Name() string { return stepName(r.Agent, r.Step) }

func stepName(agent string, step events.Step) string {
	if agent == "" {
		return string(step)
	}
	return strings.TrimSuffix(agent+"/"+string(step), "/")
}

// Context says when the session began, and which policies judged it.
func (t *Timeline) Context() string {
	var parts []string
	if len(t.Rows) > 0 && !t.Rows[0].Time.IsZero() {
		parts = append(parts, "from "+t.Rows[0].Time.UTC().Format(time.DateTime)+" UTC")
	}
	if t.Policies != nil {
		parts = append(parts, "policy "+strings.Join(t.Policies, ", then "))
	}
	return strings.Join(parts, "; ")
}

// Clock is a row's time of day, with its date if the session began on another.
func (t *Timeline) Clock(r *Row) string {
	at := r.Time.UTC()
	switch {
	case at.IsZero():
		return ""
	case at.Format(time.DateOnly) != t.Rows[0].Time.UTC().Format(time.DateOnly):
		return at.Format("Jan 2 15:04:05")
	}
	return at.Format(time.TimeOnly)
}
