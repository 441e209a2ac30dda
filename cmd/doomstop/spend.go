package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/ops"
)

type spendCmd struct {
	Since string `default:"30d" placeholder:"TIME" help:"From this time on, such as 2026-11-12 or 7d (default: ${default})."`
	Until string `placeholder:"TIME" help:"Nothing from this time on."`
	// Other commands read the name of who is acting from DOOMSTOP_BY.
	By       string `default:"tenant,key" env:"-" placeholder:"LIST" help:"Any of tenant, key, model, session, and one of hour, day, week and month (default: ${default})."`
	Timezone string `default:"UTC" placeholder:"ZONE" help:"Where days, weeks and months begin, such as Europe/Berlin (default: ${default})."`
	accountsFlags
	Team   string `placeholder:"GLOB" help:"Only the keys that match, such as 'eng-*'."`
	Model  string `placeholder:"NAME" help:"Only this model."`
	Limit  int    `default:"1000" env:"-" placeholder:"N" help:"With --by session, how many of the dearest sessions get rows of their own (default: ${default})."`
	Format string `default:"text" enum:"text,table,json,csv" help:"text for a table, json for one object a line, or csv."`
	brokerFlags
}

func (*spendCmd) Help() string {
	return examples("Every hour that overlaps the range is counted. Weeks begin on Monday. A ~ marks spend that is partly an estimate.",
		"doomstop spend --since 7d --by tenant,key,model,day",
		"doomstop spend --since 24h --by session --limit 10",
		"doomstop spend --since 2026-10-01 --until 2027-01-01 --by month,key --timezone Europe/Berlin --format csv")
}

func (c *spendCmd) query(now time.Time) (q ops.SpendQuery, err error) {
	q = ops.SpendQuery{Tenant: c.Tenant, KeyID: c.KeyID, Team: c.Team, Model: c.Model, MostSessions: c.Limit}
	if q.By, err = ops.ParseDimensions(c.By); err != nil {
		return q, err
	}
	if q.Zone, err = escrow.LoadZone(c.Timezone); err != nil {
		return q, fmt.Errorf("--timezone: %w", err)
	}
	if q.Since, err = ops.ParseTimeIn(c.Since, now, q.Zone); err != nil {
		return q, fmt.Errorf("--since: %w", err)
	}
	if c.Until == "" {
		return q, nil
	}
	if q.Until, err = ops.ParseTimeIn(c.Until, now, q.Zone); err != nil {
		return q, fmt.Errorf("--until: %w", err)
	}
	return q, nil
}

func (c *spendCmd) Run(ctx context.Context, env *environment) error {
	q, err := c.query(time.Now())
	if err != nil {
		return err
	}
	return c.operate(ctx, env, func(s *ops.Service) error {
		s.CatchUp(ctx)
		rows, err := s.Spend(ctx, q)
		if err != nil {
			return err
		}
		rows = slices.DeleteFunc(rows, ops.SpendRow.OnlyCatches)
		switch c.Format {
		case "json":
			return printSpendJSON(env, q.By, rows)
		case "csv":
			return ops.WriteSpendCSV(env.Stdout, q.By, rows)
		}
		return printSpendTable(env, q.By, rows)
	})
}
