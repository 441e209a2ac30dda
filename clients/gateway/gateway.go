// Package gateway owns the proxy for the OpenAI Chat Completions API. It holds keys and
// tenants to their budgets, turns traffic into events, and applies a session's commands
// to its requests.
package gateway

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/clients/gateway/chat"
	"github.com/doomstop/doomstop/clients/gateway/ledger"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/emitter"
	"github.com/doomstop/doomstop/events/stream"
	"github.com/doomstop/doomstop/events/view"
	"github.com/doomstop/doomstop/processor/server/httpd"
)

// At shutdown, requests get drainTime to finish, and then their events get flushTime.
// Together they fit in the 30 s that Kubernetes allows.
const (
	drainTime = 20 * time.Second
	flushTime = 5 * time.Second
)

// A Gateway serves one upstream.
type Gateway struct {
	config    *Config
	secret    string // the upstream's key
	log       hclog.Logger
	transport *http.Transport
	buffers   bufferPool
	cutOff    context.Context // ends when requests have had their time to drain

	feed     *feed
	emitter  *emitter.Emitter
	view     *view.View
	ledger   *ledger.Ledger
	registry *prometheus.Registry
	metrics  metrics

	overruns *lru.Cache[overrunKey, overrun]
	sessions *lru.Cache[sessionKey, *session]
	mu       sync.Mutex // guards alerted, and adding to sessions
	alerted  map[alertKey]time.Time
}

// New opens the journal in dataDir. It does not need Kafka to be up. Call Serve, once.
func New(config *Config, cluster *stream.Cluster, dataDir string, log hclog.Logger) (*Gateway, error) {
	g := &Gateway{config: config, log: log, view: view.New(0), registry: httpd.NewRegistry(), alerted: map[alertKey]time.Time{}}
	var err error
	if g.secret, err = config.Upstream.secret(); err != nil {
		return nil, err
	}
	g.ledger, err = ledger.Open(ledger.Config{
		Dir: dataDir, Buffer: config.MaxBuffered, MaxUnconfirmed: config.maxUnconfirmed, Log: log,
		Emit:    func(e *events.Event, done func(emitter.Position, error)) error { return g.emitter.Emit(e, done) },
		Dropped: func() { g.metrics.dropped.Inc() },
	})
	if err != nil {
		return nil, err
	}
	g.feed = newFeed(cluster, g.ledger, log)
	// New fails only for a size below 1.
	g.overruns, _ = lru.New[overrunKey, overrun](4096)
	g.sessions, _ = lru.New[sessionKey, *session](maxSessions)
	g.transport = http.DefaultTransport.(*http.Transport).Clone()
	g.transport.MaxIdleConns, g.transport.MaxIdleConnsPerHost, g.transport.WriteBufferSize = 512, 512, 32<<10
	g.metrics = newMetrics(g.registry, g.ledger)
	return g, nil
}

// Serve answers requests until ctx ends, and then settles every one that it accepted.
func (g *Gateway) Serve(ctx context.Context, listener net.Listener) error {
	to := emitter.Kafka(g.feed.cluster)
	to.Partitions = g.feed.homes // Balance.Seen speaks of home partitions
	g.emitter = emitter.New(to, emitter.Config{MaxEvents: 4 * g.config.MaxBuffered, MaxBytes: 64 << 20, Log: g.log})

	// Balances and commands keep coming while requests drain.
	cutOff, cut := context.WithCancel(context.WithoutCancel(ctx))
	defer cut()
	g.cutOff = cutOff
	group, following := errgroup.WithContext(cutOff)
	group.Go(func() error { return g.feed.run(following) })
	group.Go(func() error { return g.view.Follow(following, g.feed.cluster, g.log) })

	var connections sync.WaitGroup
	server := httpd.NewServer(g.routes(), g.log)
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			connections.Add(1)
		case http.StateClosed, http.StateHijacked:
			connections.Done()
		}
	}
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	select {
	case <-ctx.Done():
	case <-following.Done():
	}

	draining, cancel := context.WithTimeout(cutOff, drainTime)
	defer cancel()
	if server.Shutdown(draining) != nil {
		g.log.Warn("cutting off the requests that are still in flight")
	}
	cut()
	server.Close()
	err := group.Wait()
	connections.Wait()
	g.transport.CloseIdleConnections()

	flushing, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTime)
	defer cancel()
	if err := g.emitter.Close(flushing); err != nil {
		g.log.Warn("usage that Kafka has not taken stays in the journal for the next start", "error", err)
	}
	return errors.Join(err, g.ledger.Close())
}

func (g *Gateway) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", g)
	httpd.AddProbes(mux, g.registry, func() error { return g.ledger.Status().Err })
	return mux
}

// emit sends an event that no budget depends on, and reports whether there was room for it.
func (g *Gateway) emit(e *events.Event) bool {
	err := g.emitter.Emit(e, nil)
	if err != nil {
		g.metrics.dropped.Inc()
	}
	return err == nil
}

func (g *Gateway) allowances() chat.Allowances {
	return chat.Allowances{Image: g.config.ImageTokens, Context: g.config.ContextTokens}
}
