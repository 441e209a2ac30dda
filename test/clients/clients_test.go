// Package clients_test runs agents with a scripted model against a real processor.
package clients_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	doomstop "github.com/doomstop/doomstop/clients/go"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/stream"
	"github.com/doomstop/doomstop/test/child"
	"github.com/doomstop/doomstop/test/rig"
)

const policy = `
tenants:
  steps: {max_steps: 4}
  steps-abrupt: {max_steps: 4, allow_final_response: false}
  cost: {max_cost_usd: 0.04}
  cost-abrupt: {max_cost_usd: 0.04, allow_final_response: false}
  broke: {budgets: [{key_id: k, limit_usd: 0.02}]}
`

func open(t testing.TB, config doomstop.Config) *doomstop.Client {
	// The waits are long so that a busy machine cannot change a result.
	config.AwaitTimeout, config.StartTimeout, config.Log = rig.Patience, rig.Patience, hclog.NewNullLogger()
	c, err := doomstop.New(config)
	rig.Must(t, err)
	t.Cleanup(func() { _ = c.Close(context.Background()) })
	return c
}

// An agent's model asks for a tool at every step, at a cent a step.
type agent struct {
	failing bool // the same call, which fails; otherwise a new one each time
	wrapsUp bool // after a block
	steps   int  // after which it is done
	think   func()
}

func (a agent) run(ctx context.Context, s *doomstop.Session) string {
	executed, asked, finals := 0, 0, 0
	tool := doomstop.Tool(s, "fetch", func(_ context.Context, n int) (int, error) {
		if executed++; a.failing {
			return 0, errors.New("timeout")
		}
		return n, nil
	})
	end := "done"
	for refused := false; ; {
		final, err := s.Step(ctx)
		if err != nil {
			end = err.Error()
			break
		}
		if s.Usage(`{"usage":{"cost":0.01}}`); final {
			finals++
		}
		if a.think != nil {
			a.think()
		}
		if final || refused && a.wrapsUp || asked == a.steps {
			break
		}
		n := asked
		if asked++; a.failing {
			n = 0
		}
		_, err = tool(ctx, n)
		refused = errors.As(err, new(*doomstop.BlockedError))
	}
	if stop := s.Stopped(); stop != nil {
		end = string(stop.Reason)
	}
	return fmt.Sprintf("asked %d, ran %d, final %d: %s", asked, executed, finals, end)
}

func TestAgents(t *testing.T) {
	r := rig.New(t)
	url := r.Processor(t.TempDir(), "--policy", rig.File(t, "policy.yaml", policy)).URL()
	for way, config := range map[string]doomstop.Config{"HTTP": {URL: url}, "Kafka": {Kafka: stream.Config{Brokers: r.Broker.Addrs, Prefix: r.Prefix}}} {
		for _, c := range []struct {
			name, tenant string
			agent        agent
			want         string
		}{
			{"wraps up", "", agent{failing: true, wrapsUp: true, steps: 50}, "asked 3, ran 2, final 0: done"},
			{"keeps going", "", agent{failing: true, steps: 50}, "asked 6, ran 2, final 1: doom_loop"},
			{"step cap", "steps", agent{steps: 50}, "asked 4, ran 3, final 1: max_steps"},
			{"step cap, no final response", "steps-abrupt", agent{steps: 50}, "asked 4, ran 3, final 0: max_steps"},
			{"cost cap", "cost", agent{steps: 50}, "asked 4, ran 3, final 1: max_cost"},
			{"cost cap, no final response", "cost-abrupt", agent{steps: 50}, "asked 4, ran 3, final 0: max_cost"},
			{"healthy", "", agent{steps: 30}, "asked 30, ran 30, final 0: done"},
		} {
			t.Run(way+"/"+c.name, func(t *testing.T) {
				config.Tenant = c.tenant
				client := open(t, config)
				s, step := client.Session(doomstop.SessionOptions{}), 0
				// A real model takes longer over a step than the processor's warning takes to arrive.
				c.agent.think = func() {
					if step++; step == 3 && c.tenant != "" {
						rig.Eventually(t, "the warning", s.Observed)
					}
				}
				if got := c.agent.run(t.Context(), s); got != c.want {
					t.Errorf("got %q, want %q", got, c.want)
				}
				rig.Must(t, client.Flush(rig.Context(t)))
				if stats := client.Stats(); stats.Dropped+stats.Unanswered > 0 || c.name == "healthy" && stats.Awaited > 0 {
					t.Errorf("got %+v", stats)
				}
			})
		}
		t.Run(way+"/a new process obeys a key's stop", func(t *testing.T) {
			r.Publish(`{"type":"usage","session_id":"earlier","tenant":"broke","key_id":"k","step":1,"cost_usd":1}`)
			r.Settle()
			config.Tenant, config.KeyID = "broke", "k"
			if got := (agent{steps: 5}).run(t.Context(), open(t, config).Session(doomstop.SessionOptions{})); got != "asked 0, ran 0, final 0: budget_exhausted" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestASubAgentsLoopLeavesItsRootRunning(t *testing.T) {
	r := rig.New(t)
	client := open(t, doomstop.Config{URL: r.Processor(t.TempDir()).URL(), AlwaysAwait: true})
	root := client.Session(doomstop.SessionOptions{})
	if sub, own := (agent{failing: true, steps: 50}).run(t.Context(), root.Agent("helper")), (agent{steps: 2}).run(t.Context(), root); sub != "asked 6, ran 2, final 1: doom_loop" || own != "asked 2, ran 2, final 0: done" {
		t.Errorf("the sub-agent %s, and the root %s", sub, own)
	}
	root.ProviderError(402, "credits")
	root.End()
	rig.Must(t, client.Flush(rig.Context(t)))
	if shown := r.Run("session", "show", root.ID(), "--format", "json"); !strings.Contains(shown, `"cost_usd":0.1,"stopped":false`) {
		t.Errorf("got %s", shown)
	}
	if _, alerts := r.Control(); !slices.ContainsFunc(alerts, func(a *events.Alert) bool { return a.LimitSource == "credits" }) {
		t.Errorf("got %+v", alerts)
	}
}

func TestAgentsOutliveTheProcessor(t *testing.T) {
	r := rig.New(t)
	addr, err := child.FreeAddr()
	rig.Must(t, err)
	start := func() *rig.Process { return r.Start("run", "--data-dir", t.TempDir(), "--http", addr) }
	processor := start()
	config := doomstop.Config{URL: processor.URL(), Log: hclog.NewNullLogger()}
	processor.Kill()
	for _, c := range []struct {
		session    string
		failClosed bool
		want       string
	}{{"careful", true, "asked 0, ran 0, final 0: doomstop is unavailable"}, {"s", false, "asked 8, ran 8, final 0: done"}} {
		config.FailClosed = c.failClosed
		client, err := doomstop.New(config)
		rig.Must(t, err)
		defer client.Close(t.Context())
		if got := (agent{failing: true, steps: 8}).run(t.Context(), client.Session(doomstop.SessionOptions{ID: c.session})); !strings.HasPrefix(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
	start()
	if stop := r.AwaitCommand("the stop", func(c *events.Command) bool { return c.Action == events.Stop }); stop.SessionID != "s" || stop.Step != "6" {
		t.Errorf("got %+v", stop)
	}
}

func TestATokenIsConfinedToItsTenant(t *testing.T) {
	r, tokens := rig.New(t), filepath.Join(t.TempDir(), "tokens.yaml")
	acme, zeta := strings.TrimSpace(r.Run("token", "--tokens", tokens, "--tenant", "acme")), strings.TrimSpace(r.Run("token", "--tokens", tokens, "--tenant", "zeta"))
	url := r.Processor(t.TempDir(), "--tokens", tokens).URL()
	shared := doomstop.SessionOptions{ID: "same-id"}
	if got := (agent{failing: true, steps: 50}).run(t.Context(), open(t, doomstop.Config{URL: url, Token: acme}).Session(shared)); !strings.HasSuffix(got, "doom_loop") {
		t.Fatalf("acme: %s", got)
	}
	if got := (agent{steps: 2}).run(t.Context(), open(t, doomstop.Config{URL: url, Token: zeta, AlwaysAwait: true}).Session(shared)); got != "asked 2, ran 2, final 0: done" {
		t.Errorf("zeta: %s", got)
	}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/v1/events", strings.NewReader(`{"type":"turn","session_id":"same-id","tenant":"acme"}`))
	rig.Must(t, err)
	request.Header.Set("Authorization", "Bearer "+zeta)
	response, err := http.DefaultClient.Do(request)
	rig.Must(t, err)
	if response.Body.Close(); response.StatusCode != http.StatusForbidden {
		t.Errorf("zeta wrote to acme: %s", response.Status)
	}
	rig.Eventually(t, "acme's console", func() bool { _, page := rig.Get(url, acme); return strings.Contains(page, "same-id") })
	for path, want := range map[string]int{"/v1/commands?tenant=acme": 403, "/v1/commands?tenant=*": 403, "/session?tenant=acme&id=same-id": 404, "/": 200} {
		if status, page := rig.Get(url+path, zeta); status != want || strings.Contains(page, "acme") || strings.Contains(page, "fetch") {
			t.Errorf("%s: %d\n%s", path, status, page)
		}
		if status, _ := rig.Get(url+path, "guess"); status != http.StatusUnauthorized {
			t.Errorf("%s with a bad token: %d", path, status)
		}
	}
}

func TestTheManualsExampleRuns(t *testing.T) {
	url := rig.New(t).Processor(t.TempDir()).URL()
	for _, example := range rig.Examples(t, "go") {
		cmd := exec.CommandContext(t.Context(), "go", "run", rig.File(t, "main.go", example))
		cmd.Env = append(os.Environ(), "DOOMSTOP_URL="+url)
		if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "doom_loop") {
			t.Errorf("%v\n%s", err, output)
		}
	}
}

func TestTheGoClientLinksNoServer(t *testing.T) {
	imports, err := exec.Command("go", "list", "-deps", "../../clients/go").Output()
	rig.Must(t, err)
	if text := string(imports); strings.Contains(text, "pebble") || strings.Contains(text, "franz-go") {
		t.Errorf("it imports:\n%s", text)
	}
}

// BenchmarkAddedTime guards a tool that returns 1 kB at once, 1,000 times a second, in healthy
// sessions. Run it with -benchtime 5000x.
func BenchmarkAddedTime(b *testing.B) {
	client, output := open(b, doomstop.Config{URL: rig.New(b).Processor(b.TempDir()).URL()}), strings.Repeat("some text ", 100)
	var tool func(context.Context, int) (string, error)
	var times []time.Duration
	ticker := time.NewTicker(time.Millisecond)
	defer ticker.Stop()
	for n := 0; b.Loop(); n++ {
		if <-ticker.C; n%100 == 0 {
			tool = doomstop.Tool(client.Session(doomstop.SessionOptions{}), "read", func(context.Context, int) (string, error) { return output, nil })
		}
		began := time.Now()
		_, err := tool(b.Context(), n)
		times = append(times, time.Since(began))
		rig.Must(b, err)
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2].Microseconds()), "median-µs")
	b.ReportMetric(float64(times[len(times)*99/100].Microseconds()), "p99-µs")
	b.ReportMetric(float64(client.Stats().Awaited), "awaited")
}
