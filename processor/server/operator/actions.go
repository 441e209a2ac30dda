package operator

import (
	"context"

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
	resumption := ops.Resumption{Stops: q.NamedStops(), Add: q.Money("add_usd")}
	if q.Err != nil {
		return nil, q.Err
	}
	return c.Service.Resume(ctx, actor, tenant, id, resumption)
}

// ResumeTool lifts the stops for looping on a tool, and returns their sessions.
func (c Config) ResumeTool(ctx context.Context, q *Request, tool string) (picked []ops.SessionName, err error) {
	actor := q.Actor()
	filter := q.Stops(tool, c.Service.Now())
	named := q.NamedStops()
	dryRun := q.Bool("dry_run")
	if q.Err != nil {
		return nil, q.Err
	}
	c.Service.CatchUp(ctx)
	found, err := c.Service.Stopped(ctx, filter, named)
	if err != nil || dryRun {
		for _, s := range found {
			picked = append(picked, ops.SessionName{Tenant: s.Tenant, ID: s.ID})
		}
		return picked, err
	}
	resumed, err := c.Service.ResumeListed(ctx, actor, found, tool, 0)
	return ops.Names(resumed), err
}
