package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/replay/report"
	"github.com/doomstop/doomstop/processor/words"
)

type sessionCmd struct {
	Show   sessionShowCmd   `cmd:"" help:"Show a session's totals and stops, or list the stopped ones."`
	Stop   sessionStopCmd   `cmd:"" help:"Stop a session until it is resumed."`
	Resume sessionResumeCmd `cmd:"" help:"Lift the stops on one session, or on many."`
}

type sessionShowCmd struct {
	ID     string      `arg:"" optional:"" name:"session" help:"Without it, every stopped session."`
	Tenant string      `placeholder:"NAME" help:"Only this tenant."`
	KeyID  string      `name:"key-id" placeholder:"NAME" help:"List only the sessions that have used this key."`
	Model  string      `placeholder:"NAME" help:"List only the sessions that have used this model."`
	Tool   string      `placeholder:"NAME" help:"List only the sessions that looped on this tool."`
	State  []ops.State `placeholder:"STATE" help:"List the sessions in these states instead: stopped, agent_stopped, held, blocked, observed, running."`
	All    bool        `help:"List the sessions that are not stopped, too."`
	formatFlag
	brokerFlags
}

func (*sessionShowCmd) Help() string {
	return examples("For its steps, use replay --session.", "doomstop session show run-42 --tenant acme", "doomstop session show --state held,blocked")
}

func (c *sessionShowCmd) Run(ctx context.Context, env *environment) error {
	return c.operate(ctx, env, func(service *ops.Service) error {
		service.CatchUp(ctx)
		if c.ID == "" {
			return c.list(ctx, env, service)
		}
		found, err := service.Find(ctx, c.Tenant, c.ID)
		if err != nil {
			return err
		}
		if len(found) == 0 {
			return ops.NoSuchSession(c.ID)
		}
		return c.print(env, found)
	})
}

// list prints a long list as it comes, in several tables.
func (c *sessionShowCmd) list(ctx context.Context, env *environment, service *ops.Service) error {
	filter := ops.SessionFilter{Tenant: c.Tenant, KeyID: c.KeyID, Model: c.Model, Tool: c.Tool, States: c.State}
	if len(c.State) == 0 && c.All {
		filter.States = ops.States()
	}
	filter.WithStop = len(filter.States) == 0
	return service.EachPage(ctx, filter, func(page []ops.Session) error { return c.print(env, page) })
}

func (c *sessionShowCmd) print(env *environment, sessions []ops.Session) error {
	if !c.json() {
		printSessions(env, sessions...)
		return nil
	}
	for _, s := range sessions {
		if err := printJSON(env.Stdout, kinded[ops.Session]{Kind: "session", Value: s}); err != nil {
			return err
		}
	}
	return nil
}

func printSessions(env *environment, sessions ...ops.Session) {
	table := report.NewTable("SESSION", "TENANT", "KEY", "STEPS", "CALLS", "COST", "STATE")
	for _, s := range sessions {
		table.Row(s.ID, s.Tenant, s.KeyID, words.Count(s.Steps), words.Count(s.ToolCalls), s.Cost.USD(), describeState(&s))
	}
	fmt.Fprint(env.Stdout, table)
}

func describeState(s *ops.Session) string {
	if s.Began.IsZero() && len(s.Stops) == 0 {
		return "not known until a processor answers"
	}
	var parts []string
	for _, stop := range s.Stops {
		text := strings.TrimSpace(stop.AgentID+" stopped") + " at " + stop.Time.Format(time.RFC3339) + ": " + cmp.Or(stop.Rule, string(stop.Reason))
		if stop.Tool != "" {
			text += " on " + stop.Tool
		} else if stop.By != "" {
			text += fmt.Sprintf(" %s (%s)", stop.By, stop.Why)
		}
		parts = append(parts, text)
	}
	if s.HeldBy != nil {
		parts = append(parts, "held: the budget of "+s.HeldBy.Who()+" is exhausted")
	}
	if s.State == ops.Blocked || s.State == ops.Observed {
		parts = append(parts, fmt.Sprintf("not stopped; %s: %s", s.State, cmp.Or(s.Latest.Rule, string(s.Latest.Reason))))
	}
	return cmp.Or(strings.Join(parts, "; "), "not stopped")
}

type sessionStopCmd struct {
	ID     string `arg:"" name:"session"`
	Tenant string `placeholder:"NAME" help:"The session's tenant (default: the one that has such a session)."`
	whyFlag
	brokerFlags
}

func (*sessionStopCmd) Help() string {
	return examples("With --tenant, it also holds for a session that has not begun yet.", `doomstop session stop run-42 --tenant acme --why "deleting the wrong files"`)
}

func (c *sessionStopCmd) Run(ctx context.Context, env *environment) error {
	return c.operate(ctx, env, func(service *ops.Service) error {
		stopped, err := service.Stop(ctx, c.actor(), c.Tenant, c.ID)
		if err != nil {
			return err
		}
		printSessions(env, *stopped)
		if stopped.Stopped && stopped.Steps == 0 {
			env.Log.Warn("this session has taken no step; check its id and tenant")
		}
		return nil
	})
}

type sessionResumeCmd struct {
	ID     string      `arg:"" optional:"" name:"session" help:"Without it, every session that --tool picks, or --tenant with --since."`
	Tenant string      `placeholder:"NAME" help:"Only this tenant."`
	Tool   string      `placeholder:"NAME" help:"Only the stops for looping on this tool."`
	Since  timeFlag    `placeholder:"TIME" help:"Only stops from this time on, such as 2026-11-12T09:00:00Z or 2h."`
	Stops  []string    `name:"stop" placeholder:"ID" help:"Only the stops with these ids, as session show --format json gives them."`
	AddUSD ops.Dollars `name:"add-usd" placeholder:"USD" help:"Raise each session's cost cap by this much."`
	DryRun bool        `help:"List the sessions, and resume none."`
	whyFlag
	brokerFlags
}

func (*sessionResumeCmd) Help() string {
	return examples("Streaks and step counts begin again. Cost stands, so a stop for cost needs --add-usd.",
		`doomstop session resume run-42 --tenant acme --add-usd 5 --why "a long migration"`,
		`doomstop session resume --tool fetch_invoice --since 2h --why "billing is back up"`)
}

func (c *sessionResumeCmd) Run(ctx context.Context, env *environment) error {
	tenantsRecentStops := c.Tenant != "" && !c.Since.at.IsZero()
	if c.ID == "" && c.Tool == "" && !tenantsRecentStops {
		return errors.New("give a session, --tool, or --tenant with --since")
	}
	return c.operate(ctx, env, func(service *ops.Service) error {
		service.CatchUp(ctx)
		found, err := c.find(ctx, service)
		if err != nil {
			return err
		}
		printSessions(env, found...)
		if c.DryRun {
			return nil
		}
		if c.whole() {
			_, err = service.Resume(ctx, c.actor(), found[0].Tenant, c.ID, ops.Resumption{Add: events.Money(c.AddUSD)})
		} else {
			_, err = service.ResumeListed(ctx, c.actor(), found, c.Tool, events.Money(c.AddUSD))
		}
		if err != nil {
			return err
		}
		if c.AddUSD == 0 && slices.ContainsFunc(found, func(s ops.Session) bool { return s.StoppedForCost() }) {
			env.Log.Warn("a session that was stopped for its cost stops again, unless its cap has been raised; see --add-usd")
		}
		service.CatchUp(ctx)
		fmt.Fprintf(env.Stdout, "resumed %s\n", words.Plural(len(found), "session"))
		return nil
	})
}

// whole reports whether every stop of one session is meant. That needs no processor to list them.
func (c *sessionResumeCmd) whole() bool {
	return c.ID != "" && c.Tool == "" && c.Since.at.IsZero() && c.Stops == nil
}

func (c *sessionResumeCmd) find(ctx context.Context, service *ops.Service) ([]ops.Session, error) {
	filter := ops.SessionFilter{Tenant: c.Tenant, Tool: c.Tool, Since: c.Since.at}
	if c.ID == "" {
		return service.Stopped(ctx, filter, c.Stops)
	}
	find := service.Session
	if c.whole() {
		find = service.Target
	}
	found, err := find(ctx, c.Tenant, c.ID)
	switch {
	case err != nil:
		return nil, err
	case c.whole():
		return []ops.Session{*found}, nil
	}
	return filter.KeepStops([]ops.Session{*found}, c.Stops), nil
}
