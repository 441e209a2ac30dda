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
	"github.com/doomstop/doomstop/processor"
	"github.com/doomstop/doomstop/processor/admin"
	"github.com/doomstop/doomstop/processor/session"
	"github.com/doomstop/doomstop/sinks/report"
)

type sessionCmd struct {
	Show   sessionShowCmd   `cmd:"" help:"Show a session's totals and stops, or list the stopped ones."`
	Stop   sessionStopCmd   `cmd:"" help:"Stop a session until it is resumed."`
	Resume sessionResumeCmd `cmd:"" help:"Lift the stops on one session, or on many."`
}

type sessionShowCmd struct {
	ID     string `arg:"" optional:"" name:"session" help:"Without it, every stopped session."`
	Tenant string `placeholder:"NAME" help:"Only this tenant."`
	All    bool   `help:"List the sessions that are not stopped, too."`
	formatFlag
	brokerFlags
}

func (*sessionShowCmd) Help() string {
	return examples("For its steps, use replay --session.", "doomstop session show run-42 --tenant acme")
}

func (c *sessionShowCmd) Run(ctx context.Context, env *environment) error {
	cluster, log, err := c.installation(ctx, env)
	if err != nil {
		return err
	}
	defer cluster.Close()
	catchUp(ctx, env, cluster)
	found, err := processor.Sessions(ctx, cluster, log, processor.SessionQuery{Tenant: c.Tenant, ID: c.ID,
		Match: func(s session.Summary) bool { return c.ID != "" || c.All || len(s.Stops) > 0 }})
	switch {
	case err != nil:
		return err
	case len(found) == 0 && c.ID != "":
		return unknownSession(c.ID)
	case !c.json():
		printSessions(env, found)
		return nil
	}
	for i := 0; i < len(found) && err == nil; i++ {
		err = printJSON(env.Stdout, kinded[processor.Session]{"session", found[i]})
	}
	return err
}

func unknownSession(id string) error {
	return fmt.Errorf("no live session is called %q; check --tenant, or use replay --session for one that has expired", id)
}

func printSessions(env *environment, sessions []processor.Session) {
	table := report.NewTable("SESSION", "TENANT", "KEY", "STEPS", "CALLS", "COST", "STATE")
	for _, s := range sessions {
		var stops []string
		for _, stop := range s.Stops {
			text := strings.TrimSpace(stop.AgentID+" stopped") + " at " + stop.Time.Format(time.RFC3339) + ": " + cmp.Or(stop.Rule, string(stop.Reason))
			if stop.Tool != "" {
				text += " on " + stop.Tool
			} else if stop.By != "" {
				text += fmt.Sprintf(" %s (%s)", stop.By, stop.Why)
			}
			stops = append(stops, text)
		}
		table.Row(s.ID, s.Tenant, s.KeyID, report.Count(s.Steps), report.Count(s.ToolCalls), s.Cost.USD(), cmp.Or(strings.Join(stops, "; "), "not stopped"))
	}
	fmt.Fprint(env.Stdout, table)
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
	cluster, log, err := c.installation(ctx, env)
	if err != nil {
		return err
	}
	defer cluster.Close()
	query := processor.SessionQuery{Tenant: c.Tenant, ID: c.ID}
	if c.Tenant == "" {
		found, err := processor.Sessions(ctx, cluster, log, query)
		if err == nil && len(found) == 0 { // it may be younger than the latest checkpoint
			catchUp(ctx, env, cluster)
			found, err = processor.Sessions(ctx, cluster, log, query)
		}
		if err = cmp.Or(err, exactlyOne(found, c.ID)); err != nil {
			return err
		}
		query.Tenant = found[0].Tenant
	}
	if err := c.submit(ctx, log, admin.Entry{Kind: admin.Stop, Sessions: []admin.Session{{Tenant: query.Tenant, ID: c.ID}}}); err != nil {
		return err
	}
	catchUp(ctx, env, cluster)
	found, err := processor.Sessions(ctx, cluster, log, query)
	if printSessions(env, found); len(found) == 1 && found[0].Steps == 0 {
		env.Log.Warn("this session has taken no step; check its id and tenant")
	}
	return err
}

func exactlyOne(found []processor.Session, id string) error {
	if len(found) == 0 {
		return unknownSession(id)
	} else if len(found) > 1 {
		return fmt.Errorf("%d tenants have a session called %q; give --tenant", len(found), id)
	}
	return nil
}

type sessionResumeCmd struct {
	ID     string       `arg:"" optional:"" name:"session" help:"Without it, every session that --since and --tool or --tenant pick."`
	Tenant string       `placeholder:"NAME" help:"Only this tenant."`
	Tool   string       `placeholder:"NAME" help:"Only sessions that were stopped for looping on this tool."`
	Since  moment       `placeholder:"TIME" help:"Only stops from this time on, such as 2026-11-12T09:00:00Z or 2h."`
	AddUSD events.Money `name:"add-usd" placeholder:"USD" help:"Raise each session's cost cap by this much."`
	DryRun bool         `help:"List the sessions, and resume none."`
	whyFlag
	brokerFlags
}

func (*sessionResumeCmd) Help() string {
	return examples("Streaks and step counts begin again. Cost stands, so a stop for cost needs --add-usd.",
		`doomstop session resume run-42 --tenant acme --add-usd 5 --why "a long migration"`,
		`doomstop session resume --tool fetch_invoice --since 2h --why "billing is back up"`)
}

func (c *sessionResumeCmd) Run(ctx context.Context, env *environment) error {
	if c.ID == "" && (c.Since.at.IsZero() || c.Tool == "" && c.Tenant == "") {
		return errors.New("give a session, or --since with --tool or --tenant")
	}
	cluster, log, err := c.installation(ctx, env)
	if err != nil {
		return err
	}
	defer cluster.Close()
	catchUp(ctx, env, cluster)
	found, err := processor.Sessions(ctx, cluster, log, processor.SessionQuery{Tenant: c.Tenant, ID: c.ID, Match: func(s session.Summary) bool {
		return c.ID != "" || slices.ContainsFunc(s.Stops, func(stop session.Stop) bool {
			return (c.Tool == "" || stop.Tool == c.Tool) && !stop.Time.Before(c.Since.at)
		})
	}})
	if err == nil && c.ID != "" {
		err = exactlyOne(found, c.ID)
	}
	if err != nil {
		return err
	}
	if printSessions(env, found); c.DryRun {
		return nil
	}
	overCap := 0
	for chunk := range slices.Chunk(found, admin.MaxSessions) {
		entry := admin.Entry{Kind: admin.Resume, Amount: c.AddUSD}
		for _, s := range chunk {
			entry.Sessions = append(entry.Sessions, admin.Session{Tenant: s.Tenant, ID: s.ID})
			if s.Stopped && s.Stops[0].Reason == events.MaxCost && c.AddUSD == 0 {
				overCap++
			}
		}
		if err := c.submit(ctx, log, entry); err != nil {
			return err
		}
	}
	if overCap > 0 {
		env.Log.Warn("a session that was stopped for its cost stops again, unless its cap has been raised; see --add-usd", "sessions", overCap)
	}
	catchUp(ctx, env, cluster)
	fmt.Fprintf(env.Stdout, "resumed %s\n", report.Plural(len(found), "session"))
	return nil
}
