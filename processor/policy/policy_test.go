package policy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/fold/rules"
	"github.com/doomstop/doomstop/test/seeded"
)

const sample = `# A comment.
max_steps: 15
max_cost_usd: 0.50
rules:
  repeat_failing: {observe: 2, block: 4, stop: 6}
tools:
  "fetch_*": {loop_key: [id]}
  fetch_status: {loop_key: false}
  bash: {loop_key: {ignore: [timeout]}, rules: {stall: off}}
prices:
  my-model: {input: 2, output: 8, cache_read: 0.5}
budgets:
  - {key_id: "*", limit_usd: 50, limit_reset: daily, warn_at: [0.8]}
  - {key_id: big, limit_usd: 500, limit_reset: daily}
tenants:
  acme: {max_cost_usd: 2, rules: {repeat_failing: {stop: 9}}, budgets: [{limit_usd: 7}]}
`

func parse(t rapid.TB, text string) *Policy {
	t.Helper()
	p, err := Parse("policy.yaml", text)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestTenantsAndToolsInherit(t *testing.T) {
	p := parse(t, sample)
	base, acme := p.For("other"), p.For("acme")
	for what, holds := range map[string]bool{
		"caps":          base.MaxCost == events.Dollar/2 && acme.MaxCost == 2*events.Dollar && acme.MaxSteps == 15,
		"maps merge":    acme.Tool("x").Rules[rules.Index("repeat_failing")] == Ladder{rules.Rungs{Observe: 2, Block: 4, Stop: 9}, true},
		"lists replace": len(acme.BudgetsFor("k")) == 0 && acme.BudgetsFor("")[0].Reset == escrow.Never,
		"a named key":   len(base.BudgetsFor("big")) == 1 && base.BudgetsFor("big")[0].Limit == 500*events.Dollar && base.BudgetsFor("k")[0].IncludeBYOK,
		"globs":         acme.Tool("fetch_user").LoopKey != nil && acme.Tool("fetch_status").Exempt && acme.Tool("prefetch_user").LoopKey == nil,
		"a tool's rule": base.Tool("bash").Rules[rules.Index("stall")].Stop == 0 && base.Tool("x").Rules[rules.Index("stall")].Stop == 15,
	} {
		if !holds {
			t.Error(what)
		}
	}
}

func TestNumbersAreReadAsTyped(t *testing.T) {
	p := parse(t, "tenants:\n  007: {max_steps: 010}\n  1.10: {budgets: [{key_id: 0x1F, limit_usd: 123456789.000000001}]}")
	if budgets := p.For("1.10").BudgetsFor("0x1F"); p.For("007").MaxSteps != 10 || p.For("7").MaxSteps != 250 || len(budgets) != 1 || budgets[0].Limit != 123456789_000000001 {
		t.Errorf("got %d steps and %+v", p.For("007").MaxSteps, budgets)
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"mode: strict\nmax_step: 5":                              "policy.yaml:2: max_step",
		"rules:\n  repeat_failing: {block: 6, stop: 4}":          "policy.yaml:2: rules.repeat_failing: block (6) can never fire, because stop is 4",
		"\n\ntenants:\n  acme:\n    max_cost_usd: -1":            "policy.yaml:5: ",
		"budgets:\n  - {key_id: a}":                              "needs limit_usd",
		"budgets:\n  - {limit_usd: 1, limit_reset: hourly}":      "daily",
		"budgets: [{limit_usd: 1, warn_at: [80]}]":               "warn_at",
		"max_steps: 1\nmax_steps: 2":                             "policy.yaml:2",
		"max_cost_usd: 0,50":                                     "decimal number",
		"max_steps: [":                                           "policy.yaml:1",
		"tools: {a: {loop_key: {normalize: [upper]}}}":           "lowercase",
		"#" + strings.Repeat("x", MaxBytes):                      "256 KiB",
		"max_steps: " + strings.Repeat("[", 100_000):             "policy.yaml",
		"a: &a [1,1,1,1]\nb: &b [*a,*a,*a,*a]\nc: [*b,*b,*b,*b]": "policy.yaml",
	} {
		if _, err := Parse("policy.yaml", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: %v, want %q", text, err, want)
		}
	}
}

func TestHowAFileIsSavedChangesNothing(t *testing.T) {
	want, path := parse(t, sample).Digest, filepath.Join(t.TempDir(), "policy.yaml")
	if parse(t, sample+"mode: strict\n").Digest == want {
		t.Error("another policy has the same digest")
	}
	if parse(t, strings.NewReplacer("15", `"15"`, "0.50", `"0.50"`).Replace(sample)).Digest != want {
		t.Error("quoting numbers changed the digest")
	}
	seeded.Check(t, func(t *rapid.T) {
		text, end := rapid.SampledFrom([]string{"", "\ufeff", "---\n"}).Draw(t, "start"), rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "end")
		for line := range strings.Lines(sample) {
			text += strings.TrimSuffix(line, "\n") + rapid.SampledFrom([]string{"", "  ", " # note", end, end + "# note"}).Draw(t, "after") + end
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if p, err := Load(path); err != nil || p.Digest != want {
			t.Fatalf("%q: %v", text, err)
		}
	})
}

func TestDamageGivesAPolicyOrAnError(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		for range 10 {
			at := rapid.IntRange(0, len(sample)-4).Draw(t, "at")
			text := sample[:at] + rapid.StringMatching(`[-:{}\[\],&*!|>?"'\n\t 0a~]{0,3}`).Draw(t, "damage") + sample[at+rapid.IntRange(0, 3).Draw(t, "cut"):]
			if p, err := Parse("policy.yaml", text); err != nil && !strings.HasPrefix(err.Error(), "policy.yaml") || err == nil && parse(t, p.Text).Digest != p.Digest {
				t.Fatalf("%q: %v", text, err)
			}
		}
	})
}

func TestWindowsTileTime(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		at := time.Unix(rapid.Int64Range(0, 4e9).Draw(t, "time"), 0).In(time.FixedZone("", -5*3600))
		for _, reset := range []escrow.Reset{escrow.Daily, escrow.Weekly, escrow.Monthly} {
			start, end := reset.Window(at)
			if next, _ := reset.Window(end); at.Before(start) || !at.Before(end) || !next.Equal(end) || start.Unix()%86400 != 0 ||
				reset == escrow.Weekly && start.Weekday() != time.Monday || reset == escrow.Monthly && start.Day() != 1 {
				t.Fatalf("%s at %s: %s to %s", reset, at, start, end)
			}
		}
	})
}

func TestAdvice(t *testing.T) {
	if got := Default().Advice(); len(got) != 4 {
		t.Errorf("for an empty policy: %q", got)
	}
	if got := parse(t, sample).Advice(); len(got) != 1 || !strings.Contains(got[0], "no reset window") {
		t.Errorf("for the sample: %q", got)
	}
}
