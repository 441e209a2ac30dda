package operator

import (
	"context"
	"net/http"

	"github.com/doomstop/doomstop/processor/ops"
)

// PauseScope returns the tenant that a pause or its end is for, or "" for all. A request must ask
// for all, so that one which has merely left out its tenant does not halt the fleet.
func (q *Request) PauseScope() string {
	tenant := q.Tenant()
	all := q.Bool("all_tenants")
	switch {
	case all && !q.Grant.Operator:
		q.fail(http.StatusForbidden, "only an operator may act for every tenant")
	case all == (tenant != ""):
		q.fail(http.StatusBadRequest, "name one tenant, or else ask for all with all_tenants")
	}
	return tenant
}

// PauseTool pauses a tool by hand, and returns the pauses in force.
func (c Config) PauseTool(ctx context.Context, q *Request, tool string) ([]ops.Pause, error) {
	actor := q.Actor()
	tenant := q.PauseScope()
	if q.Err != nil {
		return nil, q.Err
	}
	return c.Service.PauseTool(ctx, actor, tenant, tool)
}

// UnpauseTool ends a tool's pauses, and returns those that are left.
func (c Config) UnpauseTool(ctx context.Context, q *Request, tool string) ([]ops.Pause, error) {
	actor := q.Actor()
	tenant := q.PauseScope()
	if q.Err != nil {
		return nil, q.Err
	}
	return c.Service.UnpauseTool(ctx, actor, tenant, tool)
}

type pauseList struct {
	Pauses []ops.Pause `json:"pauses"`
}

func (c Config) listPauses(ctx context.Context, q *Request, _ *http.Request) (any, error) {
	tenant := q.Tenant()
	if q.Err != nil {
		return nil, q.Err
	}
	pauses, err := c.Service.Pauses(ctx, tenant)
	return pauseList{pauses}, err
}

func (c Config) pauseTool(ctx context.Context, q *Request, r *http.Request) (any, error) {
	q.Only("tenant", "all_tenants", "why")
	pauses, err := c.PauseTool(ctx, q, r.PathValue("tool"))
	return pauseList{pauses}, err
}

func (c Config) unpauseTool(ctx context.Context, q *Request, r *http.Request) (any, error) {
	q.Only("tenant", "all_tenants", "why")
	pauses, err := c.UnpauseTool(ctx, q, r.PathValue("tool"))
	return pauseList{pauses}, err
}
