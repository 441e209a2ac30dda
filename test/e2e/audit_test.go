package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/outside"
	"github.com/doomstop/doomstop/test/rig"
)

func TestAHistoryWithACrashAndOperatorsVerifies(t *testing.T) {
	w := newWorld(t)
	halves := [2][]string{{rig.File(t, "a.jsonl", strings.Join(loop("a", 1, 6), "\n"))}, {rig.File(t, "b.jsonl", strings.Join(loop("b", 1, 6), "\n"))}}
	if os.Getenv("DOOMSTOP_TESTDATA") != "" {
		for i, file := range outside.Corpus(t) {
			halves[i%2] = append(halves[i%2], file)
		}
	}
	processor := w.start("")
	w.Publish(loop("manual", 1, 2)...)
	w.Settle()
	w.Run(append([]string{"emit"}, halves[0]...)...)
	processor.Kill()
	processor = w.start("")
	w.Run("policy", "apply", rig.File(t, "policy.yaml", "max_steps: 30"))
	w.Run("session", "stop", "manual", "--tenant", "default", "--why", "a look")
	w.Publish(loop("manual", 3, 4)...)
	w.Run("session", "resume", "manual", "--why", "all is well")
	w.Publish(loop("manual", 5, 7)...)
	w.Run(append([]string{"emit"}, halves[1]...)...)
	w.Settle()

	rig.Contains(t, w.Run("replay", "--verify"), "matched, 0 differences")
	rig.Contains(t, w.Run("replay", "--verify", "--session", "manual", "--format", "json"), `{"kind":"verdict","matched":`)
	rig.Contains(t, w.Run("replay", "--session", "manual"), "a look", "all is well", "block repeat_failing: same call in 3 steps")
	export := filepath.Join(t.TempDir(), "export.jsonl.gz")
	rig.Start(t, w.Env("auditor"), "export", export).Succeeds()
	w.expectLiveIDs(w.Run("replay", "--format", "json", export))

	var real string
	w.Each(w.Topics.Control, 0, func(r *stream.Record) {
		if strings.Contains(string(r.Value), `"action":"block"`) {
			real = string(r.Value)
		}
	})
	rig.Must(t, w.Cluster.Publish(rig.Context(t), w.Topics.Control, 0, []stream.Record{
		{Value: []byte(`{"kind":"command","id":"planted","action":"stop","scope":"session","tenant":"default","session_id":"a"}`)},
		{Value: []byte(`{"kind":"command","id":"planted-too","action":"stop","scope":"tenant","tenant":"default"}`)},
		{Value: []byte(strings.Replace(real, `"block"`, `"allow"`, 1))},
	}))
	verify := w.Start("replay", "--verify")
	verify.Fails("differ in 3 commands")
	rig.Contains(t, verify.Stdout(), "extra    planted ", "extra    planted-too", "changed")

	processor.Stop()
	w.recreate(w.Topics.Control)
	verify = w.Start("replay", "--verify", "--session", "a")
	verify.Fails("differ in 5 commands")
	rig.Contains(t, verify.Stdout(), "missing")
}

func TestASessionIsFoldedFromBeforeTheRange(t *testing.T) {
	w := newWorld(t)
	w.Run("policy", "apply", rig.File(t, "policy.yaml", ""))
	w.Publish(append(loop("s", 1, 2), loop("over", 1, 6)...)...)
	since := time.Now().UnixMilli() + 1
	rig.Eventually(t, "the next millisecond", func() bool { return time.Now().UnixMilli() > since })
	w.Publish(loop("s", 3, 3)...)

	export := filepath.Join(t.TempDir(), "export.jsonl.gz")
	rig.Start(t, w.Env("auditor"), "export", "--since", fmt.Sprint(since), export).Succeeds()
	got := w.Run("replay", "--format", "json", "--since", fmt.Sprint(since))
	rig.Contains(t, got, `"action":"block"`, `"session_id":"s","steps":3`)
	if exported := w.Run("replay", "--format", "json", export); strings.Count(got, "\n") != 2 || exported != got {
		t.Errorf("from Kafka:\n%sfrom the export:\n%s", got, exported)
	}
	rig.Contains(t, w.Run("replay", "--until", fmt.Sprint(since), "--session", "s"), "2 steps")
	rig.Contains(t, w.Run("replay", "--diff", "--policy", rig.File(t, "policy.yaml", "max_steps: 2")), "Newly stopped: 1 session; 1 step and $0.10 came after")
	if _, end, err := w.Cluster.Bounds(rig.Context(t), w.Topics.Control, 0); end != 0 || err != nil {
		t.Errorf("replay published %d records (%v)", end, err)
	}
}

func TestAnAuditHasPoliciesGrantsAndBudgetStops(t *testing.T) {
	w := newWorld(t)
	step := 0
	spend := func(tenant, key, session string, dollars float64) {
		step++
		w.Publish(fmt.Sprintf(`{"type":"usage","tenant":%q,"key_id":%q,"session_id":%q,"step":%d,"cost_usd":%v}`, tenant, key, session, step, dollars))
		w.Settle()
	}
	var digests []string
	apply := func(text, why string) {
		p, err := policy.Parse("policy", text)
		rig.Must(t, err)
		digests = append(digests, p.Digest)
		w.Run("policy", "apply", rig.File(t, "policy.yaml", text), "--by", "ana", "--why", why)
	}
	const budgets = "budgets: [{key_id: '*', limit_usd: 1}]\n"
	apply(budgets, "a dollar each")
	w.start("")
	spend("acme", "thrifty", "calm", 0.1)
	spend("acme", "lavish", "spender", 0.6)
	apply(budgets+"max_steps: 99\n", "fewer steps")
	spend("acme", "lavish", "spender", 0.6)
	spend("acme", "lavish", "latecomer", 0.1)
	w.Run("budget", "grant", "5", "--tenant", "acme", "--key-id", "lavish", "--by", "bo", "--why", "month end")
	w.Settle()
	spend("acme", "lavish", "afterwards", 0.1)
	spend("zeta", "other", "elsewhere", 2)
	w.Run("budget", "grant", "3", "--tenant", "zeta", "--key-id", "other", "--why", "no business of acme's")
	w.Settle()

	export := filepath.Join(t.TempDir(), "export.jsonl.gz")
	rig.Start(t, w.Env("auditor"), "export", "--tenant", "acme", export).Succeeds()
	for name, source := range map[string][]string{"Kafka": {"replay", "--tenant", "acme"}, "the export": {"replay", export}} {
		replay := func(args ...string) string { return w.Run(append(source, args...)...) }
		page := filepath.Join(t.TempDir(), "report.html")
		summary := replay("--html", page)
		html, err := os.ReadFile(page)
		rig.Must(t, err)
		for _, shown := range []string{summary, string(html), replay("--format", "json")} {
			rig.Contains(t, shown, "ana", "a dollar each", "fewer steps", "month end", "acme/lavish", "budget_exhausted")
			if strings.Contains(shown, "zeta") {
				t.Errorf("%s tells of another tenant:\n%s", name, shown)
			}
		}
		rig.Contains(t, summary, "2 left alone, 2 out of budget")
		rig.Contains(t, replay("--session", "spender"),
			"(tenant acme): out of budget", "policy "+digests[0]+", then "+digests[1], "by ana (fewer steps)", "stop acme/lavish (budget_exhausted: $1.20 spent; limit $1.00)")
		rig.Contains(t, replay("--session", "latecomer"), "(tenant acme): out of budget")
		rig.Contains(t, replay("--session", "afterwards"), "(tenant acme): left alone")
		rig.Contains(t, replay("--session", "calm"), "(tenant acme): left alone", "by ana (a dollar each)")
	}
}
