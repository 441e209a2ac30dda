package operator

import (
	"cmp"
	"context"
	"net/http"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/ops"
)

// Selector returns the account that a request names, which may be a team's or for one model.
func (q *Request) Selector() events.Account {
	account := q.Account()
	account.Shared = q.Bool("shared")
	account.Model = q.Text("model")
	return account
}

// Grantee is Selector for a grant, which is to the default tenant unless it names one.
func (q *Request) Grantee() events.Account {
	account := q.Selector()
	account.Tenant = cmp.Or(account.Tenant, events.Default)
	return account
}

// Grant adds the credit that a request names.
func (c Config) Grant(ctx context.Context, q *Request) (ops.Grant, error) {
	actor := q.Actor()
	account := q.Grantee()
	amount := q.Money("amount_usd")
	if q.Err != nil {
		return ops.Grant{}, q.Err
	}
	return c.Service.Grant(ctx, actor, account, amount)
}

// FindGrant returns the grant that has a number, if the caller may see it.
func (c Config) FindGrant(ctx context.Context, q *Request, number string) (ops.Grant, error) {
	tenant := q.Tenant()
	n := q.Number(number)
	if q.Err != nil {
		return ops.Grant{}, q.Err
	}
	return c.Service.FindGrant(ctx, tenant, n)
}

// TakeBack undoes the grant that has a number.
func (c Config) TakeBack(ctx context.Context, q *Request, number string) (ops.Grant, error) {
	actor := q.Actor()
	grant, err := c.FindGrant(ctx, q, number)
	if err != nil {
		return grant, err
	}
	return c.Service.TakeBack(ctx, actor, grant)
}

func (c Config) grant(ctx context.Context, q *Request, _ *http.Request) (any, error) {
	q.Only("tenant", "key_id", "shared", "model", "amount_usd", "why")
	grant, err := c.Grant(ctx, q)
	if err != nil {
		return nil, err
	}
	return c.withBudgets(ctx, grant), nil
}

func (c Config) takeBack(ctx context.Context, q *Request, r *http.Request) (any, error) {
	q.Only("tenant", "why")
	grant, err := c.TakeBack(ctx, q, r.PathValue("number"))
	if err != nil {
		return nil, err
	}
	return c.withBudgets(ctx, grant), nil
}

// withBudgets is the reply to an action on a grant. The action stands whether or not its result can
// be read, so a failure must not lead the caller to repeat it.
func (c Config) withBudgets(ctx context.Context, grant ops.Grant) any {
	c.Service.CatchUp(ctx)
	budgets, err := c.Service.OwnBudgets(ctx, grant.Account)
	if err != nil {
		c.Log.Warn("the action is recorded, but its result cannot be read yet", "error", err)
	}
	return map[string]any{"grant": grant, "budgets": budgets}
}

func (c Config) listGrants(ctx context.Context, q *Request, _ *http.Request) (any, error) {
	filter := q.Account()
	if q.Err != nil {
		return nil, q.Err
	}
	grants, err := c.Service.Grants(ctx, filter)
	return map[string]any{"grants": grants}, err
}
