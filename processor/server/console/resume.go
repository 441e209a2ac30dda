package console

import (
	"context"
	"html/template"
	"net/http"
	"strings"

	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/server/operator"
)

// formStops is how many stops one form names, so that it stays within the size of a request.
const formStops = 3000

func (c *Console) resume(ctx context.Context, q *operator.Request) (template.URL, error) {
	id := q.Text("id")
	_, err := c.Resume(ctx, q, id)
	return link("session", "tenant", q.Tenant(), "id", id, "done", "resume"), err
}

// confirmResumeTool lists every session that its button resumes, and names their stops in the form.
func (c *Console) confirmResumeTool(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	filter := q.Stops(q.Text("tool"), c.Service.Now())
	if q.Err != nil {
		return nil, q.Err
	}
	found, err := c.Service.Sessions(ctx, filter, ops.Paging{Limit: ops.MaxLimit})
	body := &confirmPage{Back: relink("sessions", q.Values, "why", "", "stops", ""), Tool: filter.Tool}
	var named []string
	for _, s := range filter.KeepStops(found.Sessions, nil) {
		if len(named)+len(s.Stops) > formStops {
			break
		}
		named = append(named, s.StopIDs()...)
		body.Table.Sessions = append(body.Table.Sessions, s)
	}
	body.Stops = strings.Join(named, ",")
	body.Table.Total = int64(len(body.Table.Sessions))
	body.Unlisted = found.Total - body.Table.Total
	return &page{Template: "resume-tool", Title: "Resume sessions", Section: "sessions", Body: body}, err
}

func (c *Console) resumeTool(ctx context.Context, q *operator.Request) (template.URL, error) {
	tool := q.Text("tool")
	_, err := c.ResumeTool(ctx, q, tool)
	return link("sessions", "tenant", q.Tenant(), "tool", tool, "done", "resume-tool"), err
}
