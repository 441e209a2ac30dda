package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/topics"
	"github.com/doomstop/doomstop/processor/admin"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/sinks/report"
)

type policyCmd struct {
	Check policyCheckCmd `cmd:"" help:"Check a policy file, and say what it lacks for production."`
	Apply policyApplyCmd `cmd:"" help:"Put a policy in force, without a restart."`
	Show  policyShowCmd  `cmd:"" help:"Print the policy in force, or the record of operators' actions."`
}

type policyCheckCmd struct {
	File string `arg:"" help:"The policy."`
}

func (*policyCheckCmd) Help() string {
	return examples("Advice does not make it fail.", "doomstop policy check policy.yaml")
}

func (c *policyCheckCmd) Run(_ context.Context, env *environment) error {
	p, err := policy.Load(c.File)
	if err != nil {
		return err
	}
	fmt.Fprintf(env.Stdout, "%s is valid; its digest is %s\n", events.Printable(c.File), p.Digest)
	for _, advice := range p.Advice() {
		fmt.Fprintln(env.Stdout, "advice:", advice)
	}
	return nil
}

type policyApplyCmd struct {
	File string `arg:"" help:"The policy."`
	Why  string `placeholder:"TEXT" help:"The reason, for the record."`
	byFlag
	brokerFlags
}

func (*policyApplyCmd) Help() string {
	return examples("It applies to every event that is published after this command ends. A bad policy is refused, and the old one stays.",
		`doomstop policy apply policy.yaml --why "raise the step cap"`)
}

func (c *policyApplyCmd) Run(ctx context.Context, env *environment) error {
	p, err := policy.Load(c.File)
	if err != nil {
		return fmt.Errorf("%w\nthe policy in force stays", err)
	}
	cluster, err := c.connect(ctx, env.Log)
	if err != nil {
		return err
	}
	defer cluster.Close()
	ctx, cancel := context.WithTimeout(ctx, writeWait)
	defer cancel()
	if err := topics.Ensure(ctx, cluster, topics.Layout{}); err != nil {
		return err
	}
	changed, err := admin.New(cluster, cluster.Topics, env.Log).Apply(ctx, p, c.who(), c.Why)
	if err != nil {
		return err
	} else if changed {
		fmt.Fprintf(env.Stdout, "policy %s is now in force\n", p.Digest)
	} else {
		fmt.Fprintf(env.Stdout, "policy %s is already in force\n", p.Digest)
	}
	return nil
}

type policyShowCmd struct {
	Digest  string `arg:"" optional:"" help:"An earlier policy, as a command names it."`
	History bool   `help:"List every policy and operator action, with who and why."`
	formatFlag
	brokerFlags
}

func (*policyShowCmd) Help() string {
	return examples("", "doomstop policy show > policy.yaml", "doomstop policy show --history")
}

func (c *policyShowCmd) Run(ctx context.Context, env *environment) error {
	cluster, log, err := c.installation(ctx, env)
	if err != nil {
		return err
	}
	defer cluster.Close()
	if c.History {
		return c.print(env, log.Entries())
	}
	for _, e := range slices.Backward(log.Entries()) {
		if e.Kind != admin.Install && e.Kind != admin.Apply || c.Digest != "" && c.Digest != e.Policy.Digest {
			continue
		}
		if c.json() {
			return c.print(env, []*admin.Entry{e})
		}
		fmt.Fprintf(env.Stdout, "# policy %s, applied %s by %s\n%s", e.Policy.Digest, e.Time.Format(time.RFC3339), events.Printable(e.By), e.Text)
		if e.Text == "" {
			fmt.Fprintln(env.Stdout, "# It is empty: every setting has its default.")
		}
		return nil
	}
	return fmt.Errorf("no policy with the digest %q was ever applied; --history lists them", c.Digest)
}

func (c *policyShowCmd) print(env *environment, entries []*admin.Entry) error {
	table := report.NewTable("TIME", "ACTION", "OF", "BY", "WHY")
	for _, e := range entries {
		if c.json() {
			shown := struct {
				admin.Entry
				Token  struct{}  `json:"token,omitzero"` // it is what makes a marker count
				Digest string    `json:"digest"`
				Time   time.Time `json:"time"`
			}{Entry: *e, Digest: e.Policy.Digest, Time: e.Time}
			if err := printJSON(env.Stdout, shown); err != nil {
				return err
			}
		}
		of := ""
		switch {
		case e.Kind == admin.Install || e.Kind == admin.Apply:
			of = e.Policy.Digest
		case e.Kind == admin.Grant:
			of = strings.TrimSuffix(e.Tenant+"/"+e.KeyID, "/")
		case len(e.Sessions) == 1:
			of = e.Sessions[0].Tenant + "/" + e.Sessions[0].ID
		case len(e.Sessions) > 1:
			of = report.Plural(len(e.Sessions), "session")
		}
		if e.Amount > 0 {
			of += " +" + e.Amount.USD()
		}
		table.Row(e.Time.Format(time.RFC3339), string(e.Kind), of, e.By, e.Why)
	}
	if !c.json() {
		fmt.Fprint(env.Stdout, table)
	}
	return nil
}
