package main

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/replay/report"
)

// spendCell returns a row's value for a dimension.
func spendCell(row ops.SpendRow, d ops.Dimension) string {
	switch d {
	case ops.ByTenant:
		return *row.Tenant
	case ops.ByKey:
		return *row.KeyID
	case ops.ByModel:
		return *row.Model
	case ops.ByDay:
		return row.Start.Format(time.DateOnly)
	}
	return row.Start.Format(time.RFC3339)
}

// spendField is a dimension's name in JSON and CSV.
func spendField(d ops.Dimension) string {
	if d == ops.ByKey {
		return "key_id"
	}
	return string(d)
}

func printSpendTable(env *environment, by []ops.Dimension, rows []ops.SpendRow) error {
	var headings []string
	for _, d := range by {
		headings = append(headings, strings.ToUpper(string(d)))
	}
	table := report.NewTable(append(headings, "SPENT", "ESTIMATED", "ADJUSTED")...)
	add := func(names []string, row ops.SpendRow) {
		spent := row.Spent.USD()
		if row.Estimated != 0 {
			spent = "~" + spent
		}
		table.Row(append(names, spent, usdUnlessZero(row.Estimated), usdUnlessZero(row.Adjusted))...)
	}
	for _, row := range rows {
		var names []string
		for _, d := range by {
			names = append(names, cmp.Or(spendCell(row, d), "(none)"))
		}
		add(names, row)
	}
	if len(by) > 0 && len(rows) != 1 {
		names := make([]string, len(by))
		names[0] = "(total)"
		add(names, ops.SpendTotal(rows))
	}
	_, err := fmt.Fprint(env.Stdout, table)
	return err
}

func printSpendJSON(env *environment, by []ops.Dimension, rows []ops.SpendRow) error {
	for _, row := range rows {
		line := map[string]any{
			"kind":          "spend",
			"spent_usd":     row.Spent,
			"estimated":     row.Estimated != 0,
			"estimated_usd": row.Estimated,
			"adjusted_usd":  row.Adjusted,
		}
		for _, d := range by {
			line[spendField(d)] = spendCell(row, d)
		}
		if err := printJSON(env.Stdout, line); err != nil {
			return err
		}
	}
	return nil
}

func printSpendCSV(env *environment, by []ops.Dimension, rows []ops.SpendRow) error {
	var headings []string
	for _, d := range by {
		headings = append(headings, spendField(d))
	}
	records := [][]string{append(headings, "spent_usd", "estimated_usd", "adjusted_usd")}
	for _, row := range rows {
		var record []string
		for _, d := range by {
			record = append(record, spreadsheetText(spendCell(row, d)))
		}
		records = append(records, append(record, row.Spent.String(), row.Estimated.String(), row.Adjusted.String()))
	}
	return csv.NewWriter(env.Stdout).WriteAll(records)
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
