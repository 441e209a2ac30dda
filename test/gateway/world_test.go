// Package gateway_test runs the gateway as a process, with a processor and a scripted upstream.
package gateway_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/rig"
)

var broker *rig.Broker

func TestMain(m *testing.M) {
	if upstream := os.Getenv("PLAIN_PROXY_TO"); upstream != "" {
		servePlainProxy(upstream, os.Getenv("PLAIN_PROXY_CHECKS") == "true")
		return
	}
	rig.Main(m, &broker)
}

// A world has the keys a, b and c of the tenant acme, and z of the tenant zeta. The secret of a is "secret-a".
type world struct {
	*rig.Rig
	t         testing.TB
	upstream  *upstream
	processor *rig.Process
	client    *http.Client
}

func newWorld(t testing.TB, policy string) *world {
	w := bareWorld(t, broker)
	w.startProcessor(policy)
	return w
}

func bareWorld(t testing.TB, on *rig.Broker) *world {
	transport := &http.Transport{MaxIdleConnsPerHost: 200, ExpectContinueTimeout: rig.Patience}
	t.Cleanup(transport.CloseIdleConnections)
	return &world{Rig: on.Rig(t, topics.Layout{Partitions: 3}), t: t, upstream: newUpstream(t), client: &http.Client{Transport: transport}}
}

func (w *world) startProcessor(policy string) {
	w.processor = w.Processor(w.t.TempDir(), "--policy", rig.File(w.t, "policy.yaml", prices+policy))
}

// perKey is a policy that gives each key a budget.
func perKey(dollars float64) string {
	return fmt.Sprintf("budgets: [{key_id: \"*\", limit_usd: %f, limit_reset: never}]\n", dollars)
}

type gateway struct {
	*rig.Process
	w   *world
	url string
}

// launch starts a gateway. Settings continue the config file from inside upstream.
func (w *world) launch(dataDir, settings string) *gateway {
	return w.launchBefore(w.upstream.URL+"/base", dataDir, settings)
}

func (w *world) launchBefore(upstreamURL, dataDir, settings string) *gateway {
	return w.launchWith(w.configFile(upstreamURL, settings), "--data-dir", dataDir)
}

func (w *world) configFile(upstreamURL, settings string) string {
	config := "keys:\n"
	for key, tenant := range map[string]string{"a": "acme", "b": "acme", "c": "acme", "z": "zeta"} {
		config += fmt.Sprintf("  - {key_id: %s, tenant: %s, sha256: \"%x\"}\n", key, tenant, sha256.Sum256([]byte("secret-"+key)))
	}
	config += "upstream:\n  url: " + upstreamURL + "\n  api_key_env: UPSTREAM_KEY\n" + settings
	return rig.File(w.t, "gateway.yaml", config)
}

func (w *world) launchWith(config string, args ...string) *gateway {
	p := rig.Start(w.t, append(w.Env("gateway"), "UPSTREAM_KEY="+upstreamKey, "XDG_STATE_HOME="+w.t.TempDir()),
		append([]string{"gateway", "--listen", "127.0.0.1:0", "--config", config}, args...)...)
	p.AwaitLog("/v1")
	return &gateway{p, w, regexp.MustCompile(`(https?://127\.0\.0\.1:\d+)/v1`).FindStringSubmatch(p.Stderr())[1]}
}

// gateway starts a gateway and waits until it is ready.
func (w *world) gateway(dataDir, settings string) *gateway {
	return w.launch(dataDir, settings).ready()
}

func (g *gateway) ready() *gateway {
	rig.Eventually(g.w.t, "the gateway to be ready", func() bool { return g.call("GET /readyz", "", "").status == 200 })
	return g
}

type reply struct {
	status int // 0 if the connection failed
	header http.Header
	body   string
}

// open sends a request. Headers alternate names and values.
func (g *gateway) open(ctx context.Context, route, key, body string, headers ...string) (*http.Response, error) {
	method, path, _ := strings.Cut(route, " ")
	r, err := http.NewRequestWithContext(ctx, method, g.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	r.Header.Set("Authorization", "Bearer secret-"+key)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	return g.w.client.Do(r)
}

func (g *gateway) call(route, key, body string, headers ...string) reply {
	res, err := g.open(g.w.t.Context(), route, key, body, headers...)
	if err != nil {
		return reply{body: err.Error()}
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	if err != nil {
		return reply{body: err.Error()}
	}
	return reply{res.StatusCode, res.Header, string(text)}
}

const completions = "POST /v1/chat/completions"

// ask is a request that costs a little over a cent, and whose worst case is a little more.
func ask(fields string) string {
	return `{"model":"m","max_tokens":1000,` + fields + `"messages":[{"role":"user","content":"Hi"}]}`
}

func (g *gateway) chat(key, fields string) reply { return g.call(completions, key, ask(fields)) }

func (r reply) expect(t testing.TB, status int, phrases ...string) reply {
	t.Helper()
	if r.status != status {
		t.Fatalf("status %d, want %d: %s", r.status, status, r.body)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.body, phrase) {
			t.Fatalf("%s lacks %s", r.body, phrase)
		}
	}
	return r
}

// remaining reads a key's credit from the refusal of a request that is too dear for any budget here.
func (g *gateway) remaining(key string) events.Money {
	var refusal struct {
		Error struct {
			Metadata struct {
				Remaining events.Money `json:"remaining_usd"`
			} `json:"metadata"`
		} `json:"error"`
	}
	r := g.call(completions, key, strings.Replace(ask(""), "1000", "1000000", 1)).expect(g.w.t, 402)
	rig.Must(g.w.t, json.Unmarshal([]byte(r.body), &refusal))
	return refusal.Error.Metadata.Remaining
}

func (g *gateway) metric(name string) float64 {
	match := regexp.MustCompile(`(?m)^doomstop_gateway_` + name + ` (.*)$`).FindStringSubmatch(g.call("GET /metrics", "", "").body)
	value, err := strconv.ParseFloat(match[1], 64)
	rig.Must(g.w.t, err)
	return value
}

// quiet waits until the gateway holds no reservation, and the balances hold all its spend.
func (g *gateway) quiet() {
	rig.Eventually(g.w.t, "the gateway to hold nothing", func() bool { return g.metric("buffered_requests") == 0 })
	if reserved, unconfirmed := g.metric("reserved_usd"), g.metric("unconfirmed_usd"); reserved != 0 || unconfirmed != 0 {
		g.w.t.Fatalf("$%v is still reserved and $%v unconfirmed", reserved, unconfirmed)
	}
}

// events returns a key's events of one type, repeats included, each session's in order.
func (w *world) events(key string, kind events.Type) (found []*events.Event) {
	for partition := range 3 {
		w.Each(w.Topics.Events, partition, func(record *stream.Record) {
			if e, err := events.Decode([]byte(string(record.Value))); err == nil && e.KeyID == key && e.Type == kind {
				found = append(found, e)
			}
		})
	}
	return found
}

func (w *world) awaitAlert(name, limitSource string) {
	rig.Eventually(w.t, "the alert "+name+" for "+limitSource, func() bool {
		_, alerts := w.Control()
		for _, alert := range alerts {
			if alert.Name == name && alert.LimitSource == limitSource {
				return true
			}
		}
		return false
	})
}
