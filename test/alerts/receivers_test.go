// Package alerts_test follows alerts from agents' events to receivers, through the binary.
package alerts_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/rig"
)

const secret = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYX"

// hooks is a server that keeps what is posted to each path. It checks signatures but for
// /slack, and answers 503 on /flaky, 404 on /deploying and 410 on /gone while it is down.
type hooks struct {
	url  string
	down atomic.Bool

	mu     sync.Mutex
	bodies map[string][]string
}

func startHooks(t *testing.T) *hooks {
	verifier, err := standardwebhooks.NewWebhook(secret)
	rig.Must(t, err)
	h := &hooks{bodies: map[string][]string{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || r.URL.Path == "/flaky" && h.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		if r.URL.Path == "/deploying" && h.down.Load() {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		if r.URL.Path == "/gone" && h.down.Load() {
			w.WriteHeader(http.StatusGone)
			return
		}
		if err := verifier.Verify(body, r.Header); err != nil && r.URL.Path != "/slack" {
			t.Errorf("%s: %v", r.URL.Path, err)
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		if !slices.Contains(h.bodies[r.URL.Path], string(body)) { // delivery is at least once
			h.bodies[r.URL.Path] = append(h.bodies[r.URL.Path], string(body))
		}
	}))
	t.Cleanup(server.Close)
	h.url = server.URL
	return h
}

// await returns what path has been sent, once that is at least n alerts.
func (h *hooks) await(t *testing.T, path string, n int) (bodies []string) {
	t.Helper()
	rig.Eventually(t, fmt.Sprintf("%d alerts at %s", n, path), func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		bodies = slices.Clone(h.bodies[path])
		return len(bodies) >= n
	})
	return bodies
}

func criticalFirst(a, b string) int {
	const critical = `"severity":"critical"`
	return strings.Count(b, critical) - strings.Count(a, critical)
}

// expect wants path to be sent exactly these alerts, in order but for critical ones that pass others.
func (h *hooks) expect(t *testing.T, path string, alerts []*events.Alert) {
	t.Helper()
	var want []string
	for _, alert := range alerts {
		body, err := events.Control{Alert: alert}.Encode()
		rig.Must(t, err)
		want = append(want, string(body))
	}
	got := h.await(t, path, len(want))
	slices.SortStableFunc(got, criticalFirst)
	slices.SortStableFunc(want, criticalFirst)
	if len(want) == 0 || !slices.Equal(got, want) {
		t.Errorf("%s got\n%s\nwant\n%s", path, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func startProcessor(t *testing.T, r *rig.Rig, dataDir string, args ...string) *rig.Process {
	env := append(r.Env("processor"), "DOOMSTOP_WEBHOOK_SECRET="+secret)
	return rig.Start(t, env, append([]string{"run", "--data-dir", dataDir, "--http", "127.0.0.1:0"}, args...)...)
}

// loop is a session that repeats a failing call until it is stopped.
func loop(tenant, session, tool string) (lines []string) {
	for step := 1; step <= 6; step++ {
		common := fmt.Sprintf(`"tenant":%q,"session_id":%q,"call_id":"c%d"`, tenant, session, step)
		lines = append(lines,
			fmt.Sprintf(`{"type":"tool_call",%s,"step":%d,"tool":%q,"arguments":{"q":1}}`, common, step, tool),
			fmt.Sprintf(`{"type":"tool_result",%s,"status":"error","output":"timeout"}`, common))
	}
	return lines
}

func settledAlerts(r *rig.Rig) []*events.Alert {
	r.Settle()
	_, alerts := r.Control()
	return alerts
}

func TestAReceiverThatIsDownAcrossARestartMissesNothingAndDelaysNothing(t *testing.T) {
	r, h, dir := rig.New(t), startHooks(t), t.TempDir()
	h.down.Store(true)
	args := []string{"--webhook-url", h.url + "/flaky", "--receivers", rig.File(t, "receivers.yaml", fmt.Sprintf(
		`receivers: [{name: steady, type: webhook, all_tenants: true, url: "%s/steady", secret_env: DOOMSTOP_WEBHOOK_SECRET}]`, h.url)),
		"--policy", rig.File(t, "policy.yaml", "alerts: {session_stopped: {window: 1s}}")}

	var alerts []*events.Alert
	for round, tenant := range []string{"before", "after"} {
		processor := startProcessor(t, r, dir, args...)
		r.Publish(loop(tenant, "s1", "search")...)
		r.AwaitCommand("a stop", func(c *events.Command) bool { return c.Action == events.Stop && c.Tenant == tenant })
		h.await(t, "/steady", 2*(round+1)) // each stop's alert fires, and resolves a second later
		alerts = settledAlerts(r)
		h.expect(t, "/steady", alerts)
		processor.AwaitLog("HTTP 503")
		if strings.Contains(processor.Stderr(), "/flaky") {
			t.Error("the log shows the receiver's URL")
		}
		if round == 0 {
			processor.Kill()
		}
	}
	h.down.Store(false)
	h.expect(t, "/flaky", alerts)
}

func TestOneDeadToolIsOneFleetAlertThatNoTenantGets(t *testing.T) {
	r, h := rig.New(t), startHooks(t)
	name := func(n int) string { return fmt.Sprintf("tenant-%02d", n) }
	file := "receivers:\n"
	for n := range 50 {
		file += fmt.Sprintf("  - {name: %[1]s, tenant: %[1]s, type: webhook, url: \"%[2]s/%[1]s\", secret_env: DOOMSTOP_WEBHOOK_SECRET}\n", name(n), h.url)
	}
	file += fmt.Sprintf("  - {name: chat, tenant: %s, type: slack, url: \"%s/slack\"}\n", name(0), h.url)
	startProcessor(t, r, t.TempDir(), "--webhook-url", h.url+"/operator", "--receivers", rig.File(t, "receivers.yaml", file))
	var lines []string
	for session := range 1000 {
		lines = append(lines, loop(name(session%50), fmt.Sprint("s", session), "<!channel>")...)
	}
	r.Publish(lines...)

	alerts := settledAlerts(r)
	byTenant := map[string][]*events.Alert{}
	for _, alert := range alerts {
		byTenant[alert.Tenant] = append(byTenant[alert.Tenant], alert)
	}
	for i, alert := range byTenant[""] { // it is sent again as it grows
		if alert.Name != events.AlertToolFailing || alert.Tool != "<!channel>" || alert.Update != i {
			t.Fatalf("fleet-wide alert %d: %+v", i, alert)
		}
	}
	h.expect(t, "/operator", alerts)
	for n := range 50 {
		h.expect(t, "/"+name(n), byTenant[name(n)])
	}
	for _, alert := range alerts {
		body, _ := events.Control{Alert: alert}.Encode()
		if others := strings.ReplaceAll(string(body), alert.Tenant, ""); alert.Tenant != "" && strings.Contains(others, "tenant-") {
			t.Errorf("an alert names another tenant: %s", body)
		}
	}
	if slack := strings.Join(h.await(t, "/slack", len(byTenant[name(0)])), "\n"); !strings.Contains(slack, "&lt;!channel&gt;") || strings.Contains(slack, "<") {
		t.Errorf("Slack got:\n%s", slack)
	}
}

func TestAFloodIsGroupedAndACriticalAlertPassesItAfterADeploy(t *testing.T) {
	r, h := rig.New(t), startHooks(t)
	h.down.Store(true)
	processor := startProcessor(t, r, t.TempDir(), "--webhook-url", h.url+"/deploying")
	var lines []string
	for n := range 5000 {
		lines = append(lines, fmt.Sprintf(`{"type":"usage","tenant":"noisy","session_id":"s%d","step":1,"model":"ours-%[1]d","input_tokens":1}`, n))
	}
	r.Publish(lines...)
	r.Settle()
	processor.AwaitLog("HTTP 404")
	r.Publish(`{"type":"provider_error","tenant":"quiet","session_id":"s","status":402}`)
	alerts := settledAlerts(r)
	if len(alerts) > 20 {
		t.Fatalf("%d alerts were raised", len(alerts))
	}
	rig.Eventually(t, "the receiver's queue to hold them all", func() bool {
		_, metrics := rig.Get(processor.URL()+"/metrics", "")
		return strings.Contains(metrics, fmt.Sprintf(`pending_alerts{receiver="webhook"} %d`, len(alerts)))
	})

	h.down.Store(false)
	h.expect(t, "/deploying", alerts)
	bodies := h.await(t, "/deploying", len(alerts))
	rig.Contains(t, bodies[1], `"name":"provider_limit"`) // the first was being retried already
	rig.Contains(t, bodies[len(bodies)-1], `"grouped_alerts"`)
}

func TestAWebhookWithoutASecretIsRefusedAtStart(t *testing.T) {
	r := rig.New(t)
	r.Processor(t.TempDir(), "--webhook-url", startHooks(t).url).Fails("DOOMSTOP_WEBHOOK_SECRET is not set", "openssl rand")
}

func TestAnOperatorResendsWhatAGoneWebhookMissed(t *testing.T) {
	r, h := rig.New(t), startHooks(t)
	h.down.Store(true)
	processor := startProcessor(t, r, t.TempDir(), "--webhook-url", h.url+"/gone")
	r.Publish(loop("acme", "s1", "search")...)
	processor.AwaitLog("doomstop alerts resend webhook")
	h.down.Store(false)
	rig.Eventually(t, "the alert to be queued again", func() bool {
		return strings.Contains(r.Run("alerts", "resend", "webhook"), "webhook: 1.")
	})
	h.expect(t, "/gone", settledAlerts(r))
}
