package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/test/seeded"
)

func limitsOf(t rapid.TB, basis Basis, budgets []string, keyID string) string {
	p, err := basis.Parse("policy", "budgets: ["+strings.Join(budgets, ", ")+"]")
	if err != nil {
		t.Fatal(err)
	}
	var limits []string
	for _, b := range p.For("acme").BudgetsFor(keyID) {
		limits = append(limits, fmt.Sprint(b.Reset, " ", b.Limit))
	}
	slices.Sort(limits)
	return strings.Join(limits, ", ")
}

var globBudgets = []string{
	`{limit_usd: 1000}`,
	`{key_id: "*", limit_usd: 1}`,
	`{key_id: "*", limit_usd: 2, limit_reset: daily}`,
	`{key_id: "cust-*", limit_usd: 30}`,
	`{key_id: "*-test", limit_usd: 20}`,
	`{key_id: "cust-eu-*", limit_usd: 40}`,
	`{key_id: "cust-?", limit_usd: 50}`,
	`{key_id: "cust-eu-1", limit_usd: 60}`,
	`{key_id: "a.b*", limit_usd: 70, limit_reset: weekly}`,
}

func TestTheMostSpecificBudgetWinsInAnyOrder(t *testing.T) {
	want := map[string]string{
		"":          "never 1000",
		"other":     "daily 2, never 1",
		"Cust-12":   "daily 2, never 1",
		"my-cust-1": "daily 2, never 1",
		"axb":       "daily 2, never 1",
		"cust-":     "daily 2, never 30",
		"cust-a/b":  "daily 2, never 30",
		"cust-test": "daily 2, never 20",
		"cust-eu-2": "daily 2, never 40",
		"cust-é":    "daily 2, never 50",
		"cust-eu-1": "daily 2, never 60",
		"a.bc":      "daily 2, never 1, weekly 70",
	}
	keys := make([]string, 0, len(want))
	for key := range want {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	for _, key := range keys {
		if got := limitsOf(t, BuiltIn(), globBudgets, key); got != want[key] {
			t.Errorf("%q has %s, want %s", key, got, want[key])
		}
	}
	seeded.Check(t, func(t *rapid.T) {
		key := rapid.SampledFrom(keys).Draw(t, "key")
		if got := limitsOf(t, BuiltIn(), rapid.Permutation(globBudgets).Draw(t, "order"), key); got != want[key] {
			t.Fatalf("%q has %s, want %s", key, got, want[key])
		}
	})
}

func TestAGlobOnAnEarlierBasisNamesOneKey(t *testing.T) {
	for key, want := range map[string]string{"cust-12": "daily 2, never 1", "cust-*": "daily 2, never 30"} {
		if got := limitsOf(t, Version1(), globBudgets, key); got != want {
			t.Errorf("%q has %s, want %s", key, got, want)
		}
	}
}
