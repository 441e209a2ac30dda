package report

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/doomstop/doomstop/events"
)

// WriteText prints the timeline for a terminal.
func (t *Timeline) WriteText(w io.Writer) error {
	head := fmt.Sprintf("Session %s (tenant %s): %s\n%s\n", events.Printable(t.ID), events.Printable(t.Tenant), t.Verdict(), t.Summary())
	if context := t.Context(); context != "" {
		head += events.Printable(context) + "\n"
	}
	if t.Partial {
		head += partialNote + "\n"
	}
	table := NewTable("TIME", "STEP", "CALL", "RESULT", "STREAK", "TOTAL", "COMMAND")
	for _, row := range t.Rows {
		clock, step, total := t.Clock(row), row.Name(), row.Total.USD()
		line := func(call, result, streak string, commands []*events.Command) {
			for i := range max(len(commands), 1) {
				command := ""
				if i < len(commands) {
					command = Sentence(commands[i])
				}
				table.Row(clock, step, call, result, streak, total, command)
				clock, step, call, result, streak, total = "", "", "", "", "", ""
			}
		}
		for _, call := range row.Calls {
			streak := ""
			if call.Streak > 0 {
				streak = strconv.Itoa(call.Streak)
			}
			line(call.Tool, string(call.Status), streak, call.Commands)
			table.Detail("arguments", call.Arguments)
			table.Detail("output", call.Output)
		}
		switch {
		case row.Note != "":
			total = ""
			line("-- "+row.Note, "", "", row.Commands)
		case len(row.Calls) == 0:
			line("(no call)", "", "", row.Commands)
		case len(row.Commands) > 0:
			line("", "", "", row.Commands)
		}
	}
	tail := ""
	if t.Omitted > 0 {
		tail = fmt.Sprintf("%s more entries are not shown; --format json has every command.\n", Count(t.Omitted))
	}
	_, err := io.WriteString(w, head+"\n"+table.String()+tail)
	return err
}

// WriteText prints the totals and the flagged sessions for a terminal.
func (p *Page) WriteText(w io.Writer) error {
	text := ""
	if len(p.Flagged) > 0 {
		table := NewTable("SESSION", "TENANT", "OUTCOME", "STEPS", "COST", "AFTER THE STOP")
		for _, s := range p.Flagged {
			table.Row(s.Name(), s.Tenant, s.Outcome(), Count(s.Steps), s.Cost.USD(), s.AfterStop())
		}
		text = table.String() + More(p.Totals.Flagged(), len(p.Flagged)) + "\n"
	}
	_, err := io.WriteString(w, text+p.Summary())
	return err
}

// Summary is the totals in a few lines.
func (p *Page) Summary() string {
	t := p.Totals
	text := fmt.Sprintf("%s, %s, %s, %s (%s)\n%s stopped, %s blocked, %s only observed, %s left alone\n",
		Plural(t.Sessions, "session"), Plural(t.Steps, "step"), Plural(t.ToolCalls, "tool call"), t.Cost.USD(), p.Policy,
		Count(t.Stopped), Count(t.Blocked), Count(t.Observed), Count(t.Sessions-t.Flagged()-t.Observed))
	if t.StepsAfterStop > 0 || t.CostAfterStop > 0 {
		text += fmt.Sprintf("%s and %s came after a stop\n", Plural(t.StepsAfterStop, "step"), t.CostAfterStop.USD())
	}
	if t.Shadow > 0 {
		text += fmt.Sprintf("In shadow mode, and so not interrupted: %s\n", Plural(t.Shadow, "session"))
	}
	if t.Estimated > 0 {
		text += fmt.Sprintf("Cost estimated, for a model with no price: %s\n", Plural(t.Estimated, "session"))
	}
	if t.Partial > 0 {
		text += fmt.Sprintf("Partial, since the start may be missing: %s\n", Plural(t.Partial, "session"))
	}
	return text
}

// More is the line under a list that shows only some of its entries.
func More(total int64, shown int) string {
	if total <= int64(shown) {
		return ""
	}
	return fmt.Sprintf("and %s more; raise --top, or use --format json\n", Count(total-int64(shown)))
}

// Name is the session's id, marked if the session is partial.
func (s Session) Name() string {
	if s.Partial {
		return s.ID + " (partial)"
	}
	return s.ID
}

// Outcome is the Verdict with its step and rule.
func (s Session) Outcome() string {
	text := s.Verdict()
	if s.At != "" {
		text += " at step " + string(s.At)
	}
	if s.Rule != "" {
		text += " (" + s.Rule + ")"
	}
	return text
}

// AfterStop is what came after a stop, if there was one.
func (s Session) AfterStop() string {
	if s.Worst != events.Stop {
		return ""
	}
	return Plural(s.StepsAfterStop, "step") + ", " + s.CostAfterStop.USD()
}

// Sentence is a command with its rule and threshold, in one line.
func Sentence(c *events.Command) string {
	return fmt.Sprintf("%s %s: %s", Label(c), Cause(c), Explain(c))
}

// Table aligns columns for a terminal, and makes every cell printable.
type Table struct{ cells bytes.Buffer }

// NewTable starts a table with its headings.
func NewTable(headings ...string) *Table {
	t := &Table{}
	t.Row(headings...)
	return t
}

// Row adds a line.
func (t *Table) Row(cells ...string) {
	for i, cell := range cells {
		if i > 0 {
			t.cells.WriteByte('\t')
		}
		t.cells.WriteString(events.Printable(cell))
	}
	t.cells.WriteByte('\n')
}

// Detail adds text, if there is any, in the last column of a timeline, where its length
// moves no other.
func (t *Table) Detail(name, text string) {
	if text != "" {
		t.Row("", "", "", "", "", "", "  "+name+": "+text)
	}
}

func (t *Table) String() string {
	var aligned, out strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	_, _ = w.Write(t.cells.Bytes()) // a Builder cannot fail
	_ = w.Flush()
	for line := range strings.Lines(aligned.String()) {
		out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return out.String()
}
