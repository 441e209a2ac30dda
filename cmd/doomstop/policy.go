package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/replay/report"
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
	when, err := c.putInForce(ctx, env, func(ctx context.Context, log *admin.Log) (bool, error) {
		return log.Apply(ctx, p, c.who(), c.Why)
	})
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(env.Stdout, "policy %s is %s in force\n", p.Digest, when)
	return err
}

type policyShowCmd struct {
	Digest   string `arg:"" optional:"" help:"An earlier policy, as a command names it."`
	Defaults bool   `help:"Print the defaults that are in force, for the keys that the policy leaves out."`
	History  bool   `help:"List every policy and operator action, with who and why."`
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
	if c.Defaults {
		_, err := fmt.Fprint(env.Stdout, log.Latest().Policy.Basis.Defaults)
		return err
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

// shownEntry is an entry without its token, which is what makes a marker count, and with the
// names of its basis in place of the whole.
type shownEntry struct {
	admin.Entry
	Token  struct{}  `json:"token,omitzero"`
	Basis  struct{}  `json:"basis,omitzero"`
	Digest string    `json:"digest"`
	Rules  int       `json:"rules_version"`
	Prices string    `json:"prices_digest"`
	Time   time.Time `json:"time"`
}

func (c *policyShowCmd) print(env *environment, entries []*admin.Entry) error {
	if !c.json() {
		table := report.NewTable("TIME", "ACTION", "OF", "BY", "WHY")
		for _, e := range entries {
			table.Row(e.Time.Format(time.RFC3339), string(e.Kind), e.Subject(), e.By, e.Why)
		}
		_, err := fmt.Fprint(env.Stdout, table)
		return err
	}
	for _, e := range entries {
		basis := e.Policy.Basis
		shown := shownEntry{Entry: *e, Digest: e.Policy.Digest, Rules: basis.Rules, Prices: basis.Prices.Digest, Time: e.Time}
		if err := printJSON(env.Stdout, shown); err != nil {
			return err
		}
	}
	return nil
}
