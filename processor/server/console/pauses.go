package console

import (
	"context"
	"html/template"
	"net/http"

	"github.com/doomstop/doomstop/processor/server/operator"
)

func (c *Console) pauses(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	tenant := q.Tenant()
	if q.Err != nil {
		return nil, q.Err
	}
	pauses, err := c.Service.Pauses(ctx, tenant)
	return &page{Template: "pauses", Title: "Paused tools", Section: "pauses", Live: true, Body: pauses}, err
}

// confirmPauses is for a pause, whose form asks for the tool and the tenant, and for its end.
func (c *Console) confirmPauses(name, title string) handler {
	return func(_ context.Context, q *operator.Request, _ *http.Request) (*page, error) {
		body := &confirmPage{Back: link("pauses"), Tool: q.Text("tool"), Account: q.Account()}
		return &page{Template: name, Title: title, Section: "pauses", Body: body}, q.Err
	}
}

func (c *Console) pauseTool(ctx context.Context, q *operator.Request) (template.URL, error) {
	_, err := c.PauseTool(ctx, q, q.Text("tool"))
	return link("pauses"), err
}

func (c *Console) unpauseTool(ctx context.Context, q *operator.Request) (template.URL, error) {
	_, err := c.UnpauseTool(ctx, q, q.Text("tool"))
	return link("pauses"), err
}
