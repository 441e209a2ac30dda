package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/doomstop/doomstop/processor/server/access"
	"github.com/doomstop/doomstop/schemas/yamlfile"
)

type tokenCmd struct {
	Tokens   string `required:"" placeholder:"FILE" help:"The file that gets the token's digest. It is created if need be."`
	Tenant   string `placeholder:"NAME" help:"The tenant whose events it may send and whose sessions and spend it may read."`
	Operator bool   `help:"Let it see every tenant instead, and stop, resume and grant."`
	Content  bool   `help:"Let a tenant's token see arguments and errors in the console, as an operator's does."`
	Name     string `placeholder:"TEXT" help:"Who holds it. Its actions are recorded under this name."`
}

func (*tokenCmd) Help() string {
	return examples("Prints the token, which is stored nowhere. Processors read the file when they start.", "doomstop token --tokens tokens.yaml --tenant acme")
}

func (c *tokenCmd) Run(_ context.Context, env *environment) error {
	if c.Operator == (c.Tenant != "") {
		return errors.New("give either --tenant NAME or --operator")
	}
	secret, err := access.Add(c.Tokens, access.Token{Name: yamlfile.Name(c.Name), Tenant: yamlfile.Name(c.Tenant), Operator: c.Operator, Content: c.Content})
	if err == nil {
		fmt.Fprintln(env.Stdout, secret)
	}
	return err
}
