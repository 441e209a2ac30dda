package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events"
)

const company = `enforce: false
budgets:
  - {limit_usd: 20000, limit_reset: monthly, timezone: Europe/Berlin, enforce: true}
  - {key_id: "eng-*", shared: true, limit_usd: 8000, limit_reset: monthly, enforce: true}
  - {key_id: "eng-ml-*", shared: true, limit_usd: 3000, limit_reset: monthly, enforce: true}
  - {key_id: "eng-*", limit_usd: 150, limit_reset: daily}
  - {key_id: eng-ada, limit_usd: 300, limit_reset: daily, timezone: Asia/Tokyo}
  - {key_id: "*", model: "claude-opus-*", limit_usd: 40, limit_reset: daily, enforce: true}
  - {key_id: "eng-*", model: "claude-opus-*", limit_usd: 60, limit_reset: daily, enforce: true}
  - {model: "claude-*", limit_usd: 900, limit_reset: weekly, enforce: true}
  - {model: gpt-4.1, limit_usd: 7}
`

func TestSharedBudgetsAddAndTheMostSpecificOfTheOthersWins(t *testing.T) {
	p, err := Parse("policy", company)
	if err != nil {
		t.Fatal(err)
	}
	for request, want := range map[string]string{
		"sales-bo gpt-4.1":         "20000",
		"sales-bo claude-haiku-4":  "20000 900",
		"sales-bo claude-opus-4":   "20000 40 900",
		"sales-bo *":               "20000 40 900",
		"eng-cy gpt-5":             "150 20000 8000",
		"eng-ada claude-opus-4":    "20000 300 60 8000 900",
		"eng-ml-di claude-haiku-4": "150 20000 3000 8000 900",
	} {
		keyID, model, _ := strings.Cut(request, " ")
		var limits []string
		for _, account := range p.Paying(p.For("acme").PayerOf(events.Account{Tenant: "acme", KeyID: keyID}, []string{model})) {
			for _, budget := range p.BudgetsOf(account) {
				limits = append(limits, fmt.Sprint(budget.Limit))
			}
		}
		slices.Sort(limits)
		if got := strings.Join(limits, " "); got != want {
			t.Errorf("%s falls under %s, want %s", request, got, want)
		}
	}
}

func TestAModelIsKnownUnderEachOfItsNames(t *testing.T) {
	p, err := Parse("policy", company)
	if err != nil {
		t.Fatal(err)
	}
	for glob, names := range map[string]map[string]bool{
		"gpt-4.1": {
			"gpt-4.1": true, "GPT-4.1": true, "gpt-4.1-2025-04-14": true, "openai/gpt-4.1": true, "openai/gpt-4.1:online": true,
			"gpt-4.1-mini": false, "gpt-4.1-mini-2025-04-14": false, "gpt-4x1": false, "my-gpt-4.1": false, "gpt-4.10": false, "": false,
		},
		"claude-opus-*": {
			"claude-opus-4-1": true, "anthropic/claude-opus-4.1": true, "us.anthropic.claude-opus-4-1-20250805-v1:0": true,
			"claude-opus-4-1@20250805": true, "claude-sonnet-4": false,
		},
	} {
		for name, want := range names {
			if got := p.For("").CountsModel(glob, name); got != want {
				t.Errorf("%s counts %q: %t", glob, name, got)
			}
		}
	}
}

func TestABudgetThatCannotBeMeantIsRefused(t *testing.T) {
	for budgets, want := range map[string]string{
		`{limit_usd: 1, limit_reset: daily, timezone: Berlin}`: "such as Europe/Berlin",
		`{limit_usd: 1, model: "a,b"}`:                         "one model's name",
		`{limit_usd: 1, model: [a, b]}`:                        "must be a name",
		`{limit_usd: 1, shared: perhaps}`:                      "not true or false",
		`{limit_usd: 1, limit_reset: daily}, {limit_usd: 2, limit_reset: daily, timezone: Asia/Tokyo}`: "keep one",
	} {
		if _, err := Parse("policy", "budgets: ["+budgets+"]"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", budgets, err, want)
		}
	}
}
