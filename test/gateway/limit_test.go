package gateway_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/rig"
)

const cent = events.Dollar / 100

func eachKey(dollars int) string {
	return fmt.Sprintf("budgets: [{key_id: \"*\", limit_usd: %d, limit_reset: never}]\n", dollars)
}

// crowd has 100 callers, dealt over the gateways, repeat a request until it is refused or
// the gateway is gone. Half of them stream. It returns a function that waits for them.
func crowd(t *testing.T, key, fields string, gateways ...*gateway) (wait func()) {
	var callers sync.WaitGroup
	for i := range 100 {
		callers.Go(func() {
			for {
				switch r := gateways[i/2%len(gateways)].chat(key, fmt.Sprintf(`%s"stream":%t,`, fields, i%2 == 0)); r.status {
				case 200, 503:
				case 0, 402:
					return
				default:
					t.Errorf("status %d: %s", r.status, r.body)
					return
				}
			}
		})
	}
	return callers.Wait
}

// useUp spends what the crowd's reservations were holding when its last caller was refused.
func (g *gateway) useUp(key string) {
	for last := events.Money(-1); last != g.w.upstream.spent(); {
		g.quiet()
		for last = g.w.upstream.spent(); g.chat(key, "").status == 200; {
		}
	}
}

func TestOneGatewayNeverPassesALimit(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eachKey(5))
	g := w.gateway(t.TempDir(), "")
	crowd(t, "a", "", g)()
	g.useUp("a")
	spent := w.upstream.spent()
	t.Logf("100 callers spent $%s of $5", spent)
	if spent > 500*cent || spent < 490*cent || g.remaining("a") != 500*cent-spent {
		t.Errorf("the upstream billed $%s of $5, and the gateway has $%s left", spent, g.remaining("a"))
	}
	g.chat("b", "").expect(t, 200)
	w.awaitAlert(events.AlertProviderLimit, "doomstop_key_limit")
	if reports := len(w.events("a", events.ProviderError)); reports >= 50 {
		t.Errorf("100 refusals were reported %d times", reports)
	}
	if commands, _ := w.Control(); len(commands) > 0 {
		t.Errorf("requests without a session led to %+v", commands[0])
	}

	g.Kill()
	if left := w.gateway(t.TempDir(), "").remaining("a"); left != 500*cent-spent {
		t.Errorf("on an empty disk $%s is left, after $%s of $5", left, spent)
	}
}

func TestKilledInFlightAndInFullFlow(t *testing.T) {
	t.Parallel()
	w, dir := newWorld(t, "max_steps: 100000\n"+eachKey(8)), t.TempDir()
	g := w.gateway(dir, "")
	held := crowd(t, "a", `"script":"hold",`, g)
	rig.Eventually(t, "100 requests in flight", func() bool { return w.upstream.holding.Load() == 100 })
	before := g.remaining("a")
	g.Kill()
	held()
	for range 2 {
		g = w.gateway(dir, "")
		if after := g.remaining("a"); after != before || after > 800*cent-w.upstream.spent() {
			t.Fatalf("$%s was left before the kill and $%s after it", before, after)
		}
		g.Kill()
	}

	// One session, so that the processor's memory of 64 ids cannot hide a repeat.
	for _, kill := range []events.Money{250 * cent, 450 * cent} {
		g = w.gateway(dir, "")
		flowing := crowd(t, "a", `"session_id":"shared",`, g)
		rig.Eventually(t, "spend", func() bool { return w.upstream.spent() >= kill || g.remaining("a") < 2*cent })
		g.Kill()
		flowing()
	}
	g = w.gateway(dir, "")
	crowd(t, "a", "", g)()
	g.quiet()
	charged := map[string]events.Money{}
	for _, e := range w.events("a", events.Usage) {
		if charged[e.ID] = events.Money(e.InputTokens)*inputPrice + events.Money(e.OutputTokens)*outputPrice; e.Cost != nil && *e.Cost != charged[e.ID] {
			t.Errorf("the cost of %+v is not that of its tokens", e)
		}
	}
	var total events.Money
	for _, cost := range charged {
		total += cost
	}
	t.Logf("across 5 kills the upstream billed $%s of $8, and the gateway charged $%s", w.upstream.spent(), total)
	if w.upstream.spent() > total || total > 800*cent || g.remaining("a") != 800*cent-total {
		t.Errorf("billed $%s, charged $%s, left $%s of $8", w.upstream.spent(), total, g.remaining("a"))
	}
}

func TestNoReservationLeaks(t *testing.T) {
	t.Parallel()
	w := newWorld(t, eachKey(5))
	g := w.gateway(t.TempDir(), "")
	g.chat("a", `"script":"fail",`).expect(t, 500)
	g.chat("a", `"script":"broke",`).expect(t, 402, "openrouter_credits")
	g.chat("a", `"script":"revoked",`).expect(t, 502, "gateway's own key")
	if left := g.remaining("a"); left != 500*cent {
		t.Errorf("errors cost $%s", 500*cent-left)
	}
	w.awaitAlert(events.AlertProviderLimit, "openrouter_credits")

	g.chat("a", `"script":"reset",`).expect(t, 502)
	g.chat("a", `"script":"break","stream":true,`).expect(t, 0)
	res, err := g.open(t.Context(), completions, "a", ask(`"script":"hold","stream":true,`))
	rig.Must(t, err)
	res.Body.Close()
	g.quiet()
	rig.Eventually(t, "the hang-up to reach the upstream", func() bool { return w.upstream.holding.Load() == 0 })
	if used := w.events("a", events.Usage); len(used) != 3 || g.metric("estimated_total") != 3 || g.remaining("a") == 500*cent {
		t.Errorf("%d requests were charged, want 3 estimates", len(used))
	}

	// A reply that is not streamed is billed whether or not its caller waits.
	ctx, hangUp := context.WithCancel(t.Context())
	var caller sync.WaitGroup
	caller.Go(func() { _, _ = g.open(ctx, completions, "b", ask(`"script":"hold",`)) })
	rig.Eventually(t, "the request", func() bool { return w.upstream.holding.Load() == 1 })
	hangUp()
	caller.Wait()
	close(w.upstream.release)
	g.quiet()
	if used := w.events("b", events.Usage); len(used) != 1 || used[0].OutputTokens != 1000 {
		t.Errorf("after a hang-up: %+v", used)
	}

	w.upstream = newUpstream(t)
	impatient := w.gateway(t.TempDir(), "  timeout: 1s\n")
	impatient.chat("c", `"script":"hold",`).expect(t, 504)
	impatient.quiet()
	if left := impatient.remaining("c"); left > 500*cent-w.upstream.spent() {
		t.Errorf("a time-out that was billed $%s left $%s", w.upstream.spent(), left)
	}
	w.upstream.Close()
	impatient.chat("z", "").expect(t, 502)
	if impatient.quiet(); impatient.remaining("z") != 500*cent {
		t.Error("an unreachable upstream cost something")
	}
}

func TestTenantLimitsAndChangesOfPolicy(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	g := w.gateway(t.TempDir(), "")
	g.chat("a", "").expect(t, 200)
	g.chat("b", "").expect(t, 200)
	g.quiet()
	spent := w.upstream.spent()
	w.Run("policy", "apply", rig.File(t, "policy.yaml", prices+
		"tenants: {acme: {budgets: [{limit_usd: 0.025, limit_reset: never}]}, zeta: {budgets: [{limit_usd: 0.5, limit_reset: never}]}}"))
	g.AwaitLog("policy changed")
	var r reply
	rig.Eventually(t, "the new budget", func() bool { r = g.chat("c", ""); return r.status != 503 })
	r.expect(t, 402, `"limit_source":"doomstop_tenant_limit"`, `"limit_usd":0.025`, `"remaining_usd":`+(25*cent/10-spent).String(), `"code":402`)

	// This provider bills thirty times the policy's price.
	g.chat("z", `"script":"dear",`).expect(t, 200)
	g.chat("z", `"script":"dear",`).expect(t, 402, `"required_usd":0.3`)
}

func TestShadowModeRefusesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "enforce: false\nbudgets: [{key_id: a, limit_usd: 0.001}]")
	w.gateway(t.TempDir(), "").chat("a", "").expect(t, 200)
	w.AwaitCommand("what would be stopped", func(c *events.Command) bool { return c.Would == events.Stop && c.Scope == events.ScopeKey })
}
