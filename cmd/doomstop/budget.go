package main

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/replay/report"
)

type budgetCmd struct {
	Show       budgetShowCmd       `cmd:"" help:"Show spend against each budget."`
	Grant      budgetGrantCmd      `cmd:"" help:"Add credit to a key, a team or a tenant, until its budgets next reset."`
	Grants     budgetGrantsCmd     `cmd:"" help:"List the latest grants."`
	TakeBack   budgetTakeBackCmd   `cmd:"" help:"Undo a grant."`
	Adjust     budgetAdjustCmd     `cmd:"" help:"Correct what a key, its teams and its tenant were charged."`
	Allowances budgetAllowancesCmd `cmd:"" help:"Show the credit that each gateway holds."`
	Release    budgetReleaseCmd    `cmd:"" help:"Free the credit that a vanished gateway holds."`
}

// accountsFlags pick accounts.
type accountsFlags struct {
	Tenant string `placeholder:"NAME" help:"Only this tenant."`
	KeyID  string `name:"key-id" aliases:"key" placeholder:"NAME" help:"Only this key."`
}

func (f accountsFlags) accounts() events.Account {
	return events.Account{Tenant: f.Tenant, KeyID: f.KeyID}
}

// accountFlags name one account.
type accountFlags struct {
	Tenant string `default:"default" placeholder:"NAME" help:"The tenant (default: ${default})."`
	KeyID  string `name:"key-id" aliases:"key" placeholder:"NAME" help:"The key. Without it, only the tenant's own account changes."`
}

func (f accountFlags) account() events.Account {
	return events.Account{Tenant: f.Tenant, KeyID: f.KeyID}
}

type budgetShowCmd struct {
	accountsFlags
	formatFlag
	brokerFlags
}

func (*budgetShowCmd) Help() string {
	return examples("A key or tenant appears once it has spent something. Without a budget, it shows all that it has spent.", "doomstop budget show --tenant acme")
}

func (c *budgetShowCmd) Run(ctx context.Context, env *environment) error {
	return c.operate(ctx, env, func(s *ops.Service) error {
		return showBudgets(ctx, env, s, c.accounts(), c.formatFlag)
	})
}

func showBudgets(ctx context.Context, env *environment, s *ops.Service, accounts events.Account, format formatFlag) error {
	s.CatchUp(ctx)
	budgets, err := s.Budgets(ctx, accounts)
	if err != nil {
		return err
	}
	if format.json() {
		return printEach(env, "budget", budgets)
	}
	table := report.NewTable("TENANT", "KEY", "WINDOW", "SPENT", "LIMIT", "GRANTED", "LEFT", "RESETS", "HELD BY GATEWAYS", "OUTLOOK")
	for _, b := range budgets {
		if b.Limit == nil {
			table.Row(b.Tenant, selectorOf(b.Account), b.Window(), b.Spent.USD(), "none", "", "", "", "", outlook(b))
			continue
		}
		limit := b.BaseLimit().USD()
		if b.Shadow {
			limit += " (shadow)"
		} else if b.Own {
			limit += " (its own)"
		}
		resets := string(b.Reset)
		if !b.ResetsAt.IsZero() {
			resets += ", next " + b.ResetsAt.In(b.Location()).Format(time.DateOnly)
		}
		granted := usdUnlessZero(ops.Amount(b.Granted))
		held := usdUnlessZero(ops.Amount(b.Held))
		table.Row(b.Tenant, selectorOf(b.Account), b.Window(), b.Spent.USD(), limit, granted, b.Remaining.USD(), resets, held, outlook(b))
	}
	_, err = fmt.Fprint(env.Stdout, table)
	return err
}

// outlook says whether an account is stopped or, at its recent rate, when it will be.
func outlook(b ops.Budget) string {
	switch {
	case b.Stops():
		return "exhausted"
	case b.HeldBy != nil:
		return "held by the budget of " + b.HeldBy.Who()
	case b.State == ops.BudgetExhausted:
		return "would be exhausted"
	case !b.RunsOutAt.IsZero():
		return fmt.Sprintf("runs out %s at %s a day", b.RunsOutAt.In(b.Location()).Format("2006-01-02 15:04"), b.PerDay.USD())
	case b.PerDay > 0:
		return fmt.Sprintf("lasts at %s a day", b.PerDay.USD())
	}
	return ""
}

// selectorOf says which of its tenant's spend an account is.
func selectorOf(a events.Account) string {
	words := cmp.Or(a.KeyID, "(all keys)")
	if a.Shared {
		words += " (shared)"
	}
	if a.Model != "" {
		words += " on " + a.Model
	}
	return words
}

// printEach writes a line of JSON for each value.
func printEach[T any](env *environment, kind string, values []T) error {
	for _, value := range values {
		if err := printJSON(env.Stdout, kinded[T]{Kind: kind, Value: value}); err != nil {
			return err
		}
	}
	return nil
}

func usdUnlessZero(amount ops.Amount) string {
	if amount == 0 {
		return ""
	}
	return amount.USD()
}

type budgetAdjustCmd struct {
	Change ops.Amount `arg:"" name:"usd" help:"Dollars to add to the spend or, below 0, to take back."`
	accountFlags
	Day timeFlag `placeholder:"DATE" help:"The UTC day of the wrong charge, such as 2026-11-12, if it was not today."`
	whyFlag
	brokerFlags
}

func (*budgetAdjustCmd) Help() string {
	return examples("It corrects the key, its teams and its tenant, and lifts a stop if that leaves credit. Taking back more than was spent leaves $0.",
		`doomstop budget adjust -12.50 --tenant acme --key-id billing-agent --why "usage was sent twice"`)
}

func (c *budgetAdjustCmd) Run(ctx context.Context, env *environment) error {
	return c.operate(ctx, env, func(s *ops.Service) error {
		s.CatchUp(ctx) // the charge must be counted before it can be taken back
		err := s.Adjust(ctx, c.actor(), ops.Adjustment{Account: c.account(), Change: c.Change, Day: c.Day.at})
		if err != nil {
			return err
		}
		return showBudgets(ctx, env, s, c.account(), formatFlag{})
	})
}

// shieldNegatives puts a space before each negative number after `budget adjust`, or the parser
// would take -12.50 for the flag -1.
func shieldNegatives(args []string) []string {
	adjust := slices.Index(args, "adjust")
	if adjust < 0 || !slices.Contains(args[:adjust], "budget") {
		return args
	}
	negative := regexp.MustCompile(`^-[\d.$]`)
	shielded := slices.Clone(args)
	for i := adjust + 1; i < len(args); i++ {
		if negative.MatchString(args[i]) {
			shielded[i] = " " + args[i]
		}
	}
	return shielded
}
