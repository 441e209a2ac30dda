package report

import (
	"bytes"
	"strings"
	"text/tabwriter"

	"github.com/doomstop/doomstop/events"
)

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
	margin := "  " + name + ": "
	for line := range strings.Lines(printableLines(text)) {
		t.Row("", "", "", "", "", "", margin+strings.TrimSuffix(line, "\n"))
		margin = strings.Repeat(" ", len(margin))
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
