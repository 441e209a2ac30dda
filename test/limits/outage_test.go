package limits_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/embedded"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/rig"
)

func TestSpendOutlastsAnOutageAndACrashDuringIt(t *testing.T) {
	t.Parallel()
	config := embedded.Config{Dir: t.TempDir()}
	w := bareWorld(t, config)
	config.Listen = w.kafka.Addr()
	w.startProcessor(eachKeyOf("acme", 50))
	g := w.gateways(1, "max_buffered_requests: 5\nawait_timeout: 1ms\n")[0]
	g.expect("a", capped, http.StatusOK)

	w.kafka.Close()
	for i := range 60 {
		g.expect("z", fmt.Sprintf(`%s"session_id":"s%d",`, capped, i%20), http.StatusOK)
	}
	// The other tenant's backlog takes nothing from this one's allowance.
	if status, body := g.ask("a", capped); status != http.StatusOK {
		t.Errorf("status %d: %s", status, body)
	}
	// A key with no allowance cannot be judged.
	if status, body := g.ask("b", capped); status != http.StatusServiceUnavailable {
		t.Errorf("status %d: %s", status, body)
	}
	g.Kill()

	g.start()
	w.startBroker(config)
	g.awaitReady()
	rig.Equal(t, w.spent(), w.model.Bill())
	rig.Equal(t, w.sum("estimated_usd", "spend"), 0)
}

func TestAnOverdraftServesAnOutageAndIsCountedAfterACrash(t *testing.T) {
	t.Parallel()
	const overdraft = events.Dollar / 10
	config := embedded.Config{Dir: t.TempDir()}
	w := bareWorld(t, config)
	config.Listen = w.kafka.Addr()
	w.startProcessor("outage_overdraft_usd: 0.1\nbudgets: [{key_id: '*', limit_usd: 0.3}]")
	g := w.gateways(1, "await_timeout: 1ms\n")[0]
	g.expect("b", capped, http.StatusOK) // so the gateway has caught up with the processors
	before := w.model.Bill()

	w.kafka.Close()
	g.expect("a", capped, http.StatusOK)
	status := http.StatusOK
	for status == http.StatusOK {
		status, _ = g.ask("a", capped)
	}
	rig.Equal(t, status, http.StatusServiceUnavailable)
	w.expectUsed(w.model.Bill()-before, overdraft)
	g.Kill()

	g.start()
	w.startBroker(config)
	g.drain("a", capped)
	w.expectUsed(w.model.Bill()-before, 3*overdraft)
	g.Stop()
	rig.Equal(t, w.spent(), w.model.Bill())
}

func eachKeyOf(tenant string, dollars int) string {
	return fmt.Sprintf("tenants: {%s: {budgets: [{key_id: '*', limit_usd: %d}]}}", tenant, dollars)
}

func TestARequestLostInACrashIsChargedOneMarkedEstimate(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eachKey)
	g := w.gateways(1, "")[0]
	w.closeGateAfter(0)
	lost := make(chan struct{})
	go func() {
		defer close(lost)
		for status := http.StatusServiceUnavailable; status == http.StatusServiceUnavailable; {
			status, _ = g.ask("a", `"max_tokens":30000,`)
		}
	}()
	w.awaitInFlight(1)
	for range 2 {
		g.Kill()
		<-lost
		g.start()
		g.awaitReady()
	}
	const worst = 30_000 * 8000
	estimate := w.spent()
	if estimate == 0 || estimate >= worst || w.sum("estimated_usd", "spend") != estimate {
		t.Errorf("the estimate is $%s:\n%s", estimate, w.Run("spend"))
	}
	rig.Eventually(t, "only the rest of the worst case to be held", func() bool {
		over := estimate + w.heldByGateways() - worst
		return over >= 0 && over < events.Dollar/100
	})
}

func TestTheLimitHoldsWhateverHappensToTheBalances(t *testing.T) {
	t.Parallel()
	const policy = "budgets: [{key_id: a, limit_usd: 1}]"
	w := newWorld(t, policy)
	g := w.gateways(1, "")[0]
	for range 40 {
		g.expect("a", capped, http.StatusOK)
	}
	key := events.Account{Tenant: "acme", KeyID: "a"}.RecordKey()
	rig.Must(t, w.Cluster.Publish(rig.Context(t), w.Topics.Balances, 0, []stream.Record{
		{Key: key},
		{Key: key, Value: []byte("not a balance")},
		{Key: key, Value: []byte(`{"version":1,"tenant":"acme","key_id":"a","seq":9000000000000000000}`)},
	}))
	g.drain("a", capped)
	first := w.model.Bill()
	w.expectUsed(first, events.Dollar)

	// Everything begins again, with another limit, under the running gateway.
	w.processor.Stop()
	w.kafka.Close()
	w.startBroker(embedded.Config{Listen: w.kafka.Addr()})
	rig.Must(t, topics.Ensure(rig.Context(t), w.Cluster, topics.Layout{Partitions: 3}))
	w.startProcessor("budgets: [{key_id: a, limit_usd: 0.5}]")
	g.AwaitLog("made anew")
	rig.Eventually(t, "the new limit", func() bool { status, _ := g.ask("a", capped); return status == http.StatusOK })
	g.drain("a", capped)
	w.expectUsed(w.model.Bill()-first, events.Dollar/2)
}

func TestABudgetThatIsMadeLaterCountsWhatWasSpent(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "enforce: false\nbudgets: [{key_id: a, limit_usd: 0.001}]")
	g := w.gateways(1, "")[0]
	for range 10 {
		g.expect("a", capped, http.StatusOK) // shadow mode refuses nothing
	}
	w.Run("policy", "apply", rig.File(t, "policy.yaml", "budgets: [{limit_usd: 0.2}]"))
	g.AwaitLog("policy changed")
	g.drain("b", capped)
	w.expectUsed(w.model.Bill(), events.Dollar/5)
}
