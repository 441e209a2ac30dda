package console

import (
	"cmp"
	"context"
	"html/template"
	"math"
	"net/http"
	"strings"

	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/replay"
	"github.com/doomstop/doomstop/processor/server/operator"
)

type sessionPage struct {
	Tenant, ID string
	// Session is nil for one that has expired, and Timeline empty if Kafka no longer has its events.
	Session  *ops.Session
	Timeline template.HTML
	// Unread means that the timeline could not be read in time.
	Unread  bool
	Content bool
}

func (c *Console) session(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	body := sessionPage{Tenant: q.Tenant(), ID: q.Text("id"), Content: q.Content()}
	if q.Err != nil {
		return nil, q.Err
	}
	found, err := c.Service.Find(ctx, body.Tenant, body.ID)
	if err != nil {
		return nil, err
	}
	// Whose a session was is not known once it has expired.
	if hidden := q.Grant.KeyID != "" && (len(found) != 1 || !q.Sees(&found[0])); hidden {
		return unknownSession(body), nil
	}
	if len(found) > 1 || body.ID == "" {
		return &page{Redirect: link("sessions", "q", body.ID)}, nil
	}
	wanted := timelineKey{tenant: body.Tenant, id: body.ID, within: replay.Range{To: math.MaxInt64}, content: body.Content}
	if len(found) == 1 {
		body.Session = &found[0]
		wanted.tenant = body.Session.Tenant
		wanted.within, err = c.Service.Locate(ctx, body.Session)
		if err != nil {
			return nil, err
		}
	}
	timeline, err := c.timelines.read(ctx, wanted)
	body.Tenant = cmp.Or(wanted.tenant, timeline.tenant)
	body.Timeline = timeline.html
	switch {
	case err != nil && body.Session == nil:
		return nil, err
	case err != nil: // the session can still be acted on
		c.Log.Warn("cannot read a session's timeline", "error", err)
		body.Unread = true
	case body.Session == nil && body.Timeline == "":
		return unknownSession(body), nil
	}
	return &page{Template: "session", Title: body.ID, Section: "sessions", Live: body.Session != nil, Undone: undone(q.Text("done"), body.Session), Body: body}, nil
}

// undone reports whether a session, which may be nil, is no longer as an action left it.
func undone(action string, s *ops.Session) bool {
	if s == nil {
		return true
	}
	if action == "stop" {
		return !s.Stopped
	}
	return strings.HasPrefix(action, "resume") && len(s.Stops) > 0
}

func unknownSession(body sessionPage) *page {
	return &page{Template: "unknown", Title: "No such session", Section: "sessions", Status: http.StatusNotFound, Body: body}
}
