package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/keys"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/replay/report"
)

type keyCmd struct {
	Create keyCreateCmd `cmd:"" help:"Make a key, and print its secret."`
	List   keyListCmd   `cmd:"" help:"List the keys, without their secrets."`
	Limit  keyLimitCmd  `cmd:"" help:"Change the budget that a key id has of its own."`
	Revoke keyRevokeCmd `cmd:"" help:"End a key."`
}

// limitFlags give a key id a budget of its own.
type limitFlags struct {
	LimitUSD   *events.Money `name:"limit-usd" placeholder:"USD" help:"A hard limit for the key id, beside the policy's budgets. All its keys share it."`
	LimitReset string        `placeholder:"WHEN" help:"daily, weekly, monthly or never (default: never)."`
	Timezone   string        `placeholder:"ZONE" help:"Where its days begin, such as Europe/Berlin (default: UTC)."`
}

func (f limitFlags) budget() (escrow.KeyBudget, error) {
	return ops.NewKeyBudget(f.LimitUSD, f.LimitReset, f.Timezone)
}

type keyCreateCmd struct {
	KeyID  string `name:"key-id" placeholder:"NAME" help:"What budgets know it by, and all that it may charge or see. Without one it sees its whole tenant, and cannot use the gateway."`
	Tenant string `placeholder:"NAME" help:"Its tenant (default: default)."`
	Role   string `default:"agent" enum:"agent,admin,operator" help:"agent, admin (of its tenant) or operator (of every tenant)."`
	Name   string `placeholder:"TEXT" help:"Who holds it. Its actions are recorded under this name."`
	limitFlags
	Expires    string   `placeholder:"WHEN" help:"When it ends: a time, a date, or a span such as 90m or 30d."`
	Models     []string `placeholder:"NAME" help:"The only models that the gateway lets it call, separated by commas. In each, * stands for any text."`
	Unattended bool     `help:"No person writes prompts with this key, so none of them clears a count, a cap or a stop."`
	Content    bool     `help:"Let an agent's key see arguments and errors in the console, as the other roles do."`
	whyFlag
	formatFlag
	brokerFlags
}

func (*keyCreateCmd) Help() string {
	return examples("Prints the secret, which is stored nowhere. It works at once: at every gateway, and for the hooks, the clients, traces and the console.",
		`doomstop key create --key-id alice --limit-usd 20 --limit-reset daily --why "new laptop"`,
		`doomstop key create --tenant acme --role admin --name bob --why "runs the platform team"`)
}

func (c *keyCreateCmd) Run(ctx context.Context, env *environment) error {
	budget, err := c.budget()
	if err != nil {
		return err
	}
	key := keys.Key{Name: c.Name, Role: keys.Role(c.Role), Tenant: c.Tenant, KeyID: c.KeyID, Content: c.Content, Unattended: c.Unattended}
	for _, model := range c.Models {
		key.Models = append(key.Models, strings.TrimSpace(model))
	}
	if c.Expires != "" {
		if key.Expires, err = ops.ParseExpiry(c.Expires, time.Now()); err != nil {
			return fmt.Errorf("--expires: %w", err)
		}
	}
	return c.operate(ctx, env, func(s *ops.Service) error {
		made, err := s.CreateKey(ctx, c.actor(), key, budget)
		if err != nil {
			return err
		}
		if c.json() {
			return printEach(env, "key", []*ops.MadeKey{made})
		}
		fmt.Fprint(env.Stderr, keyTable(made.Key))
		_, err = fmt.Fprintln(env.Stdout, made.Secret)
		return err
	})
}

func keyTable(listed ...ops.Key) *report.Table {
	table := report.NewTable("ID", "STATE", "ROLE", "TENANT", "KEY", "NAME", "LIMIT", "EXPIRES", "MODELS")
	for _, key := range listed {
		role := string(key.Role)
		if key.Unattended {
			role += ", unattended"
		}
		expires := "never"
		if !key.Expires.IsZero() {
			expires = key.Expires.Format(time.RFC3339)
		}
		models := cmp.Or(strings.Join(key.Models, ","), "any")
		table.Row(key.ID, string(key.State), role, cmp.Or(key.Tenant, "(all)"), cmp.Or(key.KeyID, "(all)"), key.Name, cmp.Or(key.Budget.String(), "none"), expires, models)
	}
	return table
}

type keyListCmd struct {
	Tenant string `placeholder:"NAME" help:"Only this tenant."`
	KeyID  string `name:"key-id" placeholder:"NAME" help:"Only this key id."`
	All    bool   `help:"Also those that have expired or been revoked in the last 30 days."`
	Limit  int    `default:"100" placeholder:"N" help:"How many to list, up to 1000 (default: ${default})."`
	Cursor string `env:"-" placeholder:"TEXT" help:"Go on from an earlier list."`
	formatFlag
	brokerFlags
}

func (*keyListCmd) Help() string {
	return examples("The newest come first. JSON also says who made or revoked each, and why. Keys in files are not listed.", "doomstop key list --tenant acme")
}

func (c *keyListCmd) Run(ctx context.Context, env *environment) error {
	return c.operate(ctx, env, func(s *ops.Service) error {
		page, err := s.Keys(ctx, ops.KeyFilter{Tenant: c.Tenant, KeyID: c.KeyID, Ended: c.All}, c.Limit, c.Cursor)
		if err != nil {
			return err
		}
		if page.Next != "" {
			defer fmt.Fprintf(env.Stderr, "%d of %d keys; for more, add --cursor %s\n", len(page.Keys), page.Total, page.Next)
		}
		if c.json() {
			return printEach(env, "key", page.Keys)
		}
		_, err = fmt.Fprint(env.Stdout, keyTable(page.Keys...))
		return err
	})
}

type keyLimitCmd struct {
	KeyID  string `name:"key-id" required:"" placeholder:"NAME" help:"The key id. Its keys may also be in a gateway's file."`
	Tenant string `default:"default" placeholder:"NAME" help:"Its tenant (default: ${default})."`
	limitFlags
	None bool `env:"-" help:"Take the limit away."`
	whyFlag
	brokerFlags
}

func (*keyLimitCmd) Help() string {
	return examples("It replaces the limit that the key id had. What has been spent still counts.",
		`doomstop key limit --key-id alice --limit-usd 50 --limit-reset daily --why "a large migration"`)
}

func (c *keyLimitCmd) Run(ctx context.Context, env *environment) error {
	budget, err := c.budget()
	if err != nil {
		return err
	}
	if budget.Limits() == c.None {
		return errors.New("give either --limit-usd or --none")
	}
	return c.operate(ctx, env, func(s *ops.Service) error {
		set, err := s.LimitKey(ctx, c.actor(), events.Account{Tenant: c.Tenant, KeyID: c.KeyID}, budget)
		if err == nil {
			fmt.Fprintf(env.Stdout, "the limit of %s is now %s\n", events.Printable(c.KeyID), cmp.Or(set.String(), "none"))
		}
		return err
	})
}

type keyRevokeCmd struct {
	ID string `arg:"" help:"Its id from 'doomstop key list', or a secret that has leaked."`
	whyFlag
	brokerFlags
}

func (*keyRevokeCmd) Help() string {
	return examples("Every gateway and processor refuses it within seconds, and ends its open requests.", `doomstop key revoke 3f9a1c0de2b47a65 --why "left the company"`)
}

func (c *keyRevokeCmd) Run(ctx context.Context, env *environment) error {
	return c.operate(ctx, env, func(s *ops.Service) error {
		revoked, err := s.RevokeKey(ctx, c.actor(), "", strings.TrimSpace(c.ID))
		if err == nil {
			fmt.Fprintf(env.Stdout, "revoked %s\n", revoked.ID)
		}
		return err
	})
}
