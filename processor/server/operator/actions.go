package operator

import (
	"cmp"
	"context"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/ops"
)

// The actions, as the API and the console's forms both ask for them.

// Stop stops a session.
func (c Config) Stop(ctx context.Context, q *Request, id string) (*ops.Session, error) {
	actor := q.Actor()
	tenant := q.Tenant()
	if q.Err != nil {
		return nil, q.Err
	}
	return c.Service.Stop(ctx, actor, tenant, id)
}

// Resume lifts a session's stops.
func (c Config) Resume(ctx context.Context, q *Request, id string) (*ops.Session, error) {
	actor := q.Actor()
	tenant := q.Tenant()
	add := q.Money("add_usd")
	if q.Err != nil {
		return nil, q.Err
	}
	return c.Service.Resume(ctx, actor, tenant, id, add)
}

// ResumeTool resumes the sessions that were stopped for looping on a tool, and returns them as they were.
func (c Config) ResumeTool(ctx context.Context, q *Request, tool string) ([]ops.Session, error) {
	actor := q.Actor()
	filter := q.Stops(tool, c.Service.Now())
	dryRun := q.Bool("dry_run")
	if q.Err != nil {
		return nil, q.Err
	}
	c.Service.CatchUp(ctx)
	found, err := c.Service.AllSessions(ctx, filter.Sessions())
	if err != nil || dryRun {
		return found, err
	}
	return found, c.Service.ResumeAll(ctx, actor, found, 0)
}

// Grant adds the credit that a request names, and returns the account's budgets.
func (c Config) Grant(ctx context.Context, q *Request) ([]ops.Budget, error) {
	actor := q.Actor()
	account := q.Account()
	amount := q.Money("amount_usd")
	if q.Err != nil {
		return nil, q.Err
	}
	account.Tenant = cmp.Or(account.Tenant, events.Default)
	return c.Service.GrantAndShow(ctx, actor, account, amount)
}
