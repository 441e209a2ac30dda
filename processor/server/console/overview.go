package console

import (
	"context"
	"net/http"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/server/operator"
	"github.com/doomstop/doomstop/sinks/report"
)

// The front page shows the head of each list.
const (
	headSessions = 8
	headOthers   = 5
)

type overviewPage struct {
	Tenant                           string
	Headline                         string
	Stopped, Held, Blocked, Observed ops.Tally
	Stuck                            sessionTable
	Tools                            top[blamedTool]
	Spend                            *breakdown
	Spenders                         top[*series]
	Alerts                           top[*events.Alert]
	Budgets                          budgetList
}

type blamedTool struct {
	ops.Blame
	Percent float64 // of the sessions of the tool that has most
}

func (c *Console) overview(ctx context.Context, q *operator.Request, r *http.Request) (*page, error) {
	body := overviewPage{Tenant: q.Tenant()}
	if q.Err != nil {
		return nil, q.Err
	}
	fleet, err := c.Service.Overview(ctx, body.Tenant, headSessions)
	if err != nil {
		return nil, err
	}
	body.Spend, err = c.breakDown(ctx, subject{Tenant: body.Tenant}, "key", "24h")
	if err != nil {
		return nil, err
	}
	body.Alerts, err = c.listAlerts(ctx, q, headOthers)
	if err != nil {
		return nil, err
	}
	body.Budgets, err = c.listBudgets(ctx, q, headOthers)
	if err != nil {
		return nil, err
	}
	if len(fleet.ByState)+len(body.Spend.Series)+len(body.Alerts.Shown)+len(body.Budgets.Shown) == 0 {
		running, err := c.Service.Sessions(ctx, ops.SessionFilter{Tenant: body.Tenant, States: ops.States()}, ops.Paging{Limit: 1})
		if err != nil || running.Total == 0 {
			return welcome(r), err
		}
	}
	body.Stopped = fleet.ByState[ops.Stopped].Plus(fleet.ByState[ops.AgentStopped])
	body.Held = fleet.ByState[ops.Held]
	body.Blocked = fleet.ByState[ops.Blocked]
	body.Observed = fleet.ByState[ops.Observed]
	body.Headline = body.headline()
	body.Stuck = sessionTable{SessionPage: fleet.Stuck, Operator: q.Grant.Operator}
	body.Tools = topOf(blame(fleet.Tools), headOthers)
	body.Spenders = topOf(body.Spend.Series, headOthers)
	return &page{Template: "overview", Title: "Overview", Section: "overview", Live: true, Body: body}, nil
}

func (p *overviewPage) headline() string {
	stuck := p.Stopped.Plus(p.Held).Plus(p.Blocked).Sessions
	switch stuck {
	case 0:
		return "Nothing is stuck"
	case 1:
		return "1 session is stuck"
	}
	return report.Count(stuck) + " sessions are stuck"
}

func blame(tools []ops.Blame) []blamedTool {
	var most int64
	for _, tool := range tools {
		most = max(most, tool.Sessions)
	}
	var blamed []blamedTool
	for _, tool := range tools {
		blamed = append(blamed, blamedTool{Blame: tool, Percent: rounded(100 * float64(tool.Sessions) / float64(most))})
	}
	return blamed
}

type welcomePage struct {
	URL   string // of this server, as the browser reached it
	Token bool   // whether it asks for one
}

func welcome(r *http.Request) *page {
	scheme := "http://"
	if strings.EqualFold(r.Header.Get("X-Forwarded-Proto"), "https") {
		scheme = "https://"
	}
	body := welcomePage{URL: scheme + r.Host, Token: r.Header.Get("Authorization") != ""}
	return &page{Template: "welcome", Title: "Overview", Section: "overview", Live: true, Body: body}
}
