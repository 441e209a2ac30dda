package operator

import (
	"context"
	"net/http"
	"time"

	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/ops"
)

func (c Config) getSpend(ctx context.Context, q *Request, _ *http.Request) (any, error) {
	query := q.Spend(c.Service.Now())
	if q.Err != nil {
		return nil, q.Err
	}
	if query.By == nil {
		query.By = []ops.Dimension{ops.ByTenant, ops.ByKey, ops.ByModel}
	}
	rows, err := c.Service.Spend(ctx, query)
	return map[string]any{"spend": rows}, err
}

// Spend returns the question about spend that the request asks.
func (q *Request) Spend(now time.Time) ops.SpendQuery {
	zone := parse(q, "timezone", escrow.LoadZone, "the IANA name of a time zone, such as Europe/Berlin")
	if zone == nil {
		zone = time.UTC
	}
	moment := func(text string) (time.Time, error) { return ops.ParseTimeIn(text, now, zone) }
	const aMoment = "a date such as 2026-11-12, a time such as 2026-11-12T09:00:00Z, or a span such as 90m or 7d"
	return ops.SpendQuery{
		Tenant:       q.Tenant(),
		KeyID:        q.Text("key_id"),
		Team:         q.Text("team"),
		Model:        q.Text("model"),
		Since:        parse(q, "since", moment, aMoment),
		Until:        parse(q, "until", moment, aMoment),
		By:           parse(q, "by", ops.ParseDimensions, "some of "+ops.DimensionChoices+", with commas between"),
		Zone:         zone,
		MostSessions: q.limit(),
	}
}
