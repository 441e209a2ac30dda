// Package outage_test deletes topics under real processes, and cuts those off under a real Prometheus.
package outage_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/rig"
)

var broker *rig.Broker

func TestMain(m *testing.M) { rig.Main(m, &broker) }

type world struct {
	*rig.Rig
	t *testing.T
}

func newWorld(t *testing.T, b *rig.Broker) *world {
	return &world{Rig: b.Rig(t, topics.Layout{Partitions: 2}), t: t}
}

// start runs a command with more variables, which win over the rig's.
func (w *world) start(role string, env []string, args ...string) *rig.Process {
	return rig.Start(w.t, append(w.Env(role), env...), args...)
}

func (w *world) processor(env []string, args ...string) *rig.Process {
	return w.start("processor", env, append([]string{"run", "--data-dir", w.t.TempDir(), "--http", "127.0.0.1:0"}, args...)...)
}

// gateway takes keys as TENANT/KEY, which is also their secret.
func (w *world) gateway(env []string, upstream string, keys ...string) *rig.Process {
	config := "upstream: {url: " + upstream + "/v1}\nkeys:\n"
	for _, secret := range keys {
		tenant, key, _ := strings.Cut(secret, "/")
		config += fmt.Sprintf("  - {tenant: %s, key_id: %s, sha256: \"%x\"}\n", tenant, key, sha256.Sum256([]byte(secret)))
	}
	return w.start("gateway", env, "gateway", "--listen", "127.0.0.1:0", "--config", rig.File(w.t, "gateway.yaml", config), "--data-dir", w.t.TempDir())
}

// ask sends a request through a gateway, and returns its status.
func (w *world) ask(gateway, secret string) int {
	const body = `{"model":"gpt-4.1","max_tokens":100,"messages":[{"role":"user","content":"Hi"}]}`
	status, _ := rig.Post(w.t.Context(), http.DefaultClient, gateway+"/v1/chat/completions", secret, body)
	return status
}

func usage(session, key string, step int, usd string) string {
	return fmt.Sprintf(`{"type":"usage","tenant":"acme","session_id":%q,"key_id":%q,"step":%d,"model":"m","cost_usd":%s}`, session, key, step, usd)
}

// loop repeats a failing call until it is stopped, at a cent a step.
func loop(session string) (lines []string) {
	for step := 1; step <= 6; step++ {
		head := fmt.Sprintf(`{"tenant":"acme","session_id":%q,"step":%d,"call_id":"c%[2]d","type":`, session, step)
		lines = append(lines, usage(session, "loops", step, "0.01"),
			head+`"tool_call","tool":"fetch","arguments":{"id":1}}`, head+`"tool_result","status":"error","output":"no"}`)
	}
	return lines
}

func (w *world) awaitStop(session string) {
	w.t.Helper()
	w.AwaitCommand("the stop of "+session, func(c *events.Command) bool { return c.SessionID == session && c.Action == events.Stop })
}
