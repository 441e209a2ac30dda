package operator

import (
	"cmp"
	"context"
	"net/http"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/notice"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/server/access"
)

// getStops answers whether a session is stopped now, or whether some work has been since a time.
func (c Config) getStops(ctx context.Context, q *Request, r *http.Request) (any, error) {
	q.Only("tenant", "key_id", "session_id", "since")
	work := ops.Work{Tenant: q.Tenant(), KeyID: q.Text("key_id"), SessionID: q.Text("session_id"), Since: q.Time("since", c.Service.Now())}
	if work.SessionID == "" && work.Since.IsZero() {
		q.fail(http.StatusBadRequest, "give session_id, since or both")
	}
	if q.Err != nil {
		return nil, q.Err
	}
	report, err := c.findStops(ctx, q, work)
	for i := range report.Stops {
		report.Stops[i].Notice = notice.For(&report.Stops[i], cmp.Or(c.ConsoleURL, access.Origin(r)))
	}
	return report, err
}

func (c Config) findStops(ctx context.Context, q *Request, work ops.Work) (ops.StopReport, error) {
	if work.SessionID != "" {
		found, err := c.Service.Session(ctx, work.Tenant, work.SessionID)
		switch {
		case err != nil:
			return ops.StopReport{}, err
		case !q.Sees(found):
			return ops.StopReport{}, ops.NoSuchSession(work.SessionID)
		case work.Since.IsZero():
			return ops.StopsOn(found), nil
		}
		work.Tenant = found.Tenant
		work.KeyID = cmp.Or(work.KeyID, found.KeyID, events.Default)
	}
	return c.Service.StopsSince(ctx, work)
}
