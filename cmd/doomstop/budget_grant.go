package main

import (
	"context"
	"fmt"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/replay/report"
)

type budgetGrantCmd struct {
	Amount ops.Dollars `arg:"" name:"usd" help:"Dollars to add."`
	accountFlags
	Shared bool   `help:"The budget that has shared: true. A glob in --key-id implies it."`
	Model  string `placeholder:"GLOB" help:"The budget for this model, as the policy writes it."`
	whyFlag
	brokerFlags
}

func (*budgetGrantCmd) Help() string {
	return examples("It lifts a stop if it leaves credit. Each of the account's budgets gets the amount.",
		`doomstop budget grant 20 --tenant acme --key-id billing-agent --why "month-end run"`,
		`doomstop budget grant 500 --tenant acme --key-id "eng-*" --why "the whole team, for the release"`)
}

func (c *budgetGrantCmd) Run(ctx context.Context, env *environment) error {
	return c.operate(ctx, env, func(s *ops.Service) error {
		account := events.Account{Tenant: c.Tenant, KeyID: c.KeyID, Shared: c.Shared, Model: c.Model}
		grant, err := s.Grant(ctx, c.actor(), account, events.Money(c.Amount))
		if err != nil {
			return err
		}
		fmt.Fprintf(env.Stdout, "granted %s; `doomstop budget take-back %d` undoes it\n", grant.Amount.USD(), grant.Number)
		if err := showBudgets(ctx, env, s, account, formatFlag{}); err != nil {
			return err
		}
		if spent, err := s.HasSpent(ctx, grant.Account); err == nil && !spent {
			env.Log.Warn("nothing has ever been spent under this name; check the tenant and the key")
		}
		return nil
	})
}

type budgetTakeBackCmd struct {
	Number int64 `arg:"" name:"grant" help:"Its number, as budget grant and budget grants print it."`
	whyFlag
	brokerFlags
}

func (*budgetTakeBackCmd) Help() string {
	return examples("Each budget that has not reset since loses the amount, once. What has been spent stays spent.", `doomstop budget take-back 12 --why "the wrong key"`)
}

func (c *budgetTakeBackCmd) Run(ctx context.Context, env *environment) error {
	return c.operate(ctx, env, func(s *ops.Service) error {
		grant, err := s.FindGrant(ctx, "", c.Number)
		if err != nil {
			return err
		}
		if _, err := s.TakeBack(ctx, c.actor(), grant); err != nil {
			return err
		}
		return showBudgets(ctx, env, s, grant.Account, formatFlag{})
	})
}

type budgetGrantsCmd struct {
	accountsFlags
	formatFlag
	brokerFlags
}

func (*budgetGrantsCmd) Help() string {
	return examples("The latest 50, newest first.", "doomstop budget grants --tenant acme")
}

func (c *budgetGrantsCmd) Run(ctx context.Context, env *environment) error {
	return c.operate(ctx, env, func(s *ops.Service) error {
		grants, err := s.Grants(ctx, c.accounts())
		if err != nil {
			return err
		}
		if c.json() {
			return printEach(env, "grant", grants)
		}
		table := report.NewTable("NUMBER", "TIME", "TENANT", "KEY", "AMOUNT", "BY", "WHY")
		for _, g := range grants {
			amount := g.Amount.USD()
			if g.TakenBack {
				amount += " (taken back)"
			}
			table.Row(fmt.Sprint(g.Number), g.Time.Format(time.RFC3339), g.Tenant, selectorOf(g.Account), amount, g.By, g.Why)
		}
		_, err = fmt.Fprint(env.Stdout, table)
		return err
	})
}
