package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/replay/report"
	"github.com/doomstop/doomstop/processor/words"
)

func printSpendTable(env *environment, by []ops.Dimension, rows []ops.SpendRow) error {
	var headings []string
	for _, d := range by {
		headings = append(headings, strings.ToUpper(string(d)))
	}
	table := report.NewTable(append(headings, "SPENT", "ESTIMATED", "ADJUSTED", "TOKENS IN", "OF THEM CACHED", "TOKENS OUT")...)
	add := func(cells []string, row ops.SpendRow) {
		spent := row.Spent.USD()
		if row.Estimated != 0 {
			spent = "~" + spent
		}
		cells = append(cells, spent, usdUnlessZero(row.Estimated), usdUnlessZero(row.Adjusted))
		table.Row(append(cells, countUnlessZero(row.Input), countUnlessZero(row.CacheRead), countUnlessZero(row.Output))...)
	}
	for _, row := range rows {
		var names []string
		for _, d := range by {
			unnamed := ops.NoName
			if d == ops.BySession {
				unnamed = ops.OtherSessions
			}
			names = append(names, cmp.Or(row.Name(d), unnamed))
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

func countUnlessZero(n int64) string {
	if n == 0 {
		return ""
	}
	return words.Count(n)
}

func printSpendJSON(env *environment, by []ops.Dimension, rows []ops.SpendRow) error {
	for _, row := range rows {
		line := map[string]any{
			"kind":               "spend",
			"spent_usd":          row.Spent,
			"estimated":          row.Estimated != 0,
			"estimated_usd":      row.Estimated,
			"adjusted_usd":       row.Adjusted,
			"input_tokens":       row.Input,
			"output_tokens":      row.Output,
			"cache_read_tokens":  row.CacheRead,
			"cache_write_tokens": row.CacheWrite,
		}
		for _, d := range by {
			line[d.Field()] = row.Name(d)
		}
		if err := printJSON(env.Stdout, line); err != nil {
			return err
		}
	}
	return nil
}
