package console

import (
	"context"
	"html/template"
	"net/http"
	"slices"
	"strings"

	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/server/operator"
)

// sessionTable is sessions as a template shows them.
type sessionTable struct {
	ops.SessionPage
	Operator bool // who gets a button in each row
}

type sessionsPage struct {
	Filter      ops.SessionFilter
	State       string
	Order       ops.Order
	States      []tab
	Table       sessionTable
	First, Next template.URL
	Filtered    bool
	// ResumeTool keeps the list's filters, so that it is no wider.
	ResumeTool template.URL
}

func (c *Console) sessions(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	filter, paging := q.SessionList()
	if q.Err != nil {
		return nil, q.Err
	}
	found, err := c.Service.Sessions(ctx, filter, paging)
	body := sessionsPage{
		ResumeTool: relink("resume-tool", q.Values, "cursor", "", "sort", "", "limit", ""),
		Filter:     filter,
		State:      q.Text("state"),
		Order:      paging.Order,
		Table:      sessionTable{SessionPage: found, Operator: q.Grant.Acts()},
		Filtered:   q.Text("tenant")+filter.KeyID+filter.Model+filter.Tool+filter.Search != "" || filter.Shadow,
	}
	body.States = tabs("sessions", q.Values, "state", body.State,
		"", "Caught", "stopped,agent_stopped", "Stopped", "held", "Held", "blocked", "Blocked", "observed", "Observed", "running", "Running", "all", "All")
	if paging.Cursor != "" {
		body.First = relink("sessions", q.Values, "cursor", "")
	}
	if found.Next != "" {
		body.Next = relink("sessions", q.Values, "cursor", found.Next)
	}
	stoppedAgain := slices.ContainsFunc(found.Sessions, func(s ops.Session) bool {
		return slices.ContainsFunc(s.Stops, func(stop session.Stop) bool { return stop.Tool == filter.Tool })
	})
	return &page{Template: "sessions", Title: "Sessions", Section: "sessions", Live: true, Undone: stoppedAgain, Body: body}, err
}

// search opens the session that has the id given, or else lists those that the text fits.
func (c *Console) search(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	tenant := q.Tenant()
	text := strings.TrimSpace(q.Text("q"))
	if q.Err != nil {
		return nil, q.Err
	}
	found, err := c.Service.Find(ctx, tenant, text)
	if len(found) == 1 && q.Sees(&found[0]) {
		return &page{Redirect: link("session", "tenant", found[0].Tenant, "id", text)}, nil
	}
	return &page{Redirect: link("sessions", "q", text)}, err
}
