package api

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/server/access"
)

// refusalPause keeps a sender that ignores Retry-After from spinning.
const refusalPause = 200 * time.Millisecond

// A ticket is what the limits have granted one request.
type ticket struct {
	reservation
	// charged is set once some of its events are taken. The rest then are too, or the sender
	// might never get all of them in.
	charged bool
}

type ticketKey struct{}

// ticketOf needs a request that came through limited.
func ticketOf(r *http.Request) *ticket { return r.Context().Value(ticketKey{}).(*ticket) }

// limited serves a way in within the limits on memory and rate.
func (s *Server) limited(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t := &ticket{reservation: reservation{room: s.room}}
		defer t.shrink(0)
		r = r.WithContext(context.WithValue(r.Context(), ticketKey{}, t))
		// Only its events say whom an operator's token sends for.
		grant := access.From(r.Context())
		if grant.Operator || s.withinRate(w, r, grant.Tenant) {
			next.ServeHTTP(w, r)
		}
	})
}

// likelyTenant spares decoding a whole request only to refuse it: most are of one tenant.
func likelyTenant(grant access.Grant, texts [][]byte) string {
	if !grant.Operator || len(texts) == 0 {
		return grant.Tenant
	}
	return cmp.Or(gjson.GetBytes(texts[0], "tenant").String(), events.Default)
}

// withinRate answers 429 if the request's token has sent too much for a tenant.
func (s *Server) withinRate(w http.ResponseWriter, r *http.Request, tenant string) bool {
	grant := access.From(r.Context())
	overdue := s.rates.overdue(sender{token: grant.ID, tenant: tenant}, time.Now())
	if overdue <= 0 || ticketOf(r).charged {
		return true
	}
	s.refusals.WithLabelValues("rate").Inc()
	s.rateWarnings.Do(func() {
		s.Log.Warn("a token is past its rate and gets 429; --token-rate raises it", "token", grant.Name, "tenant", events.Printable(tenant))
	})
	tooMany(w, r, overdue, fmt.Sprintf("a token may send %d events a second", s.Rate))
	return false
}

// charge counts a request's events toward their senders' rates, or else refuses the request.
// Invalid events are work too, and count.
func (s *Server) charge(w http.ResponseWriter, r *http.Request, texts [][]byte, valid []*item) bool {
	grant := access.From(r.Context())
	tenants := make([]string, len(texts))
	for _, it := range valid {
		tenants[it.index] = it.event.Tenant
	}
	counts := map[string]int{}
	for i, text := range texts {
		counts[cmp.Or(tenants[i], grant.Tenant, events.Default)] += weight(text)
	}
	for tenant := range counts {
		if !s.withinRate(w, r, tenant) {
			return false
		}
	}
	ticketOf(r).charged = true
	for tenant, count := range counts {
		s.rates.charge(sender{token: grant.ID, tenant: tenant}, count, time.Now())
	}
	return true
}

func pause(ctx context.Context, wait time.Duration) {
	select {
	case <-time.After(wait):
	case <-ctx.Done():
	}
}

// tooMany first reads the body away, since a caller that is still writing would miss the answer.
func tooMany(w http.ResponseWriter, r *http.Request, retryAfter time.Duration, why string) {
	ticketOf(r).shrink(0)
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout))
	_, _ = io.CopyN(io.Discard, r.Body, maxExportBytes)
	pause(r.Context(), refusalPause)
	w.Header().Set("Retry-After", strconv.Itoa(int((retryAfter+time.Second-1)/time.Second)))
	access.Refuse(w, http.StatusTooManyRequests, "nothing was accepted: "+why+"; send it again after Retry-After")
}
