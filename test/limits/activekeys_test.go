package limits_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/child"
	"github.com/doomstop/doomstop/test/rig"
)

// BenchmarkActiveKeys sends one request on each of b.N keys of one tenant, as fast as a gateway takes
// them. Meanwhile, and until all their allowances are given back, a neighbour in the same partition
// asks ten times a second, each time on a new key, so that each of its requests needs the fleet fold.
// Run it with -benchtime 100000x.
func BenchmarkActiveKeys(b *testing.B) {
	const (
		callers       = 64
		neighbourKeys = 6000
	)
	if b.N < callers {
		return // the trial run
	}
	broker, err := rig.StartBroker()
	rig.Must(b, err)
	b.Cleanup(broker.Close)
	transport := &http.Transport{MaxIdleConnsPerHost: 2 * callers}
	b.Cleanup(transport.CloseIdleConnections)
	w := &world{Rig: broker.Rig(b, topics.Layout{}), t: b, client: &http.Client{Transport: transport}}
	w.startProcessor("budgets: [{key_id: '*', limit_usd: 1, limit_reset: daily}, {limit_usd: 1000000}]")
	neighbour := neighbourOf(b, w.Rig, "acme")
	g := w.gatewayWithKeys(map[string]int{"acme": b.N, neighbour: neighbourKeys})

	b.ResetTimer()
	var next, refused atomic.Int64
	var load sync.WaitGroup
	for range callers {
		load.Go(func() {
			for key := next.Add(1); key <= int64(b.N); key = next.Add(1) {
				if status, _ := g.ask(fmt.Sprint("acme-", key), capped); status != http.StatusOK {
					refused.Add(1)
				}
			}
		})
	}
	var loadTook atomic.Int64
	began := time.Now()
	go func() {
		load.Wait()
		loadTook.Store(int64(time.Since(began)))
	}()

	// An idle key's allowance is given back within a minute.
	over := func() bool {
		took := time.Duration(loadTook.Load())
		return took > 0 && time.Since(began) > took+time.Minute
	}
	var waits []float64
	for key := 0; !over(); key++ {
		asked := time.Now()
		if status, body := g.ask(fmt.Sprint(neighbour, "-", 1+key%neighbourKeys), capped); status != http.StatusOK {
			b.Errorf("after %s the neighbour got %d: %s", time.Since(began), status, body)
		}
		waits = append(waits, time.Since(asked).Seconds()*1000)
		time.Sleep(time.Until(asked.Add(100 * time.Millisecond)))
	}
	if held := strings.Count(w.Run("budget", "allowances", "--tenant", "acme", "--format", "json"), "\n"); held > 0 {
		b.Errorf("%d idle keys still have an allowance", held)
	}
	slices.Sort(waits)
	b.ReportMetric(float64(b.N)/time.Duration(loadTook.Load()).Seconds(), "keys/s")
	b.ReportMetric(float64(refused.Load()), "own-refusals")
	b.ReportMetric(float64(len(waits)), "neighbour-requests")
	b.ReportMetric(waits[len(waits)/2], "median-ms")
	b.ReportMetric(waits[len(waits)-1], "most-ms")
}

// gatewayWithKeys starts a gateway with so many keys for each tenant, named TENANT-1 and so on, before
// an upstream that keeps no record of its requests.
func (w *world) gatewayWithKeys(counts map[string]int) *gateway {
	upstream := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(reply, `{"choices":[{"message":{"content":"Done."}}],"usage":{"prompt_tokens":10,"completion_tokens":10}}`)
	}))
	w.t.Cleanup(upstream.Close)
	var config strings.Builder
	fmt.Fprintf(&config, "upstream: {url: %s}\nkeys:\n", upstream.URL)
	for tenant, count := range counts {
		for n := range count {
			key := fmt.Sprint(tenant, "-", n+1)
			fmt.Fprintf(&config, "  - {key_id: %s, tenant: %s, sha256: \"%x\"}\n", key, tenant, sha256.Sum256([]byte("secret-"+key)))
		}
	}
	addr, err := child.FreeAddr()
	rig.Must(w.t, err)
	g := &gateway{w: w, addr: addr, config: rig.File(w.t, "gateway.yaml", config.String()), dataDir: w.t.TempDir()}
	g.start()
	g.awaitReady()
	return g
}
