package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/stream"
	"github.com/doomstop/doomstop/processor"
	"github.com/doomstop/doomstop/processor/admin"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/sinks/report"
)

type budgetCmd struct {
	Show  budgetShowCmd  `cmd:"" help:"Show spend against each budget."`
	Grant budgetGrantCmd `cmd:"" help:"Add credit to a key or a tenant, until its budgets next reset."`
}

type budgetShowCmd struct {
	Tenant string `placeholder:"NAME" help:"Only this tenant."`
	KeyID  string `name:"key-id" aliases:"key" placeholder:"NAME" help:"Only this key."`
	formatFlag
	brokerFlags
}

func (*budgetShowCmd) Help() string {
	return examples("A key or tenant appears once it has spent something. Without a budget, it shows all that it has spent.", "doomstop budget show --tenant acme")
}

func (c *budgetShowCmd) Run(ctx context.Context, env *environment) error {
	cluster, log, err := c.installation(ctx, env)
	if err != nil {
		return err
	}
	defer cluster.Close()
	return c.show(ctx, env, cluster, log.Latest().Policy)
}

type budgetLine struct {
	Kind      string        `json:"kind"`
	Tenant    string        `json:"tenant"`
	KeyID     string        `json:"key_id,omitzero"`
	Spent     events.Money  `json:"spent_usd"`
	Limit     *events.Money `json:"limit_usd,omitzero"`
	Remaining *events.Money `json:"remaining_usd,omitzero"`
	Reset     policy.Reset  `json:"limit_reset,omitzero"`
	ResetsAt  time.Time     `json:"resets_at,omitzero"`
}

func (c *budgetShowCmd) show(ctx context.Context, env *environment, cluster *stream.Cluster, p *policy.Policy) error {
	catchUp(ctx, env, cluster)
	var balances processor.Balances
	if err := cluster.ReadToEnd(ctx, cluster.Topics.Balances, 0, 0, balances.Add); err != nil {
		return err
	}
	var lines []budgetLine
	for _, b := range balances.All() {
		if c.Tenant != "" && b.Tenant != c.Tenant || c.KeyID != "" && b.KeyID != c.KeyID {
			continue
		}
		standings := b.Standings(p.For(b.Tenant), time.Now())
		for _, s := range standings {
			lines = append(lines, budgetLine{"budget", b.Tenant, b.KeyID, s.Spent, &s.Limit, new(s.Remaining()), s.Budget.Reset, s.End})
		}
		if len(standings) == 0 {
			lines = append(lines, budgetLine{Kind: "budget", Tenant: b.Tenant, KeyID: b.KeyID, Spent: b.Windows[policy.Never].Spent})
		}
	}
	table := report.NewTable("TENANT", "KEY", "SPENT", "LIMIT", "LEFT", "RESETS")
	for _, l := range lines {
		limit, left, resets := "none", "", string(l.Reset)
		if l.Limit != nil {
			limit, left = l.Limit.USD(), l.Remaining.USD()
		}
		if !l.ResetsAt.IsZero() {
			resets += ", next " + l.ResetsAt.Format(time.DateOnly)
		}
		if table.Row(l.Tenant, cmp.Or(l.KeyID, "(all keys)"), l.Spent.USD(), limit, left, resets); c.json() {
			if err := printJSON(env.Stdout, l); err != nil {
				return err
			}
		}
	}
	if !c.json() {
		fmt.Fprint(env.Stdout, table)
	}
	return nil
}

type budgetGrantCmd struct {
	Amount events.Money `arg:"" name:"usd" help:"Dollars to add."`
	Tenant string       `default:"default" placeholder:"NAME" help:"The tenant (default: ${default})."`
	KeyID  string       `name:"key-id" aliases:"key" placeholder:"NAME" help:"The key. Without it, the tenant's own budgets."`
	whyFlag
	brokerFlags
}

func (*budgetGrantCmd) Help() string {
	return examples("It lifts a stop if it leaves credit. Each of the account's budgets gets the amount.",
		`doomstop budget grant 20 --tenant acme --key-id billing-agent --why "month-end run"`)
}

func (c *budgetGrantCmd) Run(ctx context.Context, env *environment) error {
	if c.Amount == 0 {
		return errors.New("the amount must be above 0")
	}
	cluster, log, err := c.installation(ctx, env)
	if err != nil {
		return err
	}
	defer cluster.Close()
	p := log.Latest().Policy
	if len(p.For(c.Tenant).BudgetsFor(c.KeyID)) == 0 {
		return errors.New("the policy has no budget for this tenant and key; check --tenant and --key-id against `doomstop budget show`")
	}
	if err := c.submit(ctx, log, admin.Entry{Kind: admin.Grant, Tenant: c.Tenant, KeyID: c.KeyID, Amount: c.Amount}); err != nil {
		return err
	}
	return (&budgetShowCmd{Tenant: c.Tenant, KeyID: c.KeyID}).show(ctx, env, cluster, p)
}
