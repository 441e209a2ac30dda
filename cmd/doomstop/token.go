package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/doomstop/doomstop/processor/replay/report"
	"github.com/doomstop/doomstop/processor/server/access"
	"github.com/doomstop/doomstop/schemas/yamlfile"
)

type tokenCmd struct {
	Create tokenCreateCmd `cmd:"" default:"withargs" help:"Make a token. This is also what 'doomstop token' does by itself."`
	List   tokenListCmd   `cmd:"" help:"List the tokens of a file, without their secrets."`
	Revoke tokenRevokeCmd `cmd:"" help:"Remove a token from a file."`
}

type tokenCreateCmd struct {
	Tokens   string `required:"" placeholder:"FILE" help:"The file that gets the token's digest. It is created if need be."`
	Tenant   string `placeholder:"NAME" help:"The tenant whose events it may send and whose sessions and spend it may read."`
	Operator bool   `help:"Let it see every tenant instead, and stop, resume and grant."`
	Content  bool   `help:"Let a tenant's token see arguments and errors in the console, as an operator's does."`
	Name     string `placeholder:"TEXT" help:"Who holds it. Its actions are recorded under this name."`
}

func (*tokenCreateCmd) Help() string {
	return examples("Prints the token, which is stored nowhere. Running processors take it up within seconds.", "doomstop token --tokens tokens.yaml --tenant acme")
}

func (c *tokenCreateCmd) Run(_ context.Context, env *environment) error {
	if c.Operator == (c.Tenant != "") {
		return errors.New("give either --tenant NAME or --operator")
	}
	secret, err := access.Add(c.Tokens, access.Token{Name: yamlfile.Name(c.Name), Tenant: yamlfile.Name(c.Tenant), Operator: c.Operator, Content: c.Content})
	if err == nil {
		fmt.Fprintln(env.Stdout, secret)
	}
	return err
}

type tokenListCmd struct {
	Tokens string `required:"" placeholder:"FILE" help:"The file of tokens."`
	formatFlag
}

func (*tokenListCmd) Help() string {
	return examples("The id tells tokens of one name apart.", "doomstop token list --tokens tokens.yaml")
}

func (c *tokenListCmd) Run(_ context.Context, env *environment) error {
	tokens, err := access.List(c.Tokens)
	if err != nil {
		return err
	}
	table := report.NewTable("ID", "NAME", "TENANT", "ARGUMENTS")
	for _, token := range tokens {
		grant := token.Grant()
		if c.json() {
			if err := printJSON(env.Stdout, kinded[access.Grant]{Kind: "token", Value: grant}); err != nil {
				return err
			}
		}
		arguments := "hidden"
		if grant.Content {
			arguments = "shown"
		}
		table.Row(grant.ID, string(token.Name), cmp.Or(grant.Tenant, "(operator)"), arguments)
	}
	if !c.json() {
		fmt.Fprint(env.Stdout, table)
	}
	return nil
}

type tokenRevokeCmd struct {
	Token  string `arg:"" optional:"" help:"Its name, or its id from 'doomstop token list'."`
	Name   string `placeholder:"TEXT" env:"-" help:"The same, as a flag."`
	Tokens string `required:"" placeholder:"FILE" help:"The file of tokens."`
}

func (*tokenRevokeCmd) Help() string {
	return examples("Running processors refuse it within seconds, and end its open streams.", "doomstop token revoke on-call --tokens tokens.yaml")
}

func (c *tokenRevokeCmd) Run(_ context.Context, env *environment) error {
	if (c.Token == "") == (c.Name == "") {
		return errors.New("name one token; `doomstop token list` shows them")
	}
	revoked, err := access.Revoke(c.Tokens, c.Token+c.Name)
	if err == nil {
		fmt.Fprintf(env.Stdout, "revoked %s\n", revoked.Grant().ID)
	}
	return err
}
