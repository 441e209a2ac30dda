package console

import (
	"context"
	"html/template"
	"net/http"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/server/access"
	"github.com/doomstop/doomstop/processor/server/operator"
	"github.com/doomstop/doomstop/processor/words"
)

// The front page shows the head of each list.
const (
	headSessions = 8
	headOthers   = 4
	headBudgets  = 3
)

type overviewPage struct {
	Tenant   string
	Headline string
	Tiles    []tile
	Stuck    sessionTable
	Tools    top[blamedTool]
	Spend    *breakdown
	Spenders top[*series]
	Alerts   top[*events.Alert]
	Budgets  budgetList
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
	spenders := ops.SpendQuery{Tenant: body.Tenant, Since: c.Service.Now().Add(-day), By: []ops.Dimension{ops.ByTenant, ops.ByKey}, Zone: time.UTC}
	body.Spend, err = c.breakDown(ctx, spenders, nil)
	if err != nil {
		return nil, err
	}
	alerts, err := c.listAlerts(ctx, q, headOthers)
	if err != nil {
		return nil, err
	}
	body.Alerts = alerts.Firing
	body.Budgets, err = c.listBudgets(ctx, q, headBudgets)
	if err != nil {
		return nil, err
	}
	if len(fleet.ByState)+len(body.Spend.Series)+len(body.Alerts.Shown)+len(body.Budgets.Shown) == 0 && body.Spend.Missing == "" {
		running, err := c.Service.Sessions(ctx, ops.SessionFilter{Tenant: body.Tenant, States: ops.States()}, ops.Paging{Limit: 1})
		if err != nil || running.Total == 0 {
			return welcome(r), err
		}
	}
	body.Headline = headline(fleet)
	body.Tiles = body.tiles(fleet)
	body.Stuck = sessionTable{SessionPage: fleet.Stuck, Operator: q.Grant.Acts()}
	body.Tools = topOf(blame(fleet.Tools), headOthers)
	body.Spenders = topOf(body.Spend.Series, headOthers)
	return &page{Template: "overview", Title: "Overview", Section: "overview", Live: true, Body: body}, nil
}

func headline(fleet *ops.Overview) string {
	stuck := fleet.Tally(ops.Stopped, ops.AgentStopped, ops.Held, ops.Blocked).Sessions
	switch {
	case stuck == 1:
		return "1 session is stuck"
	case stuck > 1:
		return words.Count(stuck) + " sessions are stuck"
	case fleet.Stuck.Total > 0:
		return words.Plural(fleet.Stuck.Total, "session") + " would be blocked or stopped"
	}
	return "Nothing is stuck"
}

// A tile is one figure at the head of the page.
type tile struct {
	Name, Figure, Note string
	Tone               string // the class that colours it
	Link               template.URL
}

func (p *overviewPage) tiles(fleet *ops.Overview) []tile {
	inState := func(name string, states ...ops.State) tile {
		tally := fleet.Tally(states...)
		t := tile{Name: name, Figure: words.Count(tally.Sessions), Note: tally.Cost.USD() + " spent", Tone: "plain"}
		if tally.Sessions > 0 {
			t.Tone = string(states[0])
		}
		t.Link = link("sessions", "state", stateList(states...), "tenant", p.Tenant)
		return t
	}
	alerts := tile{Name: "Alerts", Figure: "0", Note: "firing now", Tone: "plain", Link: link("alerts", "tenant", p.Tenant)}
	if len(p.Alerts.Shown) > 0 {
		alerts.Figure = words.Count(int64(len(p.Alerts.Shown)) + p.Alerts.More)
		alerts.Tone = p.Alerts.Shown[0].Severity
	}
	return []tile{
		inState("Stopped", ops.Stopped, ops.AgentStopped),
		inState("Held", ops.Held),
		inState("Blocked", ops.Blocked),
		inState("Observed", ops.Observed),
		alerts,
		{Name: "Spend", Figure: p.Spend.Total.Spent.USD(), Note: "in 24 hours", Tone: "plain", Link: link("spend", "tenant", p.Tenant)},
	}
}

func stateList(states ...ops.State) string {
	var names []string
	for _, state := range states {
		names = append(names, string(state))
	}
	return strings.Join(names, ",")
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
	body := welcomePage{URL: access.Origin(r), Token: access.From(r.Context()).ID != ""}
	if strings.EqualFold(r.Header.Get("X-Forwarded-Proto"), "https") {
		body.URL = "https://" + r.Host
	}
	return &page{Template: "welcome", Title: "Overview", Section: "overview", Live: true, Body: body}
}
