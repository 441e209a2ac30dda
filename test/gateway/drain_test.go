package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/rig"
)

// A balancer gives out gateways as Kubernetes does: for each new connection, one that was ready when
// it last looked. It knows nothing of requests, so a connection stays with its gateway.
type balancer struct {
	mu       sync.Mutex
	gateways []*gateway
	ready    []*gateway
	dials    int
}

func (b *balancer) add(g *gateway) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.gateways = append(b.gateways, g)
}

func (b *balancer) probe() {
	b.mu.Lock()
	all := slices.Clone(b.gateways)
	b.mu.Unlock()
	ready := slices.DeleteFunc(all, func(g *gateway) bool { return g.call("GET /readyz", "", "").status != 200 })
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ready = ready
}

func (b *balancer) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	b.mu.Lock()
	b.dials++
	if len(b.ready) == 0 {
		b.mu.Unlock()
		return nil, errors.New("no gateway is ready")
	}
	g := b.ready[b.dials%len(b.ready)]
	b.mu.Unlock()
	return new(net.Dialer).DialContext(ctx, network, strings.TrimPrefix(g.url, "http://"))
}

// newSlowUpstream streams for as long as the header X-Lasts says.
func newSlowUpstream(t *testing.T, streaming *atomic.Int64) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		lasts, _ := time.ParseDuration(r.Header.Get("X-Lasts"))
		if lasts > time.Second {
			streaming.Add(1)
		}
		for end := time.Now().Add(lasts); time.Now().Before(end) && r.Context().Err() == nil; time.Sleep(min(lasts, 100*time.Millisecond)) {
			fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"a"}}]}`+"\n\n")
			w.(http.Flusher).Flush()
		}
		fmt.Fprint(w, `data: {"choices":[{"delta":{},"finish_reason":"stop"}],"usage":{"prompt_tokens":10,"completion_tokens":100}}`+"\n\ndata: [DONE]\n\n")
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestReplacingGatewaysUnderLoadFailsNoRequest(t *testing.T) {
	t.Parallel()
	long := 7 * time.Second // longer than the delay
	if rig.Full() {
		long = time.Minute
	}
	w := newWorld(t, perKey(1000))
	var streaming atomic.Int64
	config := w.configFile(newSlowUpstream(t, &streaming), "")
	b := &balancer{}
	start := func() *gateway {
		g := w.launchWith(config, "--data-dir", t.TempDir(), "--drain-delay", "5s").ready()
		b.add(g)
		return g
	}
	old := []*gateway{start(), start()}
	b.probe()

	var load sync.WaitGroup
	var answered atomic.Int64
	loading, stop := context.WithCancel(t.Context())
	defer load.Wait()
	defer stop()
	load.Go(func() {
		for ; loading.Err() == nil; time.Sleep(time.Second) {
			b.probe()
		}
	})
	// Each caller has a connection of its own, and never tries a request again.
	call := func(first time.Duration, keepAlive bool) {
		transport := &http.Transport{DialContext: b.dial, DisableKeepAlives: !keepAlive}
		defer transport.CloseIdleConnections()
		through := &gateway{w: &world{t: t, client: &http.Client{Transport: transport}}, url: old[0].url}
		for lasts := first; loading.Err() == nil; lasts = 100 * time.Millisecond {
			r := through.call(completions, "a", ask(`"stream":true,`), "X-Lasts", lasts.String())
			if r.status != 200 || !strings.HasSuffix(r.body, "[DONE]\n\n") {
				t.Errorf("a request of %s failed with status %d: %.300s", lasts, r.status, r.body)
				return
			}
			answered.Add(1)
		}
	}
	for i := range 4 {
		load.Go(func() { call(long, true) })
		rig.Eventually(t, "a long stream", func() bool { return streaming.Load() > int64(i) })
	}
	for i := range 4 {
		load.Go(func() { call(100*time.Millisecond, i%2 == 0) })
	}

	for _, g := range old {
		start()
		b.probe()
		g.Signal(syscall.SIGTERM)
	}
	for _, g := range old {
		select {
		case <-g.Done():
		case <-time.After(long + rig.Patience):
		}
		g.Succeeds()
	}
	stop()
	load.Wait()
	const each = 10*inputPrice + 100*outputPrice
	rig.Eventually(t, "every request to be charged", func() bool { return w.spent("acme", "a") == events.Money(answered.Load())*each })
	t.Log(answered.Load(), "requests were answered")
}

func TestADrainEndsAtItsTimeout(t *testing.T) {
	t.Parallel()
	w := newWorld(t, perKey(1))
	g := w.launchWith(w.configFile(w.upstream.URL+"/base", ""), "--drain-timeout", "100ms").ready()
	stream := holdStream(t, g, "a")
	g.Stop()
	if text, err := io.ReadAll(stream); err == nil {
		t.Errorf("the stream ended as if it were whole: %s", text)
	}
	rig.Equal(t, len(w.events("a", events.Usage)), 1)
}

func TestAGatewayIsReadyFromWhenItHasThePolicy(t *testing.T) {
	t.Parallel()
	own, err := rig.StartBroker()
	rig.Must(t, err)
	stopKafka := sync.OnceFunc(func() { own.Close() })
	t.Cleanup(stopKafka)
	w := bareWorld(t, own)
	w.startProcessor("")
	running := w.gateway(t.TempDir(), "")
	w.processor.Kill()
	stopKafka()

	late := w.launch(t.TempDir(), "")
	late.call("GET /healthz", "", "").expect(t, 200)
	late.chat("a", "").expect(t, 503)
	late.call("GET /readyz", "", "").expect(t, 503)
	running.chat("a", "").expect(t, 200)
	running.call("GET /readyz", "", "").expect(t, 200)
}
