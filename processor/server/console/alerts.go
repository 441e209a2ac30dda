package console

import (
	"context"
	"html/template"
	"net/http"
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/server/operator"
)

type alertsPage struct {
	Firing, Ended top[*events.Alert]
}

func (c *Console) listAlerts(ctx context.Context, q *operator.Request, limit int) (alertsPage, error) {
	tenant := q.Tenant()
	if q.Err != nil {
		return alertsPage{}, q.Err
	}
	firing, ended, err := c.Alerts(ctx, tenant)
	return alertsPage{Firing: topOf(onePerBudget(firing), limit), Ended: topOf(onePerBudget(ended), limit)}, err
}

func (c *Console) alerts(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	alerts, err := c.listAlerts(ctx, q, maxRows)
	return &page{Template: "alerts", Title: "Alerts", Section: "alerts", Live: true, Body: alerts}, err
}

// gravity ranks the alerts that say how full a budget is. It is 0 for any other, and for a group of them.
func gravity(a *events.Alert) int {
	if a.Figures["limit_usd"] == "" {
		return 0
	}
	return 1 + slices.Index([]string{events.AlertBudgetWarning, events.AlertBudgetForecast, events.AlertBudgetExhausted}, a.Name)
}

// onePerBudget keeps only the gravest of the alerts of each budget that are firing, or that ended together.
func onePerBudget(alerts []*events.Alert) (kept []*events.Alert) {
	type budget struct {
		events.Account
		reset string
		own   bool
		limit events.Number
		ended int64
	}
	places := map[budget]int{}
	for _, a := range alerts {
		if gravity(a) == 0 {
			kept = append(kept, a)
			continue
		}
		account := events.Account{Tenant: a.Tenant, KeyID: a.KeyID, Shared: a.Shared, Model: a.Model}
		of := budget{Account: account, reset: a.Reset, own: a.Own, limit: a.Figures["limit_usd"]}
		if a.Status == events.Resolved {
			of.ended = a.Time.UnixMilli()
		}
		if i, seen := places[of]; !seen {
			places[of] = len(kept)
			kept = append(kept, a)
		} else if gravity(a) > gravity(kept[i]) {
			kept[i] = a
		}
	}
	return kept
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
