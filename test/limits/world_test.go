// Package limits_test holds real gateway processes to one limit, and judges by the provider's own bill.
package limits_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/embedded"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/child"
	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/rig"
)

func TestMain(m *testing.M) { rig.RunWaiting(m) }

// A world has the keys a, b, eng-a and eng-b of the tenant acme, and z of the tenant zeta. The secret of a is "secret-a".
type world struct {
	*rig.Rig
	t         testing.TB
	kafka     *embedded.Broker
	processor *rig.Process
	model     *model.Model
	client    *http.Client

	// The provider keeps the answers past gate waiting, and counts them in held.
	mu       sync.Mutex
	gate     int
	opened   chan struct{}
	answers  int
	held     atomic.Int64
	skewNano atomic.Int64 // of the broker's clock
}

func newWorld(t testing.TB, policy string) *world {
	w := bareWorld(t, embedded.Config{})
	w.startProcessor(policy)
	return w
}

func bareWorld(t testing.TB, config embedded.Config) *world {
	transport := &http.Transport{MaxIdleConnsPerHost: 200}
	t.Cleanup(transport.CloseIdleConnections)
	w := &world{t: t, client: &http.Client{Transport: transport}}
	w.startBroker(config)
	w.Rig = (&rig.Broker{Addrs: []string{w.kafka.Addr()}}).Rig(t, topics.Layout{Partitions: 3})
	w.model = model.Start(t, model.Options{Script: w.answer})
	t.Cleanup(w.openGate)
	return w
}

func (w *world) startBroker(config embedded.Config) {
	config.Now = func() time.Time { return time.Now().Add(time.Duration(w.skewNano.Load())) }
	var err error
	w.kafka, err = embedded.Start(config)
	rig.Must(w.t, err)
	w.t.Cleanup(w.kafka.Close)
}

func (w *world) startProcessor(policy string) {
	w.processor = w.Processor(w.t.TempDir(), "--policy", rig.File(w.t, "policy.yaml", policy))
}

func (w *world) answer(*model.Request) model.Reply {
	w.mu.Lock()
	w.answers++
	opened := w.opened
	waits := opened != nil && w.answers > w.gate
	w.mu.Unlock()
	if waits {
		w.held.Add(1)
		<-opened
		w.held.Add(-1)
	}
	return model.Reply{Text: "Done.", OutputTokens: 1000}
}

// closeGateAfter has the provider give some more answers, and keep the rest in flight.
func (w *world) closeGateAfter(answers int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.gate = w.answers + answers
	w.opened = make(chan struct{})
}

func (w *world) awaitInFlight(requests int64) {
	rig.Eventually(w.t, fmt.Sprint(requests, " requests in flight"), func() bool { return w.held.Load() >= requests })
}

func (w *world) openGate() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.opened != nil {
		close(w.opened)
		w.opened = nil
	}
}

type gateway struct {
	*rig.Process
	w                     *world
	addr, config, dataDir string
}

// gateways starts some, and waits until they are ready. Settings are more lines of their file.
func (w *world) gateways(n int, settings string) (started []*gateway) {
	config := settings + "upstream: {url: " + w.model.URL + "/v1}\nkeys:\n"
	for key, tenant := range map[string]string{"a": "acme", "b": "acme", "eng-a": "acme", "eng-b": "acme", "z": "zeta"} {
		config += fmt.Sprintf("  - {key_id: %s, tenant: %s, sha256: \"%x\"}\n", key, tenant, sha256.Sum256([]byte("secret-"+key)))
	}
	for range n {
		addr, err := child.FreeAddr()
		rig.Must(w.t, err)
		g := &gateway{w: w, addr: addr, config: rig.File(w.t, "gateway.yaml", config), dataDir: w.t.TempDir()}
		g.start()
		started = append(started, g)
	}
	for _, g := range started {
		g.awaitReady()
	}
	return started
}

func (g *gateway) start() {
	g.Process = g.w.Start("gateway", "--listen", g.addr, "--config", g.config, "--data-dir", g.dataDir)
}

func (g *gateway) awaitReady() {
	rig.Eventually(g.w.t, "the gateway to be ready", func() bool {
		status, _ := rig.Get("http://"+g.addr+"/readyz", "")
		return status == http.StatusOK
	})
}

// capped are the fields of a request that costs about 0.8 cents, and whose worst case is a little more.
const capped = `"max_tokens":1000,`

// ask sends a request. The status is 0 if the connection failed.
func (g *gateway) ask(key, fields string) (status int, body string) {
	if !strings.Contains(fields, `"model"`) {
		fields = `"model":"gpt-4.1",` + fields
	}
	text := `{` + fields + `"messages":[{"role":"user","content":"Hi"}]}`
	return rig.Post(g.w.t.Context(), g.w.client, "http://"+g.addr+"/v1/chat/completions", "secret-"+key, text)
}

// judged repeats a request until the gateway has a verdict on it, as SDKs retry 503.
func (g *gateway) judged(key, fields string) (status int, body string) {
	for g.w.t.Context().Err() == nil {
		status, body = g.ask(key, fields)
		if status != 0 && status != http.StatusServiceUnavailable {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	return status, body
}

func (g *gateway) expect(key, fields string, want int, phrases ...string) {
	g.w.t.Helper()
	status, body := g.judged(key, fields)
	if status != want {
		g.w.t.Fatalf("status %d, want %d: %s", status, want, body)
	}
	rig.Contains(g.w.t, body, phrases...)
}

// drain repeats a request until it is refused.
func (g *gateway) drain(key, fields string) {
	for {
		status, body := g.judged(key, fields)
		if status == http.StatusOK {
			continue
		}
		if status != http.StatusPaymentRequired && g.w.t.Context().Err() == nil {
			g.w.t.Errorf("status %d: %s", status, body)
		}
		return
	}
}

// crowd has 200 callers, dealt over the gateways and the keys, go on until each is refused. Half of
// them stream. It returns a function that waits for them.
func crowd(gateways []*gateway, keys ...string) (wait func()) {
	var callers sync.WaitGroup
	for i := range 200 {
		g := gateways[i%len(gateways)]
		key := keys[i/len(gateways)%len(keys)]
		callers.Go(func() { g.drain(key, fmt.Sprintf(`%s"stream":%t,`, capped, i >= 100)) })
	}
	gateways[0].w.t.Cleanup(callers.Wait)
	return callers.Wait
}

// expectUsed wants a bill of between 90% and all of a limit.
func (w *world) expectUsed(bill, limit events.Money) {
	w.t.Helper()
	w.t.Logf("the provider billed $%s of $%s", bill, limit)
	if bill > limit || bill < limit/10*9 {
		w.t.Errorf("the provider billed $%s of a limit of $%s", bill, limit)
	}
}

// sum adds up a field over the lines of JSON that a command prints.
func (w *world) sum(field string, args ...string) (total events.Money) {
	for line := range strings.Lines(w.Run(append(args, "--format", "json")...)) {
		amount, err := events.ParseMoney(gjson.Get(line, field).Raw)
		rig.Must(w.t, err)
		total += amount
	}
	return total
}

func (w *world) spent() events.Money { return w.sum("spent_usd", "spend") }
func (w *world) heldByGateways() events.Money {
	return w.sum("held_usd", "budget", "allowances")
}
