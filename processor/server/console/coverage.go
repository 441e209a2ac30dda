package console

import (
	"context"
	"net/http"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/server/operator"
)

type coveragePage struct {
	ops.Coverage
	Filter events.Account
	Range  string
	Ranges []tab
}

// More is how many keys are not listed.
func (p coveragePage) More() int64 { return p.Total - int64(len(p.Keys)) }

func (c *Console) coverage(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	if q.Text("since") == "" {
		q.Values.Set("since", lastDay)
	}
	body := coveragePage{Filter: q.Account(), Range: q.Text("since")}
	since := q.Time("since", c.Service.Now())
	if q.Err != nil {
		return nil, q.Err
	}
	body.Ranges = tabs("coverage", q.Values, "since", body.Range, "1h", "1 hour", lastDay, "24 hours", "7d", "7 days")
	var err error
	body.Coverage, err = c.Service.Coverage(ctx, ops.CoverageQuery{Account: body.Filter, Since: since, Limit: maxRows})
	return &page{Template: "coverage", Title: "Coverage", Section: "coverage", Live: true, Body: body}, err
}
