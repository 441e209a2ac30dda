package gateway

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/clients/gateway/ledger"
	"github.com/doomstop/doomstop/events"
)

// alertEvery is the least time between two reports that one key met one limit.
const alertEvery = 10 * time.Second

// A refusal is an answer of the gateway's own, in OpenRouter's error shape. Type is
// where the OpenAI SDKs look.
type refusal struct {
	Code     int            `json:"code"`
	Type     string         `json:"type"`
	Message  string         `json:"message"`
	Metadata map[string]any `json:"metadata,omitempty"`

	retry bool
}

func refuse(status int, kind, format string, args ...any) *refusal {
	return &refusal{Code: status, Type: kind, Message: "doomstop: " + fmt.Sprintf(format, args...)}
}

// temporary marks a refusal that is worth retrying.
func (r *refusal) temporary() *refusal {
	r.retry = true
	return r
}

func (g *Gateway) answer(w http.ResponseWriter, r *refusal) {
	g.metrics.requests.WithLabelValues(r.Type).Inc()
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if r.retry {
		w.Header().Set("Retry-After", "1")
	} else {
		w.Header().Set("X-Should-Retry", "false")
	}
	w.WriteHeader(r.Code)
	_ = json.MarshalWrite(w, map[string]*refusal{"error": r}, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // the caller may be gone
}

// unreserved explains why the ledger would not reserve a worst case.
func (x *exchange) unreserved(err error, worst events.Money) *refusal {
	var short *ledger.Shortfall
	switch {
	case errors.Is(err, ledger.ErrJournal):
		x.g.log.Error("a request was refused", "error", err)
		return refuse(http.StatusServiceUnavailable, "unavailable", "%v", ledger.ErrJournal).temporary()
	case !errors.As(err, &short):
		return refuse(http.StatusServiceUnavailable, "unavailable", "%v", err).temporary()
	}
	source, who := "doomstop_key_limit", "key "+x.key.KeyID
	if short.Tenant {
		source, who = "doomstop_tenant_limit", "tenant "+x.key.Tenant
	}
	var resets any
	remedy := "Lower max_tokens, or ask an operator for more credit."
	if !short.Resets.IsZero() {
		resets = short.Resets.UTC().Format(time.RFC3339)
		remedy += fmt.Sprintf(" The limit resets at %s.", resets)
	}
	if short.Reserved > 0 {
		remedy += fmt.Sprintf(" Requests in flight hold %s, and return what they do not use.", short.Reserved.USD())
	}
	r := refuse(http.StatusPaymentRequired, "budget_exhausted", "this request could cost %s, and %s has %s left of %s. %s",
		worst.USD(), who, short.Remaining.USD(), short.Limit.USD(), remedy)
	r.Metadata = map[string]any{
		"limit_source": source, "limit_usd": short.Limit, "remaining_usd": short.Remaining,
		"reserved_usd": short.Reserved, "required_usd": worst, "limit_reset": short.Reset, "resets_at": resets,
	}
	if x.g.alertDue(alertKey{x.key, source}) {
		x.reportLimit(http.StatusPaymentRequired, source, r.Message)
	}
	return r
}

type alertKey struct {
	key    owner
	source string
}

func (g *Gateway) alertDue(key alertKey) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.alerted[key]) < alertEvery {
		return false
	}
	g.alerted[key] = time.Now()
	return true
}

// reportLimit has the fleet fold raise provider_limit.
func (x *exchange) reportLimit(status int, source, message string) {
	e := x.event(events.ProviderError, x.id+"-limit")
	e.Status, e.LimitSource, e.Message = events.Status(fmt.Sprint(status)), identifier(source), fmt.Sprintf("%.500s", message)
	x.g.emit(e)
}

func stopped(stop *events.Command) *refusal {
	r := refuse(http.StatusForbidden, "session_stopped", "this session is stopped (%s). %s", stop.Reason, stop.Message)
	r.Metadata = map[string]any{"reason": stop.Reason, "command_id": stop.ID}
	if stop.Rule != "" {
		r.Metadata["rule"] = stop.Rule
	}
	return r
}
