package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/doomstop/doomstop/clients/gateway"
	"github.com/doomstop/doomstop/processor/replay/report"
	"github.com/doomstop/doomstop/schemas/yamlfile"
)

type gatewayKeyCmd struct {
	Create gatewayKeyCreateCmd `cmd:"" default:"withargs" help:"Make a key. This is also what 'doomstop gateway key' does by itself."`
	List   gatewayKeyListCmd   `cmd:"" help:"List the keys of a file, without their secrets."`
	Revoke gatewayKeyRevokeCmd `cmd:"" help:"Remove a key from a file."`
}

type gatewayKeyCreateCmd struct {
	Config string `required:"" placeholder:"FILE" help:"The gateway's file, which gets the key's digest."`
	KeyID  string `name:"key-id" required:"" placeholder:"NAME" help:"The name that budgets know it by."`
	Tenant string `placeholder:"NAME" help:"Its tenant (default: default)."`
	Name   string `placeholder:"TEXT" help:"Who holds it, if several keys share a --key-id (default: the key id)."`

	Unattended bool `help:"No person writes prompts with this key, so none of them clears a count, a cap or a stop."`
}

func (*gatewayKeyCreateCmd) Help() string {
	return examples("Prints the key, which is stored nowhere. Running gateways take it up within seconds.",
		"doomstop gateway key --config gateway.yaml --tenant acme --key-id billing-agent")
}

func (c *gatewayKeyCreateCmd) Run(_ context.Context, env *environment) error {
	key := gateway.Key{Name: yamlfile.Name(c.Name), KeyID: yamlfile.Name(c.KeyID), Tenant: yamlfile.Name(c.Tenant), Unattended: c.Unattended}
	secret, err := gateway.AddKey(c.Config, key)
	if err == nil {
		fmt.Fprintln(env.Stdout, secret)
	}
	return err
}

type gatewayKeyListCmd struct {
	Config string `required:"" placeholder:"FILE" help:"The gateway's file."`
	formatFlag
}

func (*gatewayKeyListCmd) Help() string {
	return examples("The id tells keys of one name apart.", "doomstop gateway key list --config gateway.yaml")
}

func (c *gatewayKeyListCmd) Run(_ context.Context, env *environment) error {
	keys, err := gateway.ListKeys(c.Config)
	if err != nil {
		return err
	}
	if c.json() {
		for _, key := range keys {
			if err := printJSON(env.Stdout, kinded[gateway.ListedKey]{Kind: "key", Value: key}); err != nil {
				return err
			}
		}
		return nil
	}
	table := report.NewTable("ID", "NAME", "TENANT", "KEY", "UNATTENDED")
	for _, key := range keys {
		unattended := "no"
		if key.Unattended {
			unattended = "yes"
		}
		table.Row(key.ID, key.Name, key.Tenant, key.KeyID, unattended)
	}
	fmt.Fprint(env.Stdout, table)
	return nil
}

type gatewayKeyRevokeCmd struct {
	Key    string `arg:"" optional:"" help:"Its name, its key id, or its id from 'doomstop gateway key list'."`
	Name   string `aliases:"key-id" placeholder:"TEXT" env:"-" help:"The same, as a flag."`
	Config string `required:"" placeholder:"FILE" help:"The gateway's file."`
}

func (*gatewayKeyRevokeCmd) Help() string {
	return examples("Running gateways refuse it within seconds, and end its open requests.",
		"doomstop gateway key revoke billing-agent --config gateway.yaml")
}

func (c *gatewayKeyRevokeCmd) Run(_ context.Context, env *environment) error {
	if (c.Key == "") == (c.Name == "") {
		return errors.New("name one key; `doomstop gateway key list` shows them")
	}
	revoked, err := gateway.RevokeKey(c.Config, c.Key+c.Name)
	if err == nil {
		fmt.Fprintf(env.Stdout, "revoked %s\n", revoked.ID)
	}
	return err
}
