package ops

import (
	"encoding/csv"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

// OtherSessions is what people read for an empty SessionID.
const OtherSessions = "(other sessions)"

// Name returns the row's value for a dimension that it was grouped by. A week goes by its Monday.
func (r *SpendRow) Name(d Dimension) string {
	switch d {
	case ByTenant:
		return *r.Tenant
	case ByKey:
		return *r.KeyID
	case ByModel:
		return *r.Model
	case BySession:
		return *r.SessionID
	case ByMonth:
		return r.Start.Format("2006-01")
	case ByDay, ByWeek:
		return r.Start.Format(time.DateOnly)
	}
	return r.Start.Format(time.RFC3339)
}

// OnlyCatches reports whether the row has neither dollars nor tokens, so that no statement lists it.
func (r SpendRow) OnlyCatches() bool {
	return r.Spent == 0 && r.Adjusted == 0 && r.TokenCounts == policy.TokenCounts{}
}

// WriteSpendCSV writes a heading, and the rows with their exact amounts.
func WriteSpendCSV(w io.Writer, by []Dimension, rows []SpendRow) error {
	out := csv.NewWriter(w)
	var record []string
	for _, d := range by {
		record = append(record, d.Field())
	}
	record = append(record, "spent_usd", "estimated_usd", "adjusted_usd", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
	if err := out.Write(record); err != nil {
		return err
	}
	for _, row := range rows {
		if row.OnlyCatches() {
			continue
		}
		record = record[:0]
		for _, d := range by {
			record = append(record, spreadsheetText(row.Name(d)))
		}
		record = append(record, row.Spent.String(), row.Estimated.String(), row.Adjusted.String())
		for _, tokens := range []int64{row.Input, row.Output, row.CacheRead, row.CacheWrite} {
			record = append(record, strconv.FormatInt(tokens, 10))
		}
		if err := out.Write(record); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

// spreadsheetText puts an apostrophe before a name that a spreadsheet would run as a formula. In many
// countries a cell also begins after a semicolon.
func spreadsheetText(name string) string {
	const formula = "=+-@＝＋－＠"
	cells := strings.Split(events.Printable(name), ";")
	for i, cell := range cells {
		if strings.IndexAny(strings.TrimLeft(cell, ` "`), formula) == 0 {
			cells[i] = "'" + cell
		}
	}
	return strings.Join(cells, ";")
}
