package policy

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/processor/fold/rules"
)

func TestRungsThatCanNeverFireAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"rules: {repeat_failing: {steer: 3}}":       "steer (3) can never fire, because block is 3",
		"rules: {stall: {escalate: 10}}":            "there is no model to escalate to",
		"rules: {babble: {block: 2}}":               "this rule judges no call",
		"tools: {t: {rules: {idle_turns: off}}}":    "cannot be set for one tool",
		"rules: {fruitless: {stop: 25}}":            "counts to 24 at most",
		"escalation: {model: big, attempts: 2}":     "unknown key; use one of model, max",
		"rules: {stall: {observe: 15, steer: off}}": "observe (15) can never fire, because stop is 15",
	} {
		if _, err := Parse("policy", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestATenantInheritsTheEscalation(t *testing.T) {
	p := parse(t, "{escalation: {model: big}, tenants: {acme: {escalation: {max: 5}, rules: {stall: {steer: 5, escalate: 10}}}}}")
	if p.For("").Escalation != (Escalation{Model: "big", Max: 2}) || p.For("acme").Escalation != (Escalation{Model: "big", Max: 5}) {
		t.Errorf("got %+v and %+v", p.For("").Escalation, p.For("acme").Escalation)
	}
}

func TestActsUnwarned(t *testing.T) {
	for text, want := range map[string]bool{
		"":                    false,
		"rules: {stall: off}": false,
		"tools: {t: {rules: {stall: {observe: off}}}}":   true,
		"rules: {stall: {observe: off, steer: 9}}":       false,
		"rules: {stall: {observe: off, enforce: false}}": false,
	} {
		if got := parse(t, text).For("").ActsUnwarned(); got != want {
			t.Errorf("%s: got %t", text, got)
		}
	}
}

func TestLaterRulesAreOffUnderVersion1(t *testing.T) {
	p, err := Version1().Parse("policy", "")
	if err != nil {
		t.Fatal(err)
	}
	for i, ladder := range p.For("").AnyTool().Rules {
		want := rules.At(i).Rungs
		if i > rules.Index("stall") {
			want = rules.Rungs{}
		}
		if ladder.Rungs != want {
			t.Errorf("%s has %+v", rules.At(i).Name, ladder.Rungs)
		}
	}
}

func TestTheManualGivesEachRuleAndItsRungs(t *testing.T) {
	manual, err := os.ReadFile("../../docs/policy.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, rule := range rules.All() {
		_, row, _ := strings.Cut(string(manual), "\n| `"+rule.Name+"` |")
		row, _, _ = strings.Cut(row, "\n")
		row = strings.NewReplacer("/ off /", "/ 0 /", "/ none /", "/ 0 /").Replace(row)
		text := func(n int64) string { return strconv.FormatInt(n, 10) }
		if want := text(rule.Rungs.Observe) + " / " + text(rule.Rungs.Block) + " / " + text(rule.Rungs.Stop) + " |"; !strings.HasSuffix(row, want) {
			t.Errorf("the row of %s is %q, and should end in %q", rule.Name, row, want)
		}
	}
}
