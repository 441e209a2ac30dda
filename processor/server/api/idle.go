package api

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"
)

// Fleets that use gateways or Kafka send this server nothing. Fetching each command as it comes would
// take a tenth of their processors' time, so an idle server fetches them only now and then.
const (
	idleAfter = 10 * time.Second
	idleRest  = 500 * time.Millisecond
)

// idleness knows whether anybody needs the server's view to be current.
type idleness struct {
	requests atomic.Int64 // under way
	usedAt   atomic.Pointer[time.Time]
	stale    atomic.Bool // the view has rested since it was last needed
	wake     chan struct{}
}

func (i *idleness) rest(ctx context.Context) {
	usedAt := i.usedAt.Load()
	if i.requests.Load() > 0 || usedAt != nil && time.Since(*usedAt) < idleAfter {
		return
	}
	i.stale.Store(true)
	select {
	case <-i.wake:
	case <-time.After(idleRest):
	case <-ctx.Done():
	}
}

// withCurrentView ends the view's rest. The first request after one waits for it to catch up.
func (s *Server) withCurrentView(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		idle := &s.idleness
		idle.requests.Add(1)
		defer func() {
			idle.usedAt.Store(new(time.Now()))
			idle.requests.Add(-1)
		}()
		select {
		case idle.wake <- struct{}{}:
		default:
		}
		if idle.stale.Load() {
			s.awaitView(r.Context())
			idle.stale.Store(false)
		}
		next.ServeHTTP(w, r)
	})
}

// awaitView gives up soon. The request then meets the same fault, and reports it.
func (s *Server) awaitView(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, idleRest)
	defer cancel()
	if end, err := s.Cluster.End(ctx, s.Cluster.Topics.Control, 0); err == nil {
		s.view.Wait(ctx, func() bool { return s.view.Cursor() >= end })
	}
}
