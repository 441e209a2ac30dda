package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/doomstop/doomstop/test/rig"
)

// largeRequest is a history of tool steps of 10 kB each.
func largeRequest(megabytes int) string {
	step := fmt.Sprintf(`,{"role":"assistant","tool_calls":[{"id":"c","type":"function","function":{"name":"read","arguments":"{}"}}]}`+
		`,{"role":"tool","tool_call_id":"c","content":%q}`, strings.Repeat("A line of some file.\n", 450))
	return `{"model":"m","max_completion_tokens":10,"script":"hold","messages":[{"role":"user","content":"Read"}` +
		strings.Repeat(step, megabytes<<20/len(step)) + `]}`
}

func TestRequestsPastTheByteBudgetWaitAndThenGet503(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	g := w.gateway(t.TempDir(), "max_in_flight_mib: 5\n")
	large := largeRequest(2)
	var held sync.WaitGroup
	send := func() {
		if r := g.call(completions, "a", large); r.status != 200 {
			t.Errorf("status %d: %s", r.status, r.body)
		}
	}
	held.Go(send)
	held.Go(send)
	rig.Eventually(t, "two requests in flight", func() bool { return w.upstream.holding.Load() == 2 })

	refused := g.call(completions, "a", large).expect(t, 503, "max_in_flight_mib")
	rig.Equal(t, refused.header.Get("Retry-After"), "1")
	g.chat("a", "").expect(t, 200)

	close(w.upstream.release)
	held.Wait()
	g.call(completions, "a", largeRequest(6)).expect(t, 200) // too large for the budget, but alone
	unsized, err := http.NewRequestWithContext(t.Context(), http.MethodPost, g.url+"/v1/chat/completions", io.MultiReader(strings.NewReader(large)))
	rig.Must(t, err)
	unsized.Header.Set("Authorization", "Bearer secret-a")
	response, err := w.client.Do(unsized)
	rig.Must(t, err)
	response.Body.Close()
	rig.Equal(t, response.StatusCode, 200)
	rig.Eventually(t, "the memory to be returned", func() bool { return g.metric("in_flight_bytes") == 0 })
}

func TestOneTenantCannotFillTheMemory(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	g := w.gateway(t.TempDir(), "max_in_flight_mib: 16\n")
	prompt := func(script string, bytes int) string {
		return strings.Replace(ask(`"script":"`+script+`",`), "Hi", strings.Repeat("a", bytes), 1)
	}
	var flood sync.WaitGroup
	var refused atomic.Int64
	for _, bytes := range []int{800_000, 10} {
		before := refused.Load()
		for range 30 {
			flood.Go(func() {
				if g.call(completions, "a", prompt("hold", bytes)).status == 503 {
					refused.Add(1)
				}
			})
		}
		rig.Eventually(t, "the tenant's share to be full", func() bool { return refused.Load() > before })
	}
	g.call(completions, "z", prompt("", 400_000)).expect(t, 200)
	close(w.upstream.release)
	flood.Wait()
}

// BenchmarkLargeRequests sends 200 requests of 4 MB at once to a model that takes a second, and
// reports the gateway's peak resident memory. Callers that get 503 try again. Run it with
// -benchtime 3x.
func BenchmarkLargeRequests(b *testing.B) {
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		time.Sleep(time.Second)
		fmt.Fprint(w, `{"model":"m","choices":[{"message":{"content":"Read."}}],"usage":{"prompt_tokens":1000000,"completion_tokens":2}}`)
	}))
	b.Cleanup(slow.Close)
	w := newWorld(b, perKey(100_000))
	g := w.launchBefore(slow.URL, b.TempDir(), "").ready()
	body := largeRequest(4)
	var refusals atomic.Int64
	for round := 0; b.Loop(); round++ {
		var callers sync.WaitGroup
		for i := range 200 {
			callers.Go(func() {
				session := fmt.Sprint(round, "-", i)
				r := g.call(completions, "a", body, "X-Session-Id", session)
				for r.status == 503 {
					refusals.Add(1)
					r = g.call(completions, "a", body, "X-Session-Id", session)
				}
				if r.status != 200 {
					b.Errorf("status %d: %s", r.status, r.body)
				}
			})
		}
		callers.Wait()
	}
	process, err := procfs.NewProc(g.PID())
	rig.Must(b, err)
	status, err := process.NewStatus()
	rig.Must(b, err)
	b.ReportMetric(float64(status.VmHWM)/1e6, "peak-MB")
	b.ReportMetric(float64(refusals.Load())/float64(b.N), "503s/op")
}
