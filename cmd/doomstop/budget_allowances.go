package main

import (
	"context"
	"fmt"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/replay/report"
)

type budgetAllowancesCmd struct {
	accountsFlags
	formatFlag
	brokerFlags
}

func (*budgetAllowancesCmd) Help() string {
	return examples("A gateway spends only from the allowance that it holds. One that is silent has died, or is paused or cut off.",
		"doomstop budget allowances --tenant acme")
}

func (c *budgetAllowancesCmd) Run(ctx context.Context, env *environment) error {
	return c.operate(ctx, env, func(s *ops.Service) error {
		return showAllowances(ctx, env, s, c.accounts(), c.formatFlag)
	})
}

func showAllowances(ctx context.Context, env *environment, s *ops.Service, accounts events.Account, format formatFlag) error {
	s.CatchUp(ctx)
	allowances, err := s.Allowances(ctx, accounts)
	if err != nil {
		return err
	}
	if format.json() {
		return printEach(env, "allowance", allowances)
	}
	table := report.NewTable("GATEWAY", "TENANT", "KEY", "HELD", "IN USE", "UNACCOUNTED", "LAST HEARD")
	for _, a := range allowances {
		heard := a.Heard.Format(time.DateTime) + " UTC"
		if a.Silent {
			heard += " (silent)"
		}
		table.Row(a.Gateway, a.Tenant, selectorOf(a.Account), a.Held.USD(), a.InUse.USD(), a.Unaccounted.USD(), heard)
	}
	_, err = fmt.Fprint(env.Stdout, table)
	return err
}

type budgetReleaseCmd struct {
	Gateway string `arg:"" help:"The gateway, as 'budget allowances' names it."`
	accountsFlags
	whyFlag
	brokerFlags
}

func (*budgetReleaseCmd) Help() string {
	return examples("The provider may have billed what is unaccounted for, and what a silent gateway had in use. Add that with 'budget adjust', or the limit can be passed by as much. "+
		"A gateway that is running keeps what its requests in flight need.",
		`doomstop budget release gateway-7f9c-k3qzt5mw --why "its node is gone"`)
}

func (c *budgetReleaseCmd) Run(ctx context.Context, env *environment) error {
	return c.operate(ctx, env, func(s *ops.Service) error {
		if err := s.Release(ctx, c.actor(), c.Gateway, c.accounts()); err != nil {
			return err
		}
		return showAllowances(ctx, env, s, c.accounts(), formatFlag{})
	})
}
