package operator

import (
	"context"
	"net/http"
	"slices"

	"github.com/doomstop/doomstop/events"
)

func (c Config) listAlerts(ctx context.Context, q *Request, _ *http.Request) (any, error) {
	tenant := q.Tenant()
	status := q.Text("status")
	if status != "" && status != events.Firing && status != events.Resolved {
		q.fail(http.StatusBadRequest, "status must be firing or resolved")
	}
	if q.Err != nil {
		return nil, q.Err
	}
	firing, ended, err := c.Alerts(ctx, tenant)
	if status == events.Resolved {
		return map[string]any{"alerts": ended}, err
	}
	return map[string]any{"alerts": firing}, err
}

// Alerts returns those of a tenant or, if that is empty, of all. The most urgent of the firing ones come
// first, and the latest of those that have ended.
func (c Config) Alerts(ctx context.Context, tenant string) (firing, ended []*events.Alert, err error) {
	if firing, err = c.Firing(ctx); err != nil {
		return nil, nil, err
	}
	ended = slices.DeleteFunc(c.Ended(), func(a *events.Alert) bool { return tenant != "" && a.Tenant != tenant })
	slices.Reverse(ended)
	firing, err = c.Service.OpenAlerts(ctx, firing, tenant)
	return firing, ended, err
}
