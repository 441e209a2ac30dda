package policy

import (
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/processor/fold/rules"
	"github.com/doomstop/doomstop/test/seeded"
)

func TestAStarStandsForEveryRule(t *testing.T) {
	stall, failing, babble := rules.Index("stall"), rules.Index("repeat_failing"), rules.Index("babble")
	settings := parse(t, `
rules: {"*": {enforce: false}, repeat_failing: {enforce: true}, stall: {stop: 20}}
tools:
  t: {rules: {"*": off, repeat_failing: {stop: 9}}}`).For("")
	all, tool := settings.AnyTool().Rules, settings.Tool("t").Rules
	if all[babble].Enforce || all[stall].Enforce || !all[failing].Enforce || all[stall].Stop != 20 {
		t.Errorf("got %+v", all)
	}
	if tool[stall].Rungs != (rules.Rungs{}) || tool[failing].Rungs != (rules.Rungs{Observe: 2, Block: 3, Stop: 9}) || tool[babble] != all[babble] {
		t.Errorf("got %+v", tool)
	}
	for text, want := range map[string]string{
		`rules: {"*": {stopp: 3}}`:   "unknown key",
		`rules: {"*": {stop: 22}}`:   "rules.*.old_answers: stop (22) can never fire",
		`tools: {t: {rules: "*"}}`:   `such as {"*": off}`,
		`rules: {"*": {enforce: 7}}`: "not true or false",
	} {
		if _, err := Parse("policy", text); err == nil || strings.Count(err.Error(), want) != 1 {
			t.Errorf("%s: got %v, want %q once", text, err, want)
		}
	}
}

func sparing(tenant, command string) Exception {
	return Exception{
		Tenant:    tenant,
		Tool:      "Bash",
		Arguments: map[string]any{"command": command},
		Example:   []byte(`{"command":"make status"}`),
		Settings:  map[string]any{"loop_key": false},
	}
}

// layouts are ways to write a policy. Each comment that says "kept" must outlive an exception.
var layouts = []string{
	"",
	"# kept",
	"max_steps: 9 # kept\n\n# kept at the end\n",
	`{"max_steps": 9, "tools": {"Bash": {"loop_key": ["command"]}}}`,
	"tools:\n  # kept\n  \"B*\": {loop_key: [command], when: {arguments: {command: ls}, role: poll}}\n",
	"tools:\n  Bash:\n    when:\n    - {arguments: {command: \"make *\"}, role: wait} # kept\n",
	"tenants:\n    other: {max_steps: 3} # kept\n# kept\nmax_steps: 9\n",
	"tenants: {acme: {max_steps: 3}}\nmax_steps: 9 # kept\n",
	"tenants:\n  acme:\nmax_steps: 9 # kept",
	"tenants:\n  acme:\n    tools:\n      Bash:\n        when:\n          # kept\n          - arguments: {command: ls} # kept\n            role: poll\n    max_steps: 4 # kept\n",
	"tenants:\n  acme: &same\n    max_steps: 4\n  other: *same\n",
	"---\nbudgets: # kept\n  - {key_id: 007, limit_usd: 0.50}\n",
}

func TestAnExceptionChangesOnlyItsCallsInAnyLayout(t *testing.T) {
	for _, text := range layouts {
		before := parse(t, text)
		after, err := before.Except(sparing("acme", "make status"))
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		if strings.Count(after.Text, "kept") != strings.Count(text, "kept") {
			t.Errorf("%q lost a comment:\n%s", text, after.Text)
		}
		for _, tenant := range []string{"acme", "other", ""} {
			for _, command := range []string{"make status", "make all", "ls"} {
				arguments := []byte(`{"command":"` + command + `"}`)
				was, is := *before.For(tenant).Tool("Bash").With(arguments), *after.For(tenant).Tool("Bash").With(arguments)
				was.cases, is.cases = nil, nil
				if tenant == "acme" && command == "make status" {
					was.Exempt = true
					was.LoopKey = nil
				}
				if !reflect.DeepEqual(was, is) || before.For(tenant).MaxSteps != after.For(tenant).MaxSteps {
					t.Errorf("%s of %q is now %+v under:\n%s", command, tenant, is, after.Text)
				}
			}
		}
	}
}

func TestAnyNameAndValueStayTextInAnException(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.StringN(1, 20, -1), rapid.StringMatching(`[-:#&!|>'"%@{}\[\],\\ \n\tay0-9.~]{1,8}`), rapid.SampledFrom([]string{"null", "No", "0x1f", "1_0", "<<", "---"}))
		tenant, command := text.Draw(t, "tenant"), text.Draw(t, "command")
		before, err := Parse("policy", rapid.SampledFrom(layouts).Draw(t, "layout"))
		if err != nil {
			t.Fatal(err)
		}
		after, err := before.Except(sparing(tenant, command))
		if err != nil {
			t.Fatal(err)
		}
		tree, _ := readTree(after.Text)
		cases, _ := mapOf(mapOf(mapOf(mapOf(tree["tenants"])[tenant])["tools"])["Bash"])["when"].([]any)
		if len(cases) == 0 || mapOf(mapOf(cases[0])["arguments"])["command"] != command {
			t.Fatalf("got\n%s", after.Text)
		}
	})
}
