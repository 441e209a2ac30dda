package outage_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/events/kafka/view"
	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/rig"
)

const policy = `
max_steps: off
max_cost_usd: off
budgets:
  - {key_id: "spent-*", limit_usd: 1}
  - {key_id: "team-*", shared: true, limit_usd: 5}
  - {key_id: "team-*", model: "m", limit_usd: 4}
tenants:
  zeta: {budgets: [{key_id: "*", limit_usd: 1000}]}
`

// A fleet is an installation under load, with a reader of every kind. It remembers its events, so that
// a twin which loses nothing can be given the same.
type fleet struct {
	*world
	provider        string
	processors      []*rig.Process
	api, gatewayURL string

	mu       sync.Mutex
	lines    []string
	received []string // by the webhook
}

// quietly leaves state that nothing touches again, so only a rebuild can bring it back.
func (w *world) quietly() {
	w.Publish(usage("early", "spent-early", 1, "2"), usage("early", "idle", 2, "0.25"), usage("early", "team-a", 3, "3"), usage("early", "team-b", 4, "2.5"))
	w.Publish(loop("stopped-early")...)
	w.Run("tool", "pause", "send_email", "--tenant", "acme", "--why", "testing")
	w.Settle()
}

func newFleet(t *testing.T, processors, rounds int) *fleet {
	f := &fleet{world: newWorld(t, broker)}
	f.provider = model.Start(t, model.Options{Script: func(*model.Request) model.Reply { return model.Reply{Text: "Done."} }}).URL
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		f.mu.Lock()
		defer f.mu.Unlock()
		f.received = append(f.received, string(body))
	}))
	t.Cleanup(webhook.Close)
	secret := []string{"DOOMSTOP_WEBHOOK_SECRET=whsec_" + strings.Repeat("abcd", 10)}
	for range processors {
		f.processors = append(f.processors, f.processor(secret, "--policy", rig.File(t, "policy.yaml", policy), "--webhook-url", webhook.URL))
	}
	for _, p := range f.processors {
		f.api = p.URL()
	}
	keys := []string{"zeta/payer", "acme/spent-early"}
	for round := range rounds {
		keys = append(keys, fmt.Sprintf("round-%d/spent-%[1]d", round))
	}
	f.gatewayURL = f.gateway(nil, f.provider, keys...).URL()
	f.quietly()
	return f
}

func (f *fleet) publish(lines ...string) {
	f.remember(lines...)
	f.Publish(lines...)
}

func (f *fleet) remember(lines ...string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lines = append(f.lines, lines...)
}

// load spends on some keys, and sends records that cannot be read, until ctx ends.
func (f *fleet) load(ctx context.Context) error {
	pace := rate.NewLimiter(rate.Every(10*time.Millisecond), 1)
	for step := 1; pace.Wait(ctx) == nil; step++ {
		session := fmt.Sprint("busy-", step%7)
		line := usage(session, fmt.Sprint("busy-", step%5), step, "0.001")
		f.remember(line)
		records := []stream.Record{{Value: []byte(line)}}
		if step%50 == 0 {
			records = append(records, stream.Record{Value: []byte("{")})
		}
		if err := f.Cluster.Publish(f.t.Context(), f.Topics.Events, stream.Home(session, 2), records); err != nil {
			return err
		}
	}
	return nil
}

// told returns what the API answers to an awaited event.
func (f *fleet) told(tenant, session, key string) string {
	event := fmt.Sprintf(`{"type":"ping","tenant":%q,"session_id":%q,"key_id":%q,"await":true,"id":"p%d"}`, tenant, session, key, time.Now().UnixNano())
	_, reply := rig.Post(f.t.Context(), http.DefaultClient, f.api+"/v1/events", "", event)
	return reply
}

// expectGuarded checks that a new loop is stopped, and that a new budget stop reaches every reader.
func (f *fleet) expectGuarded(round int) {
	t := f.t
	session, key := fmt.Sprint("loop-", round), fmt.Sprint("spent-", round)
	tenant := fmt.Sprint("round-", round) // one tenant's alerts are grouped after the tenth
	f.publish(append(loop(session), strings.Replace(usage("spender", key, 1, "2"), "acme", tenant, 1))...)
	f.awaitStop(session)
	rig.Eventually(t, "the API to know the stop of "+key, func() bool { return strings.Contains(f.told(tenant, "other", key), "budget_exhausted") })
	rig.Eventually(t, "the gateway to refuse "+key, func() bool { return f.ask(f.gatewayURL, tenant+"/"+key) == http.StatusPaymentRequired })
	rig.Eventually(t, "the gateway to get credit", func() bool { return f.ask(f.gatewayURL, "zeta/payer") == http.StatusOK })
	rig.Eventually(t, "the alert about "+key, func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return slices.ContainsFunc(f.received, func(body string) bool {
			return strings.Contains(body, `"budget_exhausted"`) && strings.Contains(body, `"`+key+`"`)
		})
	})
	rig.Equal(t, f.ask(f.gatewayURL, "acme/spent-early"), http.StatusPaymentRequired)
	f.Settle()
	f.views(f.api) // so that the server has a copy of each topic to go stale
}

// views returns all that the derived topics say, as a running server has it. It leaves out the
// tenant zeta, whose requests the twin is not sent.
func (w *world) views(api string) map[string]string {
	get := func(path, query string) string {
		status, body := rig.Get(api+path, "")
		rig.Equal(w.t, status, http.StatusOK)
		var items []string
		for _, item := range gjson.Get(body, query).Array() {
			if item.Get("0").Str != "zeta" {
				items = append(items, item.Raw)
			}
		}
		slices.Sort(items)
		return strings.Join(items, "\n")
	}
	stops := map[string]string{}
	w.Each(w.Topics.Stops, 0, func(record *stream.Record) {
		c := view.Decode(record)
		stops[string(record.Key)] = fmt.Sprint(c.Action, " ", c.KeyID, c.Tool, " ", c.Total)
	})
	figures := map[string]string{}
	w.Each(w.Topics.Alerts, 0, func(record *stream.Record) {
		if alert := gjson.ParseBytes(record.Value); strings.HasPrefix(alert.Get("name").Str, "budget_") {
			figures[string(record.Key)] = alert.Get("[name,key_id,model,figures]").Raw
		}
	})
	return map[string]string{
		"stops":    strings.Join(slices.Sorted(maps.Values(stops)), "\n"),
		"figures":  strings.Join(slices.Sorted(maps.Values(figures)), "\n"),
		"balances": get("/v1/budgets?limit=100", "budgets.#.[tenant,key_id,model,spent_usd,limit_usd,state]"),
		"spend":    get("/v1/spend", "spend.#.[tenant,key_id,model,spent_usd,stops]"),
		"alerts":   get("/v1/alerts", `alerts.#(name%"budget_*")#.[tenant,name,key_id,model,figures]`),
		"pauses":   get("/v1/pauses?tenant=acme", "pauses.#.tool"),
	}
}

func derivedTopics(t stream.Topics) (names []string) {
	for _, loss := range topics.Losses(t) {
		if loss.Remade {
			names = append(names, loss.Topic)
		}
	}
	return names
}

// deleteUnderLoad takes the topics to delete in each round.
func (f *fleet) deleteUnderLoad(rounds [][]string) {
	t := f.t
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var loading errgroup.Group
	loading.Go(func() error { return f.load(ctx) })
	f.expectGuarded(0)
	for i, names := range rounds {
		t.Log("deleting", names)
		for _, name := range names {
			f.DeleteTopic(name)
		}
		if broker.Secure() { // where processors may not create topics
			rig.Must(t, topics.Ensure(rig.Context(t), f.Cluster, topics.Layout{}))
		}
		f.expectGuarded(i + 1)
	}
	stop()
	rig.Must(t, loading.Wait())
	f.Settle()

	twin := newWorld(t, broker)
	twinAPI := twin.processor(nil, "--policy", rig.File(t, "policy.yaml", policy)).URL()
	twin.quietly()
	twin.Publish(f.lines...)
	twin.Settle()
	got := f.views(f.api)
	for name, want := range twin.views(twinAPI) {
		if got[name] != want || want == "" {
			t.Errorf("%s after the deletions:\n%s\nand without them:\n%s", name, got[name], want)
		}
	}
	for _, p := range f.processors {
		rig.Equal(t, p.Running(), true)
	}
}

// expectNewcomersKnow starts readers that never saw the old topics.
func (f *fleet) expectNewcomersKnow() {
	t := f.t
	gateway := f.gateway(nil, f.provider, "acme/spent-early").URL()
	rig.Equal(t, f.ask(gateway, "acme/spent-early"), http.StatusPaymentRequired)

	commands := view.New(0)
	ctx, stop := context.WithCancel(t.Context())
	var following sync.WaitGroup
	defer following.Wait()
	defer stop()
	following.Go(func() { _ = commands.Follow(ctx, f.Cluster, nil) })
	rig.Must(t, commands.Ready(rig.Context(t)))
	inForce := commands.InForce(view.Subject{Tenant: "acme", KeyID: "spent-early", SessionID: "stopped-early"}, time.Now())
	rig.Equal(t, inForce.Stop().Reason, events.BudgetExhausted)
	rig.Equal(t, inForce.Paused("send_email"), true)
	rig.Equal(t, inForce.Unknown, true) // the session's stop went with the control topic, so it has to ask
	rig.Contains(t, f.told("acme", "stopped-early", "loops"), `"doom_loop"`)
}

func TestEachDerivedTopicIsRebuiltInTurn(t *testing.T) {
	rig.Slow(t, "takes some seconds for each topic")
	t.Parallel()
	f := newFleet(t, 2, len(derivedTopics(stream.Names("")))+1)
	f.deleteUnderLoad(slices.Collect(slices.Chunk(derivedTopics(f.Topics), 1)))
	f.expectNewcomersKnow()
	rig.Contains(t, f.Run("replay", "--verify"), "0 differences", "cannot be checked")
}

func TestAllDerivedTopicsAreRebuiltAtOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1, 2)
	f.deleteUnderLoad([][]string{derivedTopics(f.Topics)})
	f.expectNewcomersKnow()

	f.DeleteTopic(f.Topics.Keys)
	rig.Eventually(t, "the keys to be missed", func() bool {
		_, metrics := rig.Get(f.api+"/metrics", "")
		return strings.Contains(metrics, `doomstop_topic_missing{topic="keys"} 1`)
	})
	rig.Must(t, topics.Ensure(rig.Context(t), f.Cluster, topics.Layout{}))
	f.SetTopic(f.Topics.Events, "retention.ms", "3600000")
	rig.Eventually(t, "the loss of the keys to be noted", func() bool {
		_, metrics := rig.Get(f.api+"/metrics", "")
		return !strings.Contains(metrics, `doomstop_topic_lost_timestamp_seconds{topic="keys"} 0`)
	})
	rig.Contains(t, f.Run("doctor", "--timeout", rig.Patience.String()),
		f.Topics.Stops+" was deleted", "Nothing is lost", "Lost with it: the dead letters", "every key that was made at run time",
		f.Topics.Events+" keeps records for only 1h")
}

func TestTopicsThatTakeNoWritesHoldUpNoCommand(t *testing.T) {
	t.Parallel()
	w := newWorld(t, broker)
	flags := []string{"--policy", rig.File(t, "policy.yaml", policy)}
	first := w.processor(nil, flags...)
	first.URL()
	limit := func(bytes int, names ...string) {
		for _, name := range names {
			w.SetTopic(name, "max.message.bytes", fmt.Sprint(bytes))
		}
	}
	fleetOutputs := []string{w.Topics.Stops, w.Topics.Balances, w.Topics.Spend, w.Topics.Alerts}
	limit(1, append(fleetOutputs, w.Topics.Dead)...)
	rig.Must(t, w.Cluster.Publish(rig.Context(t), w.Topics.Events, stream.Home("a", 2), []stream.Record{{Value: []byte("{")}}))
	for _, name := range []string{"a", "b"} { // the second comes after the first one's reports have failed
		w.Publish(append(loop(name), usage("spender", "spent-"+name, 1, "2"))...)
		w.awaitStop(name)
		w.AwaitCommand("the stop of the key", func(c *events.Command) bool { return c.KeyID == "spent-"+name && c.Action == events.Stop })
	}
	limit(1, w.Topics.Totals)
	w.Publish(loop("a-again")...)
	first.AwaitLog("topic=" + w.Topics.Totals)
	w.Publish(append(loop("c"), loop("d")...)...)
	w.awaitStop("c")
	w.awaitStop("d")

	// What was held back is in the checkpoints, so a processor with another disk sends it.
	first.Stop()
	limit(stream.MaxBatchBytes, append(fleetOutputs, w.Topics.Dead, w.Topics.Totals)...)
	w.processor(nil, flags...)
	w.Settle()
	rig.Contains(t, w.Run("spend", "--by", "tenant", "--format", "json"), `"spent_usd":4.3,`)
	rig.Contains(t, rig.Start(t, w.Env("auditor"), "tail", "--dead", "--no-follow").Succeeds(), `"value":"{"`)
}

func TestSumsAreRefusedUntilAProcessorHasFilledTheirTopic(t *testing.T) {
	t.Parallel()
	w := newWorld(t, broker)
	first := w.processor(nil)
	w.Publish(usage("s", "k", 1, "0.25"))
	w.Settle()
	first.Stop()
	w.DeleteTopic(w.Topics.Spend)
	w.DeleteTopic(w.Topics.Balances)
	rig.Must(t, topics.Ensure(rig.Context(t), w.Cluster, topics.Layout{}))
	for _, refused := range []*rig.Process{w.Start("spend"), w.Start("budget", "show")} {
		refused.Fails("no processor has filled it again")
	}
	w.processor(nil)
	w.Settle()
	rig.Contains(t, w.Run("spend"), "$0.25")
	rig.Contains(t, w.Run("budget", "show"), "$0.25")
}
