package main

import (
	"context"
	"slices"

	"github.com/doomstop/doomstop/processor/ops"
)

type spendCmd struct {
	Since timeFlag `default:"30d" placeholder:"TIME" help:"From this time on, such as 2026-11-12 or 7d (default: ${default})."`
	Until timeFlag `placeholder:"TIME" help:"Nothing from this time on."`
	// Other commands read the name of who is acting from DOOMSTOP_BY.
	By string `default:"tenant,key" env:"-" placeholder:"LIST" help:"Any of tenant, key, model, and day or hour (default: ${default})."`
	accountsFlags
	Model  string `placeholder:"NAME" help:"Only this model."`
	Format string `default:"text" enum:"text,table,json,csv" help:"text for a table, json for one object a line, or csv."`
	brokerFlags
}

func (*spendCmd) Help() string {
	return examples("Days and hours are UTC. Every hour that overlaps the range is counted. A ~ marks spend that is partly an estimate.",
		"doomstop spend --since 7d --by tenant,key,model,day",
		"doomstop spend --since 2026-11-01 --until 2026-12-01 --by key --format csv")
}

func (c *spendCmd) Run(ctx context.Context, env *environment) error {
	by, err := ops.ParseDimensions(c.By)
	if err != nil {
		return err
	}
	return c.operate(ctx, env, func(s *ops.Service) error {
		s.CatchUp(ctx)
		rows, err := s.Spend(ctx, ops.SpendQuery{Tenant: c.Tenant, KeyID: c.KeyID, Model: c.Model, Since: c.Since.at, Until: c.Until.at, By: by})
		if err != nil {
			return err
		}
		onlyCatches := func(row ops.SpendRow) bool { return row.Spent == 0 && row.Adjusted == 0 }
		rows = slices.DeleteFunc(rows, onlyCatches)
		switch c.Format {
		case "json":
			return printSpendJSON(env, by, rows)
		case "csv":
			return printSpendCSV(env, by, rows)
		}
		return printSpendTable(env, by, rows)
	})
}
