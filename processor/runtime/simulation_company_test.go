package runtime

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
)

var companies = flag.Int("companies", 12, "schedules of gateways to simulate under a company's budgets")

const companyPolicy = `enforce: false
budgets:
  - {enforce: true, limit_usd: 1.40, limit_reset: monthly, timezone: Europe/Berlin}
  - {enforce: true, key_id: "eng-*", shared: true, limit_usd: 0.70, limit_reset: daily, timezone: Asia/Kolkata}
  - {enforce: true, key_id: "*", limit_usd: 0.45, limit_reset: daily, timezone: Asia/Kolkata}
  - {enforce: true, model: "opus-*", limit_usd: 0.40, limit_reset: daily, timezone: Asia/Kolkata}
  - {enforce: true, key_id: "*", model: "*-4", limit_usd: 0.25}
  - {key_id: "*", limit_usd: 0.01, limit_reset: weekly}`

// companyLimits is what the policy comes to, by the first word of a line of the bill.
var companyLimits = map[string]events.Money{"company": 140 * cent, "team": 70 * cent, "person": 45 * cent, "opus": 40 * cent, "fours": 25 * cent}

// kolkataMidnight falls within each of these markets.
var kolkataMidnight = time.Date(2026, 11, 12, 18, 30, 0, 0, time.UTC)

// companyCall draws a request's key, the model that it is billed as, and all that might have answered it.
func (m *market) companyCall() (key, model string, models []string) {
	all := []string{"opus-4", "opus-5", "haiku-4", "haiku-5", "haiku-5"}
	for range 1 + m.rand.IntN(6)/5 {
		models = append(models, all[m.rand.IntN(len(all))])
	}
	return []string{"eng-a", "eng-b", "sales"}[m.rand.IntN(3)], models[len(models)-1], models
}

func (m *market) billCompany(key, model string, cost events.Money) {
	day := " today"
	if !m.now.Before(kolkataMidnight) {
		day = " tomorrow"
	}
	lines := []string{"company", "person " + key + day}
	if strings.HasPrefix(key, "eng-") {
		lines = append(lines, "team"+day)
	}
	if strings.HasPrefix(model, "opus-") {
		lines = append(lines, "opus"+day)
	}
	if strings.HasSuffix(model, "-4") {
		lines = append(lines, "fours "+key)
	}
	for _, line := range lines {
		m.billed[line] += cost
		kind, _, _ := strings.Cut(line, " ")
		if m.billed[line] > companyLimits[kind] {
			m.t.Fatalf("the promise is broken by schedule %d: the provider has billed %v", m.seed, m.billed)
		}
	}
}

func TestSimulatedGatewaysKeepToACompanysLimits(t *testing.T) {
	if testing.Short() {
		t.Skip("needs all its schedules for every kind of budget to matter")
	}
	log := installed(t, companyPolicy)
	counts := map[string]int{}
	for i := range uint64(*companies) {
		m := newMarket(t, 2*(*firstMarket+i), log) // an even seed has clocks that are right
		m.company = true
		m.longestFetch = 400 // more accounts make more claims, and larger checkpoints between fetches
		m.now = kolkataMidnight.Add(-time.Duration(5+m.rand.IntN(35)) * time.Second)
		for _, g := range m.gateways { // so that none has seen the market's usual time
			g.kill()
			g.start()
		}
		m.play(counts)
		for line, billed := range m.billed {
			if kind, _, _ := strings.Cut(line, " "); billed >= companyLimits[kind]*8/10 {
				counts[kind]++
			}
		}
		for balance := range m.balances().All(events.Account{}.Picks) {
			if balance.Escrow.Held != 0 {
				t.Errorf("schedule %d leaves $%s lent from %s", m.seed, balance.Escrow.Held, balance.Who())
			}
		}
	}
	t.Log(counts)
	faults := []string{"request lost in a crash", "reply unaccounted for", "paused gateway", "crash"}
	for _, what := range slices.Concat([]string{"company", "team", "person", "opus", "fours"}, faults) {
		if counts[what] == 0 {
			t.Errorf("%s never came to matter", what)
		}
	}
}

func TestSimulationCatchesBrokenSelectors(t *testing.T) {
	expectBroken(t, "TestSimulatedGatewaysKeepToACompanysLimits", map[string][]string{
		"a model's account forgets its allowances": {"../fold/fleet/escrow.go", `append(escrow.SplitModels(allowance.Models), "")`, `[]string{""}`},
	})
}
