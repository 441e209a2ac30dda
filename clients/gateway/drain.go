package gateway

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/doomstop/doomstop/processor/keys"
)

// A Drain says how a gateway stops.
type Drain struct {
	// Delay is how long it still takes connections once it has said that it is not ready, since a
	// load balancer needs time to hear that.
	Delay time.Duration
	// Timeout is how long requests then have to finish.
	Timeout time.Duration
}

// traffic counts the requests that are being served.
type traffic struct {
	draining atomic.Bool

	mu      sync.Mutex
	active  int
	lastEnd time.Time
	closed  bool
}

func (t *traffic) enter() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closed {
		t.active++
	}
	return !t.closed
}

func (t *traffic) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.active--
	t.lastEnd = time.Now()
}

func (t *traffic) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
}

// closeIfDraining has an answer that has not begun tell its caller to use another connection next.
func (t *traffic) closeIfDraining(w http.ResponseWriter) {
	if t.draining.Load() {
		w.Header().Set("Connection", "close")
	}
}

// awaitQuiet returns once there has been no request for some time, or ctx has ended.
func (t *traffic) awaitQuiet(ctx context.Context, quiet time.Duration) {
	isQuiet := func() bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		return t.active == 0 && time.Since(t.lastEnd) >= quiet
	}
	for !isQuiet() && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
}

var errDraining = errors.New("this gateway is stopping")

// ready stays true through an outage of Kafka, in which keys with no budget are still served.
func (g *Gateway) ready() error {
	if g.traffic.draining.Load() {
		return errDraining
	}
	if err := g.ledger.Status().Err; err != nil || g.keys.Loaded() {
		return err
	}
	return keys.ErrUnread
}

// drain lets callers move to other gateways, and their requests end. From now on each answer tells
// its caller to close the connection. One that began earlier could not, and its caller may send the
// next request on that connection at once. So no connection is closed until all have been quiet.
func (g *Gateway) drain(ctx context.Context, server *http.Server, listener net.Listener, how Drain) {
	g.traffic.draining.Store(true)
	g.log.Info("draining", "delay", how.Delay, "timeout", how.Timeout)
	select {
	case <-time.After(how.Delay):
	case <-ctx.Done():
	}
	listener.Close()

	ctx, cancel := context.WithTimeout(ctx, how.Timeout)
	defer cancel()
	g.traffic.awaitQuiet(ctx, min(how.Delay, time.Second))
	if errors.Is(server.Shutdown(ctx), context.DeadlineExceeded) {
		g.log.Warn("cutting off the requests that are still in flight")
	}
}
