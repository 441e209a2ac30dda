package clients_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	doomstop "github.com/doomstop/doomstop/clients/go"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/rig"
)

// neighbours are a quiet and a noisy tenant of one processor, which sends all alerts to one webhook.
type neighbours struct {
	t            testing.TB
	rig          *rig.Rig
	url          string
	quiet, noisy string        // tokens, empty if the server has none
	paged        chan struct{} // closed when the webhook has the quiet tenant's critical alert

	accepted, refused atomic.Int64 // posts of the flood
}

func newNeighbours(t testing.TB, withTokens bool, flags ...string) *neighbours {
	n := &neighbours{t: t, paged: make(chan struct{})}
	page := sync.OnceFunc(func() { close(n.paged) })
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		time.Sleep(50 * time.Millisecond) // as a real receiver takes
		if gjson.GetBytes(body, "tenant").Str == "quiet" && gjson.GetBytes(body, "severity").Str == "critical" {
			page()
		}
	}))
	t.Cleanup(webhook.Close)

	r := rig.New(t)
	n.rig = r
	policy := rig.File(t, "policy.yaml", "tenants: {quiet: {budgets: [{key_id: capped, limit_usd: 1}]}}")
	flags = append(flags, "--data-dir", t.TempDir(), "--http", "127.0.0.1:0", "--policy", policy, "--webhook-url", webhook.URL)
	if withTokens {
		tokens := filepath.Join(t.TempDir(), "tokens.yaml")
		n.quiet = newToken(r, tokens, "quiet")
		n.noisy = newToken(r, tokens, "noisy")
		flags = append(flags, "--tokens", tokens)
	}
	env := append(r.Env("processor"), "DOOMSTOP_WEBHOOK_SECRET=whsec_"+strings.Repeat("c2VjcmV0", 4))
	n.url = rig.Start(t, env, append([]string{"run"}, flags...)...).URL()
	return n
}

// flood posts size events at a time over eight connections, heeding no 429, until the test ends.
// Half are calls. The others are usage, each of a model that has no price and so deserves an alert.
func (n *neighbours) flood(size int) {
	var body strings.Builder
	for i := range size / 2 {
		head := fmt.Sprintf(`{"tenant":"noisy","session_id":"s%d","step":%d,"type":`, i%2000, i)
		fmt.Fprintf(&body, `%s"usage","model":"model-%d","input_tokens":1}`+"\n", head, i)
		fmt.Fprintf(&body, `%s"tool_call","tool":"read","arguments":%d}`+"\n", head, i)
	}
	ctx := n.t.Context()
	var flooding sync.WaitGroup
	n.t.Cleanup(flooding.Wait)
	for range 8 {
		flooding.Go(func() {
			for ctx.Err() == nil {
				switch post(ctx, n.url, n.noisy, body.String()) {
				case http.StatusOK:
					n.accepted.Add(1)
				case http.StatusTooManyRequests:
					n.refused.Add(1)
				}
			}
		})
	}
}

func (n *neighbours) quietClient() *doomstop.Client {
	return open(n.t, doomstop.Config{URL: n.url, Token: n.quiet, Tenant: "quiet", AlwaysAwait: true})
}

// page exhausts a budget of the quiet tenant, and returns how long its alert took to arrive.
func (n *neighbours) page() time.Duration {
	began := time.Now()
	usage := `{"type":"usage","tenant":"quiet","key_id":"capped","session_id":"spender","step":1,"cost_usd":2}`
	rig.Equal(n.t, post(n.t.Context(), n.url, n.quiet, usage), http.StatusOK)
	select {
	case <-n.paged:
	case <-rig.Context(n.t).Done():
		n.t.Fatal("the critical alert was not delivered")
	}
	return time.Since(began)
}

// post returns the status, or 0.
func post(ctx context.Context, url, token, body string) int {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url+"/v1/events", strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

func TestAFloodIsRefusedAndItsNeighbourServed(t *testing.T) {
	n := newNeighbours(t, true, "--token-rate=100")
	n.flood(4000)
	rig.Eventually(t, "the flood to get 429", func() bool { return n.refused.Load() > 0 })
	client := n.quietClient()
	awaitTimes(t, client, 20, 0)
	rig.Equal(t, client.Stats().Unanswered, 0)
	n.page()
	n.rig.AwaitCommand("the answer that lets the flood's next slice in", func(c *events.Command) bool {
		return c.Tenant == "noisy" && c.Action == events.Allow
	})
	_, metrics := rig.Get(n.url+"/metrics", "")
	rig.Contains(t, metrics, `doomstop_throttled_requests_total{limit="rate"}`)
}

func TestAClientPastItsRateLosesNothing(t *testing.T) {
	r := rig.New(t)
	url := r.Processor(t.TempDir(), "--token-rate=100").URL()
	// This uses up the token's savings, and two seconds more.
	rig.Equal(t, post(t.Context(), url, "", strings.Repeat(`{"type":"ping","session_id":"s"}`, 1200)), http.StatusOK)
	client := open(t, doomstop.Config{URL: url})
	session := client.Session(doomstop.SessionOptions{})
	for range 20 {
		session.Spend(events.Event{Model: "gpt-4.1", InputTokens: 1})
	}
	rig.Must(t, client.Flush(rig.Context(t)))
	rig.Equal(t, client.Stats(), doomstop.Stats{Delivered: 21})
}

// BenchmarkAFlood times one tenant's awaits, and its critical alert, while another posts 10,000
// events at a time as fast as it can. Run it with -benchtime 1x.
func BenchmarkAFlood(b *testing.B) {
	const awaits, size = 300, 10_000
	for _, tokens := range []bool{true, false} {
		b.Run(fmt.Sprint("tokens=", tokens), func(b *testing.B) {
			n := newNeighbours(b, tokens)
			client := n.quietClient()
			alone := awaitTimes(b, client, 50, 10*time.Millisecond)[25]
			n.flood(size)
			var times []time.Duration
			for b.Loop() {
				times = awaitTimes(b, client, awaits/3, 100*time.Millisecond)
				b.ReportMetric(milliseconds(n.page()), "critical-alert-ms")
				times = append(times, awaitTimes(b, client, awaits-len(times), 100*time.Millisecond)...)
			}
			slices.Sort(times)
			inTime, _ := slices.BinarySearch(times, 250*time.Millisecond)
			b.ReportMetric(float64(awaits-inTime), "awaits-past-250ms")
			b.ReportMetric(milliseconds(alone), "alone-median-ms")
			b.ReportMetric(milliseconds(times[awaits/2]), "median-ms")
			b.ReportMetric(milliseconds(times[awaits-1]), "longest-ms")
			b.ReportMetric(float64(size*n.accepted.Load()), "flood-events-accepted")
			b.ReportMetric(float64(size*n.refused.Load()), "flood-events-refused")
		})
	}
}

// BenchmarkLargePosts gives the processor's peak memory while 40 tokens each post 8 MB at once,
// and send it again until it is taken. Run it with -benchtime 1x, on Linux.
func BenchmarkLargePosts(b *testing.B) {
	r := rig.New(b)
	file := filepath.Join(b.TempDir(), "tokens.yaml")
	var tokens []string
	for i := range 40 {
		tokens = append(tokens, newToken(r, file, fmt.Sprint("t", i)))
	}
	processor := r.Processor(b.TempDir(), "--tokens", file)
	url := processor.URL()
	var body strings.Builder
	for i := range 8000 {
		fmt.Fprintf(&body, `{"type":"tool_call","session_id":"s%d","step":%d,"tool":"write","arguments":"%0900d"}`+"\n", i%200, i, i)
	}
	idle := peakMB(b, processor)
	for b.Loop() {
		var posting sync.WaitGroup
		for _, token := range tokens {
			posting.Go(func() {
				status := http.StatusTooManyRequests
				for status == http.StatusTooManyRequests {
					status = post(b.Context(), url, token, body.String())
				}
				if status != http.StatusOK {
					b.Error(status)
				}
			})
		}
		posting.Wait()
	}
	b.ReportMetric(idle, "idle-MB")
	b.ReportMetric(peakMB(b, processor), "peak-MB")
}

func peakMB(b *testing.B, p *rig.Process) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	rig.Must(b, err)
	kB, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	rig.Must(b, err)
	return kB * 1024 / 1e6
}
