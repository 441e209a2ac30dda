package console

import (
	"context"
	"html/template"
	"net/http"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/server/operator"
)

func (c *Console) listAlerts(ctx context.Context, q *operator.Request, limit int) (top[*events.Alert], error) {
	tenant := q.Tenant()
	if q.Err != nil {
		return top[*events.Alert]{}, q.Err
	}
	alerts, err := c.OpenAlerts(ctx, tenant)
	return topOf(alerts, limit), err
}

func (c *Console) alerts(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	alerts, err := c.listAlerts(ctx, q, maxRows)
	return &page{Template: "alerts", Title: "Alerts", Section: "alerts", Live: true, Body: alerts}, err
}

type activityPage struct {
	Actions []ops.Action
	Older   template.URL
}

func (c *Console) activity(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	actions, err := c.Actions(ctx, q)
	body := activityPage{Actions: actions}
	if n := len(actions); n > 0 && actions[n-1].Number > 1 {
		body.Older = link("activity", "before", actions[n-1].Number)
	}
	return &page{Template: "activity", Title: "Activity", Section: "activity", Live: true, Body: body}, err
}
