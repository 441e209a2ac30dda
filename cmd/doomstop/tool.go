package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/replay/report"
	"github.com/doomstop/doomstop/processor/words"
)

type toolCmd struct {
	Show   toolShowCmd   `cmd:"" help:"List the tools that are paused."`
	Pause  toolPauseCmd  `cmd:"" help:"Block every call of a tool until it is resumed."`
	Resume toolResumeCmd `cmd:"" aliases:"unpause" help:"End a tool's pauses, and the stops that were only for it."`
}

type toolShowCmd struct {
	Tenant string `placeholder:"NAME" help:"Only this tenant."`
	formatFlag
	brokerFlags
}

func (*toolShowCmd) Help() string { return examples("", "doomstop tool show --tenant acme") }

func (c *toolShowCmd) Run(ctx context.Context, env *environment) error {
	return c.operate(ctx, env, func(service *ops.Service) error {
		service.CatchUp(ctx)
		pauses, err := service.Pauses(ctx, c.Tenant)
		if err != nil {
			return err
		}
		return printPauses(env, c.formatFlag, pauses)
	})
}

// toolAction is what a pause and a resume have in common.
type toolAction struct {
	Tool       string `arg:"" help:"Its name, as the events have it."`
	Tenant     string `placeholder:"NAME" help:"For this tenant."`
	AllTenants bool   `env:"-" help:"For every tenant."`
	whyFlag
	formatFlag
	brokerFlags
}

func (c *toolAction) run(ctx context.Context, env *environment, act func(*ops.Service, context.Context, ops.Actor, string, string) ([]ops.Pause, error)) error {
	if c.AllTenants == (c.Tenant != "") {
		return errors.New("give either --tenant NAME or --all-tenants")
	}
	return c.operate(ctx, env, func(service *ops.Service) error {
		pauses, err := act(service, ctx, c.actor(), c.Tenant, c.Tool)
		if err != nil {
			return err
		}
		return printPauses(env, c.formatFlag, pauses)
	})
}

type toolPauseCmd struct{ toolAction }

func (*toolPauseCmd) Help() string {
	return examples("The model is told to do other work, or to report.", `doomstop tool pause send_email --all-tenants --why "it mails the wrong people"`)
}

func (c *toolPauseCmd) Run(ctx context.Context, env *environment) error {
	return c.run(ctx, env, (*ops.Service).PauseTool)
}

type toolResumeCmd struct{ toolAction }

func (*toolResumeCmd) Help() string {
	return examples("It also ends an automatic pause.", `doomstop tool resume fetch_invoice --tenant acme --why "billing is back"`)
}

func (c *toolResumeCmd) Run(ctx context.Context, env *environment) error {
	return c.run(ctx, env, (*ops.Service).UnpauseTool)
}

func printPauses(env *environment, format formatFlag, pauses []ops.Pause) error {
	if format.json() {
		for _, p := range pauses {
			if err := printJSON(env.Stdout, kinded[ops.Pause]{Kind: "pause", Value: p}); err != nil {
				return err
			}
		}
		return nil
	}
	if len(pauses) == 0 {
		_, err := fmt.Fprintln(env.Stdout, "no tool is paused")
		return err
	}
	table := report.NewTable("TOOL", "TENANT", "SPARED", "NEXT TRY", "WHY")
	for _, p := range pauses {
		tool, next, why := p.Tool, "when resumed", p.Evidence
		if !p.ByHand() {
			next = p.RetryAt.Format(time.RFC3339)
		}
		if !p.ByHand() && p.Calls != events.AllCalls {
			tool += " with " + p.Calls
		}
		if p.Shadow {
			why = "would be paused: " + why
		}
		table.Row(tool, cmp.Or(p.Tenant, "(every tenant)"), words.Count(p.Spared), next, why)
	}
	_, err := fmt.Fprint(env.Stdout, table)
	return err
}
