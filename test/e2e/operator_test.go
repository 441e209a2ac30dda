package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/rig"
)

func TestAPolicyAppliesWhereItWasRecorded(t *testing.T) {
	w := newWorld(t)
	w.Run("policy", "apply", rig.File(t, "policy.yaml", "max_steps: 100"))
	w.Publish(loop("before", 1, 6)...)
	lenient := rig.File(t, "policy.yaml", "rules: {repeat_failing: {block: 5}}")
	w.Run("policy", "apply", lenient, "--by", "ops", "--why", "a flaky tool")
	w.Start("policy", "apply", rig.File(t, "bad.yaml", "max_step: 1")).Fails("bad.yaml:1", "stays")
	w.Publish(loop("after", 1, 6)...)
	w.start("")
	w.expect("before", ladder)
	w.expect("after", "2 observe, 3 observe, 4 observe, 5 block, 6 stop")
	rig.Contains(t, w.Run("policy", "apply", lenient), "already in force")
	rig.Contains(t, w.Run("policy", "show"), "{block: 5}", "by ops")
	rig.Contains(t, w.Run("policy", "show", "--history"), "a flaky tool")
	if shown := w.Run("policy", "show", "--history", "--format", "json"); strings.Contains(shown, "token") || strings.Count(shown, "\n") != 2 {
		t.Errorf("got %s", shown)
	}
}

func TestStoppingAndResumingSessions(t *testing.T) {
	w := newWorld(t)
	w.start("")
	w.Publish(append(append(loop("a", 1, 6), loop("b", 1, 6)...), loop("c", 1, 1)...)...)
	rig.Contains(t, w.Run("session", "stop", "c", "--by", "ops", "--why", "wrong files"), "operator ops (wrong files)")
	w.Start("session", "resume", "nobody", "--why", "typo").Fails("no live session")
	rig.Contains(t, w.Run("session", "resume", "--tool", "fetch", "--since", "1h", "--why", "it is back"), "resumed 2 sessions")
	w.Publish(loop("a", 7, 8)...)
	w.expect("a", ladder+", resume, 8 observe")
	w.expect("c", "stop")
	w.Run("session", "resume", "c", "--add-usd", "1.5", "--why", "checked")
	rig.Contains(t, w.Run("session", "show", "c", "--format", "json"), `"granted_usd":1.5`, `"stopped":false`)
}

func TestManySessionsExhaustOneKey(t *testing.T) {
	w := newWorld(t)
	w.start(`budgets: [{key_id: "*", limit_usd: 40, warn_at: [0.8]}]`)
	var lines []string
	spend := func(session int, tenant, key string) {
		lines = append(lines, fmt.Sprintf(`{"type":"usage","session_id":"s%d","tenant":%q,"key_id":%q,"step":1,"cost_usd":0.100000001}`, session, tenant, key))
	}
	for n := range 500 {
		if spend(n, "acme", "hot"); n < 100 {
			spend(n+500, "acme", "cold")
			spend(n, "zeta", "hot")
		}
	}
	w.Publish(lines...)
	w.Settle()
	commands, alerts := w.Control()
	if len(commands) != 1 || len(alerts) != 2 {
		t.Fatalf("%d commands and %d alerts", len(commands), len(alerts))
	}
	if c := commands[0]; c.Action != events.Stop || c.Scope != events.ScopeKey || c.Tenant != "acme" || c.KeyID != "hot" || c.Reason != events.BudgetExhausted {
		t.Errorf("got %+v", c)
	}
	rig.Contains(t, w.Run("budget", "show", "--format", "json"), `"acme","key_id":"hot","spent_usd":50.0000005,`, `"acme","spent_usd":60.0000006`, `"zeta","key_id":"hot","spent_usd":10.0000001,`)

	w.Start("budget", "grant", "20", "--tenant", "acme", "--why", "no key").Fails("no budget")
	rig.Contains(t, w.Run("budget", "grant", "20", "--tenant", "acme", "--key-id", "hot", "--why", "month end"), "$50.00  $40.00  $20.00   $10.00")
	var latest string
	w.Each(w.Topics.Stops, 0, func(r *stream.Record) { latest = string(r.Value) })
	rig.Contains(t, latest, `"action":"resume"`, "month end")
	rig.Contains(t, w.Run("replay", "--verify"), "2 commands matched, 0 differences")
}
