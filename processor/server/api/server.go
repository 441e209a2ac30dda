// Package api serves runtimes that have no access to Kafka: it takes their events and
// hands out their commands. A server keeps nothing that it cannot read from Kafka again,
// so any instance can serve any session. schemas/openapi.yaml describes it.
package api

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/doomstop/doomstop/events/kafka/emitter"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/view"
	"github.com/doomstop/doomstop/processor/server/access"
)

// Config is what a Server needs.
type Config struct {
	Cluster *stream.Cluster
	Log     hclog.Logger
	// Registry may be nil.
	Registry prometheus.Registerer
	// Partitions returns the count that sessions hash over. The default is the events topic's.
	Partitions func(context.Context) (int, error)
	// Upgraded reports whether the processors of earlier releases have all left. The default is true.
	Upgraded func() bool
	// ConsoleURL is where people reach the console, if not at this server.
	ConsoleURL string
	// Rate is how many events a second each token may send. The default is DefaultRate.
	Rate int
	// Patience is how long a request waits for Kafka before it gets 503. The default is 3 s.
	Patience time.Duration
}

// A Server handles /v1/, where other routes may be added to it. Serve it behind access.Guard.API, while Run runs.
type Server struct {
	http.ServeMux
	Config
	topic        emitter.Destination
	homes        atomic.Int64
	view         *view.View
	idleness     idleness
	rates        *rates
	room         *room
	refusals     *prometheus.CounterVec
	failures     prometheus.Counter
	rateWarnings rate.Sometimes
	subscribers  subscribers
	// running ends with Run, and takes the streams with it, which would hold up a shutdown.
	running context.Context
	finish  context.CancelFunc
}

// New returns a server that has not touched the network yet.
func New(config Config) *Server {
	config.Log = cmp.Or(config.Log, hclog.NewNullLogger())
	config.Patience = cmp.Or(config.Patience, 3*time.Second)
	config.Rate = cmp.Or(max(config.Rate, 0), DefaultRate)
	s := &Server{
		Config: config,
		topic:  emitter.Kafka(config.Cluster),
		view:   view.New(0),
		rates:  newRates(config.Rate),
		room:   newRoom(config.Patience),
		refusals: promauto.With(config.Registry).NewCounterVec(prometheus.CounterOpts{
			Name: "doomstop_throttled_requests_total",
			Help: "Requests that got 429, by the limit that they met.",
		}, []string{"limit"}),
		failures: promauto.With(config.Registry).NewCounter(prometheus.CounterOpts{
			Name: "doomstop_unavailable_requests_total",
			Help: "Requests that got 503, because Kafka could not be written or read.",
		}),
		rateWarnings: rate.Sometimes{Interval: 10 * time.Second},
		subscribers:  subscribers{byInterest: map[interest]map[*subscriber]struct{}{}},
	}
	if config.Partitions != nil {
		s.topic.Partitions = config.Partitions
	}
	s.running, s.finish = context.WithCancel(context.Background())
	s.Handle("POST /v1/events", s.withCurrentView(s.limited(http.HandlerFunc(s.postEvents))))
	s.Handle("GET /v1/commands", s.withCurrentView(http.HandlerFunc(s.getCommands)))
	s.Handle("POST /v1/traces", s.withCurrentView(s.onceUpgraded(s.limited(s.traceReceiver()))))
	s.idleness.wake = make(chan struct{}, 1)
	s.view.Rest = s.idleness.rest
	return s
}

// Run follows the commands until ctx ends.
func (s *Server) Run(ctx context.Context) error {
	var serving sync.WaitGroup
	defer serving.Wait()
	defer s.finish()
	serving.Go(func() { s.subscribers.serve(s.running, s.view) })
	return s.view.Follow(ctx, s.Cluster, s.Log)
}

// onceUpgraded holds back a way in whose events an earlier release would miscount.
func (s *Server) onceUpgraded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.Upgraded != nil && !s.Upgraded() {
			w.Header().Set("Retry-After", "5")
			access.Refuse(w, http.StatusServiceUnavailable, "processors of an earlier release are still running; try again")
			return
		}
		next.ServeHTTP(w, r)
	})
}

// ready answers 503 unless the server knows the stops in force and where sessions live.
func (s *Server) ready(w http.ResponseWriter, r *http.Request) bool {
	if s.homes.Load() > 0 {
		return true
	}
	ctx, cancel := context.WithTimeout(r.Context(), s.Patience)
	defer cancel()
	err := s.view.Ready(ctx)
	if err == nil {
		err = stream.Retry(ctx, s.Log, "find the partitions of the events topic", func() error {
			count, err := s.topic.Partitions(ctx)
			if err == nil {
				s.homes.Store(int64(count))
			}
			return err
		})
	}
	if err != nil {
		s.unavailable(w, err)
		access.Refuse(w, http.StatusServiceUnavailable, "Kafka cannot be read yet; try again")
	}
	return err == nil
}

// unavailable logs the cause, which names brokers and so is not for tenants.
func (s *Server) unavailable(w http.ResponseWriter, cause error) {
	s.failures.Inc()
	s.Log.Warn("a request got 503", "error", cause)
	w.Header().Set("Retry-After", "1")
}
