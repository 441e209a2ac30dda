// Package operator serves the questions and actions of package ops over HTTP.
// schemas/openapi.yaml describes them.
package operator

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/server/access"
)

const (
	// Patience is how long a request may wait for Kafka.
	Patience = 30 * time.Second
	// After catchUpWait, what can be read without the processors is sent with behindHeader.
	catchUpWait  = 5 * time.Second
	behindHeader = "Doomstop-Behind"
)

// Config is what the API and the console need.
type Config struct {
	Service *ops.Service
	Guard   *access.Guard
	// Firing returns the alerts that have not resolved.
	Firing func(context.Context) ([]*events.Alert, error)
	// Ended returns the latest that have, oldest first, as far as Firing has read.
	Ended func() []*events.Alert
	Log   hclog.Logger
	// ConsoleURL is where people reach the console, if not at this server.
	ConsoleURL string
}

// An endpoint returns what to send as JSON.
type endpoint func(ctx context.Context, q *Request, r *http.Request) (any, error)

// Routes returns a handler for each pattern of an http.ServeMux. Serve them behind Guard.API.
func (c Config) Routes() map[string]http.Handler {
	return map[string]http.Handler{
		"GET /v1/sessions":                   c.serve(access.AnyKey, c.listSessions),
		"GET /v1/sessions/{id}":              c.serve(access.AnyKey, c.getSession),
		"POST /v1/sessions/{id}/stop":        c.serve(access.Admins, c.stopSession),
		"POST /v1/sessions/{id}/resume":      c.serve(access.Admins, c.resumeSession),
		"POST /v1/tools/{tool}/resume":       c.serve(access.Admins, c.resumeTool),
		"POST /v1/tools/{tool}/pause":        c.serve(access.Admins, c.pauseTool),
		"POST /v1/tools/{tool}/unpause":      c.serve(access.Admins, c.unpauseTool),
		"GET /v1/pauses":                     c.serve(access.Tenants, c.listPauses),
		"POST /v1/sessions/{id}/verdict":     c.serve(access.Admins, c.judgeSession),
		"GET /v1/verdicts":                   c.serve(access.Tenants, c.listVerdicts),
		"GET /v1/verdicts/{number}":          c.serve(access.Admins, c.getVerdict),
		"POST /v1/verdicts/{number}/apply":   c.serve(access.Operators, c.applyProposal),
		"GET /v1/stops":                      c.serve(access.AnyKey, c.getStops),
		"GET /v1/spend":                      c.serve(access.AnyKey, c.getSpend),
		"GET /v1/coverage":                   c.serve(access.AnyKey, c.getCoverage),
		"GET /v1/budgets":                    c.serve(access.AnyKey, c.listBudgets),
		"GET /v1/grants":                     c.serve(access.Admins, c.listGrants),
		"POST /v1/grants/{number}/take-back": c.serve(access.Admins, c.takeBack),
		"POST /v1/grants":                    c.serve(access.Admins, c.grant),
		"GET /v1/keys":                       c.serve(access.Admins, c.listKeys),
		"POST /v1/keys":                      c.serve(access.Admins, c.createKey),
		"POST /v1/keys/limit":                c.serve(access.Admins, c.limitKey),
		"POST /v1/keys/{id}/revoke":          c.serve(access.Admins, c.revokeKey),
		"GET /v1/alerts":                     c.serve(access.Tenants, c.listAlerts),
		"GET /v1/actions":                    c.serve(access.Operators, c.listActions),
	}
}

func (c Config) serve(who access.Who, answer endpoint) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), Patience)
		defer cancel()
		var value any
		q, err := Read(c.Guard, who, r)
		if err == nil {
			if c.CatchUp(ctx, r) {
				w.Header().Set(behindHeader, "true")
			}
			value, err = answer(ctx, q, r)
		}
		var body []byte
		if err == nil {
			body, err = json.Marshal(value, json.Deterministic(true))
		}
		w.Header().Set("Cache-Control", "no-store")
		if err != nil {
			status, text := c.Report(w, r, err)
			access.Refuse(w, status, text)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_, _ = w.Write(append(body, '\n')) // the caller may have gone
	})
}

// CatchUp comes before any answer to a GET, so that it covers all that was published before. It
// reports whether the processors are too far behind for that.
func (c Config) CatchUp(ctx context.Context, r *http.Request) (behind bool) {
	if r.Method != http.MethodGet {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpWait)
	defer cancel()
	return !c.Service.CatchUp(ctx)
}

// Report returns the status and the words with which to answer an error. It logs a failure of Kafka.
func (c Config) Report(w http.ResponseWriter, r *http.Request, err error) (status int, text string) {
	status, text = explain(r, err)
	if status == http.StatusServiceUnavailable && r.Context().Err() == nil {
		c.Log.Warn("a request got 503", "error", err)
		w.Header().Set("Retry-After", "1")
	}
	return status, text
}

func (c Config) listSessions(ctx context.Context, q *Request, _ *http.Request) (any, error) {
	filter, paging := q.SessionList()
	if q.Err != nil {
		return nil, q.Err
	}
	return c.Service.Sessions(ctx, filter, paging)
}

func (c Config) getSession(ctx context.Context, q *Request, r *http.Request) (any, error) {
	tenant := q.Tenant()
	if q.Err != nil {
		return nil, q.Err
	}
	found, err := c.Service.Session(ctx, tenant, r.PathValue("id"))
	if err == nil && !q.Sees(found) {
		return nil, ops.NoSuchSession(found.ID)
	}
	return found, err
}

func (c Config) stopSession(ctx context.Context, q *Request, r *http.Request) (any, error) {
	q.Only("tenant", "why")
	return c.Stop(ctx, q, r.PathValue("id"))
}

func (c Config) resumeSession(ctx context.Context, q *Request, r *http.Request) (any, error) {
	q.Only("tenant", "why", "add_usd", "stops")
	return c.Resume(ctx, q, r.PathValue("id"))
}

type resumedTool struct {
	Resumed  int               `json:"resumed"`
	Sessions []ops.SessionName `json:"sessions"`
}

func (c Config) resumeTool(ctx context.Context, q *Request, r *http.Request) (any, error) {
	q.Only("tenant", "key_id", "since", "why", "dry_run", "stops")
	found, err := c.ResumeTool(ctx, q, r.PathValue("tool"))
	reply := resumedTool{Sessions: found}
	if !q.Bool("dry_run") {
		reply.Resumed = len(found)
	}
	return reply, err
}

func (c Config) getCoverage(ctx context.Context, q *Request, _ *http.Request) (any, error) {
	query := ops.CoverageQuery{
		Account: q.Account(),
		Since:   q.Time("since", c.Service.Now()),
		Limit:   q.limit(),
	}
	if q.Err != nil {
		return nil, q.Err
	}
	return c.Service.Coverage(ctx, query)
}

func (c Config) listBudgets(ctx context.Context, q *Request, _ *http.Request) (any, error) {
	account := q.Selector()
	if q.Err != nil {
		return nil, q.Err
	}
	budgets, err := c.Service.Budgets(ctx, account)
	return map[string]any{"budgets": budgets}, err
}

func (c Config) listActions(ctx context.Context, q *Request, _ *http.Request) (any, error) {
	actions, err := c.Actions(ctx, q)
	return map[string]any{"actions": actions}, err
}

// Actions returns the page of the admin log that a request names. It spans tenants.
func (c Config) Actions(ctx context.Context, q *Request) ([]ops.Action, error) {
	before := parse(q, "before", func(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) }, "the number of an action")
	if q.Err != nil {
		return nil, q.Err
	}
	return c.Service.Actions(ctx, before)
}
