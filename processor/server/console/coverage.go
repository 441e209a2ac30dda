package console

import (
	"context"
	"net/http"
	"time"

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
	body := coveragePage{Filter: q.Account(), Range: q.Text("range")}
	if q.Err != nil {
		return nil, q.Err
	}
	length, known := map[string]time.Duration{"1h": time.Hour, "7d": 7 * day}[body.Range]
	if !known {
		body.Range = "24h"
		length = day
	}
	body.Ranges = tabs("coverage", q.Values, "range", body.Range, "1h", "1 hour", "24h", "24 hours", "7d", "7 days")
	var err error
	body.Coverage, err = c.Service.Coverage(ctx, ops.CoverageQuery{Account: body.Filter, Since: c.Service.Now().Add(-length), Limit: maxRows})
	return &page{Template: "coverage", Title: "Coverage", Section: "coverage", Live: true, Body: body}, err
}
