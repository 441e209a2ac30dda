package report

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/words"
)

// WriteText prints the timeline for a terminal.
func (t *Timeline) WriteText(w io.Writer) error {
	head := []string{fmt.Sprintf("Session %s (tenant %s): %s", t.ID, t.Tenant, t.Verdict()), t.Summary()}
	if context := t.Context(); context != "" {
		head = append(head, context)
	}
	head = append(head, t.Notes()...)
	for _, stop := range t.Stops {
		head = append(head, fmt.Sprintf("Stop of %s (%s): %s", stop.Place(), Cause(stop.Command), stop.State()))
	}
	for _, line := range t.Audit {
		head = append(head, line.Sentence())
	}
	table := NewTable("TIME", "STEP", "CALL", "RESULT", "STREAK", "TOTAL", "COMMAND")
	for _, row := range t.Rows {
		t.writeRow(table, row)
	}
	_, err := io.WriteString(w, lines(head)+"\n"+table.String())
	return err
}

func (t *Timeline) writeRow(table *Table, row *Row) {
	// Only the first line of a row shows its time, step and total.
	clock, step, total := t.Clock(row), row.Name(), t.Amount(row, row.Total)
	line := func(call, result, streak string, commands []*events.Command) {
		first := ""
		if len(commands) > 0 {
			first = Sentence(commands[0])
			commands = commands[1:]
		}
		table.Row(clock, step, call, result, streak, total, first)
		clock, step, total = "", "", ""
		for _, c := range commands {
			table.Row("", "", "", "", "", "", Sentence(c))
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
		line("-- "+row.Note, "", "", row.Commands)
	case len(row.Calls) == 0:
		line("(no call)", "", "", row.Commands)
	case len(row.Commands) > 0:
		line("", "", "", row.Commands)
	}
	table.Detail("said", row.Said)
}

// Amount is a row's cost or total, or nothing where that would not be true.
func (t *Timeline) Amount(row *Row, amount events.Money) string {
	if row.Note != "" || t.CostUnknown {
		return ""
	}
	return amount.USD()
}

// WriteText prints the totals and the worst flagged sessions for a terminal.
func (p *Page) WriteText(w io.Writer) error {
	text := ""
	if worst := p.Worst(); len(worst) > 0 {
		table := NewTable("SESSION", "TENANT", "OUTCOME", "STEPS", "COST", "AFTER THE STOP")
		for _, s := range worst {
			table.Row(s.Name(), s.Tenant, s.Outcome(), words.Count(s.Steps), s.USD(s.Cost), s.AfterStop())
		}
		text = table.String() + More(p.Totals.Flagged(), len(worst)) + "\n"
	}
	_, err := io.WriteString(w, text+p.auditText()+p.Summary())
	return err
}

// Summary is the totals in a few lines.
func (p *Page) Summary() string {
	t := p.Totals
	cost := t.USD(t.Cost)
	if cost == "unknown" {
		cost = "cost unknown"
	}
	fates := fmt.Sprintf("%s stopped, %s blocked, %s only observed, %s left alone",
		words.Count(t.Stopped), words.Count(t.Blocked), words.Count(t.Observed), words.Count(t.Sessions-t.Flagged()-t.Observed-t.OutOfBudget))
	if t.OutOfBudget > 0 {
		fates += fmt.Sprintf(", %s out of budget", words.Count(t.OutOfBudget))
	}
	if t.AgentStopped > 0 {
		fates += fmt.Sprintf(", %s with only a sub-agent stopped", words.Count(t.AgentStopped))
	}
	summary := []string{
		fmt.Sprintf("%s, %s, %s, %s (%s)", words.Plural(t.Sessions, "session"), words.Plural(t.Steps, "step"), words.Plural(t.ToolCalls, "tool call"), cost, p.Policy),
		fates,
	}
	if p.Filter != "" {
		summary = append(summary, "Only "+p.Filter)
	}
	if t.StepsAfterStop > 0 || t.CostAfterStop > 0 {
		summary = append(summary, t.AfterStop()+" came after a stop")
	}
	return lines(append(summary, t.Notes()...)) + p.outcomesText() + p.WarningsText()
}

// WarningsText is a paragraph for each warning.
func (p *Page) WarningsText() string {
	text := ""
	for _, warning := range p.Warnings {
		paragraph := []string{"", "Warning: " + warning.Headline}
		for _, detail := range warning.Details {
			paragraph = append(paragraph, "  "+detail)
		}
		text += lines(paragraph)
	}
	return text + More(int64(len(p.Warnings))+p.MoreWarnings, len(p.Warnings))
}

func (p *Page) outcomesText() string {
	if p.Outcomes == nil {
		return ""
	}
	text := "\n" + p.Outcomes.Sentence() + "\n"
	if len(p.Sources) < 2 {
		return text
	}
	table := NewTable("SOURCE", "SUCCESSFUL", "INTERRUPTED", "FAILED", "CAUGHT", "STEPS SAVED", "DOLLARS SAVED")
	for _, o := range p.Sources {
		table.Row(o.Source, words.Count(o.Successful), words.Count(o.Interrupted), words.Count(o.Failed), words.Count(o.Caught), o.StepShare(), o.CostShare())
	}
	return text + table.String()
}

// More is the line under a list that shows only some of its entries.
func More(total int64, shown int) string {
	if total <= int64(shown) {
		return ""
	}
	return fmt.Sprintf("and %s more; raise --top, or use --format json\n", words.Count(total-int64(shown)))
}

func lines(texts []string) string {
	var out strings.Builder
	for _, text := range texts {
		out.WriteString(events.Printable(text) + "\n")
	}
	return out.String()
}
