// Package gateway owns the proxy for model APIs. It holds keys and tenants to their budgets,
// turns traffic into events, and keeps a blocked call from reaching the agent.
//
// An exchange is one request of an agent and its answer. It holds one ask of the model or,
// when calls are blocked, several. A run is the agent whose steps those asks are.
package gateway

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/clients/gateway/ledger"
	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/emitter"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/view"
	"github.com/doomstop/doomstop/processor/keys"
	"github.com/doomstop/doomstop/processor/server/httpd"
)

// Once requests have drained, their events get flushTime, and unspent credit gets leaveTime to be
// given back.
const (
	flushTime = 5 * time.Second
	leaveTime = 3 * time.Second
)

// A Gateway serves the model APIs in front of its upstreams.
type Gateway struct {
	config  atomic.Pointer[Config] // each request keeps the one that it began under
	keys    keys.Ring
	traffic traffic

	log       hclog.Logger
	transport *http.Transport
	inFlight  *byteBudget
	cutOff    context.Context // ends when requests have had their time to drain

	feed     *feed
	emitter  *emitter.Emitter
	view     *view.View
	ledger   *ledger.Ledger
	registry *prometheus.Registry
	metrics  metrics

	// What the gateway remembers is bounded, and only saves waiting or credit if it is there.
	agents    *lru.Cache[view.Subject, *agentMemory]
	chains    *chains
	links     *lru.Cache[linkKey, link]
	counts    *lru.Cache[uint64, promptCount]
	providers *lru.Cache[providerKey, string]
	// plainHistories are stored upstream, and known to declare no hosted tool.
	plainHistories *lru.Cache[storedKey, struct{}]

	quirks   lessons[quirks]
	overruns lessons[overrun]

	mu      sync.Mutex // guards alerted
	alerted map[alertKey]time.Time
}

// New opens the journal in dataDir. It does not need Kafka to be up. Call Serve, once.
func New(config *Config, cluster *stream.Cluster, dataDir string, log hclog.Logger) (*Gateway, error) {
	g := &Gateway{
		log:            log,
		transport:      newTransport(),
		inFlight:       newByteBudget(config.MaxInFlightMiB << 20),
		view:           view.New(0),
		registry:       httpd.NewRegistry(),
		agents:         newCache[view.Subject, *agentMemory](20_000),
		chains:         newChains(),
		links:          newCache[linkKey, link](50_000),
		counts:         newCache[uint64, promptCount](50_000),
		providers:      newCache[providerKey, string](1024),
		plainHistories: newCache[storedKey, struct{}](50_000),
		alerted:        map[alertKey]time.Time{},
	}
	g.keys.Connect(cluster, log)
	err := g.use(config)
	if err != nil {
		return nil, err
	}
	g.ledger, err = ledger.Open(ledger.Config{
		Dir:    dataDir,
		Buffer: config.MaxBuffered,
		Log:    log,
		Emit:   func(e *events.Event, done func(emitter.Position, error)) error { return g.emitter.Emit(e, done) },
	})
	if err != nil {
		return nil, err
	}
	g.feed = newFeed(cluster, g.ledger, log)
	g.metrics = newMetrics(g.registry, g.ledger, g.inFlight)
	watchCommands(g.registry, g.view)
	return g, nil
}

// Name is what operators know this gateway's allowances by.
func (g *Gateway) Name() string { return g.ledger.Name() }

// MemoryLimit is the size that the process should be held to, by collecting garbage sooner.
// The bytes in flight, the garbage that reading them makes, and the keys are most of it.
func (g *Gateway) MemoryLimit() int64 {
	return (2*g.config.Load().MaxInFlightMiB+192)<<20 + g.keys.Size()
}

func newCache[K comparable, V any](size int) *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](size) // fails only for a size below 1
	return cache
}

func newTransport() *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns = 512
	transport.MaxIdleConnsPerHost = 512
	transport.WriteBufferSize = 32 << 10
	transport.ReadBufferSize = wire.ReadSize
	return transport
}

// Serve answers requests until ctx ends, and then settles every one that it accepted.
func (g *Gateway) Serve(ctx context.Context, listener net.Listener, drain Drain) error {
	to := emitter.Kafka(g.feed.cluster)
	to.Partitions = g.feed.homes // Balance.Seen speaks of home partitions
	config := g.config.Load()
	g.emitter = emitter.New(to, emitter.Config{MaxEvents: 4 * config.MaxBuffered, MaxBytes: 64 << 20, Log: g.log})

	// Balances and commands keep coming while requests drain.
	cutOff, cut := context.WithCancel(context.WithoutCancel(ctx))
	defer cut()
	g.cutOff = cutOff
	group, following := errgroup.WithContext(cutOff)
	group.Go(func() error { return g.feed.run(following) })
	group.Go(func() error { return g.view.Follow(following, g.feed.cluster, g.log) })
	group.Go(func() error {
		g.keys.Follow(following)
		return nil
	})
	if config.path != "" {
		group.Go(func() error {
			httpd.Watch(following, g.log, "the config", g.reload, config.path)
			return nil
		})
	}

	server := httpd.NewServer(g.routes(), g.log)
	group.Go(func() error {
		if err := server.Serve(listener); !g.traffic.draining.Load() {
			return err
		}
		return nil
	})
	select {
	case <-ctx.Done():
	case <-following.Done():
	}

	g.drain(following, server, listener, drain)
	cut()
	server.Close()
	err := group.Wait()
	g.traffic.close()
	g.traffic.awaitQuiet(context.WithoutCancel(ctx), 0) // every request settles
	g.transport.CloseIdleConnections()

	flushing, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTime)
	defer cancel()
	if err := g.emitter.Close(flushing); err != nil {
		g.log.Warn("usage that Kafka has not taken stays in the journal for the next start", "error", err)
	}
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTime)
	defer cancel()
	g.feed.leave(leaving)
	return errors.Join(err, g.ledger.Close())
}

func (g *Gateway) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", g)
	httpd.AddProbes(mux, g.registry, g.ready)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.traffic.closeIfDraining(w)
		mux.ServeHTTP(w, r)
	})
}

// emit sends an event that no budget depends on, and reports whether there was room for it.
func (g *Gateway) emit(e *events.Event) bool {
	err := g.emitter.Emit(e, nil)
	if err != nil {
		g.metrics.dropped.Inc()
	}
	return err == nil
}
