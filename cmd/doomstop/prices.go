package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/policy/prices"
)

type pricesCmd struct {
	Show  pricesShowCmd  `cmd:"" help:"Say what a model costs, which entry matched and why."`
	Apply pricesApplyCmd `cmd:"" help:"Put a price list in force, without a restart or a release."`
}

type pricesShowCmd struct {
	Model    string `arg:"" help:"The model, as a usage event names it."`
	Provider string `env:"-" placeholder:"NAME" help:"Who serves it: a name, such as aws, or the URL of its API."`
	At       string `env:"-" placeholder:"TIME" help:"When (default: now)."`
	Policy   string `env:"-" placeholder:"FILE" help:"Use this policy's prices, in place of those in force."`
	Tenant   string `env:"-" placeholder:"NAME" help:"Use this tenant's settings."`
	formatFlag
	brokerFlags
}

func (*pricesShowCmd) Help() string {
	return examples("With --brokers it shows the list and the policy that are in force. Without, it shows this release's list.",
		"doomstop prices show claude-sonnet-4-6", "doomstop prices show my-model --brokers kafka:9092 --tenant acme")
}

func (c *pricesShowCmd) Run(ctx context.Context, env *environment) error {
	call := prices.Call{Provider: c.Provider, Model: c.Model, Time: time.Now().UTC().Truncate(time.Second)}
	if c.At != "" {
		var err error
		call.Time, err = events.ParseTime(c.At)
		if err != nil {
			return fmt.Errorf("--at: %w", err)
		}
	}
	p, err := c.load(ctx, env)
	if err != nil {
		return err
	}
	list := p.Basis.Prices
	shown := shownQuote{
		Quote: p.For(c.Tenant).Quote(call),
		List:  shownList{Source: list.Source, Date: list.Date, Digest: list.Digest, InForce: c.Brokers != nil},
	}
	if c.json() {
		return printJSON(env.Stdout, shown)
	}
	return shown.print(env.Stdout)
}

func (c *pricesShowCmd) load(ctx context.Context, env *environment) (*policy.Policy, error) {
	current := policy.Default()
	if c.Brokers != nil {
		cluster, log, err := c.installation(ctx, env)
		if err != nil {
			return nil, err
		}
		defer cluster.Close()
		current = log.Latest().Policy
	}
	if c.Policy == "" {
		return current, nil
	}
	own, err := policy.Load(c.Policy)
	if err != nil {
		return nil, err
	}
	return current.Basis.Parse(c.Policy, own.Text)
}

type pricesApplyCmd struct {
	File string `arg:"" help:"What processor/policy/prices/generate.py writes, or the data.json of genai-prices."`
	Why  string `placeholder:"TEXT" help:"The reason, for the record."`
	byFlag
	brokerFlags
}

func (*pricesApplyCmd) Help() string {
	return examples("It replaces the whole list, for every event that is published after this command ends. The policy's own prices still win.",
		`doomstop prices apply prices.json --why "new models"`)
}

func (c *pricesApplyCmd) Run(ctx context.Context, env *environment) error {
	list, err := loadPrices(c.File)
	if err != nil {
		return fmt.Errorf("%w\nthe prices in force stay", err)
	}
	when, err := c.putInForce(ctx, env, func(ctx context.Context, log *admin.Log) (bool, error) {
		return log.ApplyPrices(ctx, list, c.who(), c.Why)
	})
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(env.Stdout, "price list %s of %s, with %d models, is %s in force\n", list.Digest, list.Date, list.Models(), when)
	return err
}

func loadPrices(path string) (*prices.List, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, prices.MaxFileBytes+1))
	if err != nil {
		return nil, err
	}
	list, err := prices.Import(data, time.Now())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return list, nil
}
