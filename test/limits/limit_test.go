package limits_test

import (
	"fmt"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/embedded"
	"github.com/doomstop/doomstop/test/rig"
)

const (
	limit   = 6 * events.Dollar
	eachKey = "budgets: [{key_id: '*', limit_usd: 6}]\n"
)

func TestAnyNumberOfGatewaysKeepToOneLimit(t *testing.T) {
	for _, c := range []struct {
		gateways int
		policy   string
		keys     []string
		source   string
	}{
		{1, eachKey, []string{"a"}, "doomstop_key_limit"},
		{3, "budgets: [{limit_usd: 6}]", []string{"a", "b"}, "doomstop_tenant_limit"},
		{4, eachKey, []string{"a"}, "doomstop_key_limit"},
	} {
		t.Run(fmt.Sprint(c.gateways), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, c.policy)
			gateways := w.gateways(c.gateways, "")
			crowd(gateways, c.keys...)()
			w.expectUsed(w.model.Bill(), limit)
			gateways[0].drain("a", capped)
			gateways[0].expect("a", capped, http.StatusPaymentRequired, c.source)
			gateways[0].expect("z", capped, http.StatusOK)
			for _, g := range gateways {
				g.Stop()
			}
			rig.Equal(t, w.spent(), w.model.Bill())
			rig.Equal(t, w.heldByGateways(), 0)
			w.Run("replay", "--verify")
		})
	}
}

func TestTheLimitHoldsThroughFaults(t *testing.T) {
	// Each fault comes while all 200 callers have a request in flight, and opens the gate.
	for name, fault := range map[string]func(w *world, gateways []*gateway){
		"a gateway is killed": func(w *world, gateways []*gateway) {
			gateways[0].Kill()
			w.openGate()
			gateways[0].start()
		},
		"a gateway is paused until the others have spent all they can": func(w *world, gateways []*gateway) {
			gateways[0].Signal(syscall.SIGSTOP)
			w.openGate()
			gateways[1].drain("a", capped)
			gateways[0].Signal(syscall.SIGCONT)
		},
		"a processor is killed": func(w *world, _ []*gateway) {
			w.processor.Kill()
			w.openGate()
			w.startProcessor(eachKey)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, eachKey)
			gateways := w.gateways(4, "")
			w.closeGateAfter(150)
			wait := crowd(gateways, "a")
			w.awaitInFlight(200)
			fault(w, gateways)
			wait()
			w.expectUsed(w.model.Bill(), limit)
			if accounted := w.spent() + w.heldByGateways(); accounted < w.model.Bill() {
				t.Errorf("only $%s is spent or held", accounted)
			}
		})
	}
}

func TestANewWindowFreesWhatAVanishedGatewayHeld(t *testing.T) {
	rig.Slow(t, "waits 30 s for a gateway to count as silent")
	t.Parallel()
	const daily = 3 * events.Dollar
	w := bareWorld(t, embedded.Config{})
	noon := time.Now().UTC().Truncate(24 * time.Hour).Add(36 * time.Hour)
	setClock := func(to time.Time) { w.skewNano.Store(int64(time.Until(to))) }
	setClock(noon)
	w.startProcessor("budgets: [{key_id: a, limit_usd: 3, limit_reset: daily}]")
	gateways := w.gateways(3, "")
	vanishWithRequestsInFlight(w, gateways[0], 100)
	crowd(gateways[1:], "a")()
	firstDay := w.model.Bill()
	w.expectUsed(firstDay, daily)
	w.Settle()

	setClock(noon.Add(12*time.Hour + time.Minute))
	for _, g := range gateways[1:] {
		rig.Eventually(t, "the new window", func() bool { status, _ := g.ask("a", capped); return status == http.StatusOK })
	}
	crowd(gateways[1:], "a")()
	w.expectUsed(w.model.Bill()-firstDay, daily)
}

// vanishWithRequestsInFlight kills a gateway whose requests the provider goes on to bill.
func vanishWithRequestsInFlight(w *world, g *gateway, requests int) {
	w.closeGateAfter(0)
	var callers sync.WaitGroup
	for range requests {
		callers.Go(func() {
			for status := http.StatusServiceUnavailable; status == http.StatusServiceUnavailable; {
				status, _ = g.ask("a", capped)
			}
		})
	}
	w.awaitInFlight(int64(requests))
	g.Kill()
	w.openGate()
	callers.Wait()
}

func TestAnOperatorReleasesWhatAVanishedGatewayHolds(t *testing.T) {
	rig.Slow(t, "waits 30 s for a gateway to count as silent")
	t.Parallel()
	w := newWorld(t, "budgets: [{key_id: a, limit_usd: 1}]")
	gateways := w.gateways(2, "")
	vanishWithRequestsInFlight(w, gateways[0], 50)
	const dear = `"max_tokens":25000,"n":4,` // 80 cents at worst
	gateways[1].expect("a", dear, http.StatusPaymentRequired)

	listed := w.Run("budget", "allowances", "--format", "json")
	if held := gjson.Get(listed, "held_usd").Float(); held < 0.4 || held > 0.5 {
		t.Errorf("50 requests of 0.8 cents hold %s", listed)
	}
	w.Start("budget", "release", "nobody", "--why", "a typo").Fails("budget allowances")
	w.Run("budget", "release", gjson.Get(listed, "gateway").Str, "--why", "its machine is gone")
	gateways[1].expect("a", dear, http.StatusOK)
}

func TestRequestsWithNoCapDoNotStarveOneAnother(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "budgets: [{key_id: a, limit_usd: 5}]")
	gateways := w.gateways(2, "")
	w.closeGateAfter(0)
	var callers sync.WaitGroup
	for i := range 30 {
		callers.Go(func() {
			if status, body := gateways[i%2].judged("a", ""); status != http.StatusOK {
				t.Errorf("status %d: %s", status, body)
			}
		})
	}
	rig.Eventually(t, "all to be in flight at once", func() bool { return w.held.Load() == 30 || t.Failed() })
	w.openGate()
	callers.Wait()
	var allowed int64
	for _, r := range w.model.Requests() {
		allowed += r.MaxOutput
	}
	if worst := events.Money(allowed) * 8000; worst > 5*events.Dollar {
		t.Errorf("the provider was allowed $%s of output", worst)
	}
}
