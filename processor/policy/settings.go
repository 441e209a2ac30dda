package policy

import (
	"slices"
	"time"
)

const day = 24 * time.Hour

func readSettings(n node, builtIn map[string]Price) *Settings {
	n.only("mode", "enforce", "allow_final_response", "max_steps", "max_cost_usd", "max_cost_window", "max_total_tokens",
		"max_agents", "session_ttl", "rules", "tools", "prices", "fallback_price", "budgets", "alerts", "tenants")
	s := defaults()

	var mode string
	oneOf(n.child("mode"), &mode, "progress", "strict")
	s.Strict = mode == "strict"
	n.child("enforce").boolean(&s.Enforce)
	n.child("allow_final_response").boolean(&s.AllowFinalResponse)
	n.child("session_ttl").duration(&s.SessionTTL, time.Second, 3650*day)
	readCaps(n, s)

	for rule := range Rules {
		s.anyTool.Rules[rule].Enforce = s.Enforce
	}
	readRules(n.child("rules"), &s.anyTool)
	readTools(n.child("tools"), s)

	s.builtIn, s.prices = builtIn, map[string]Price{}
	for model, entry := range n.child("prices").entries() {
		s.prices[model] = readPrice(entry)
		// gpt-4.1 also prices openai/gpt-4.1, but a name with a provider or date prices only itself.
		if !modelDressing.MatchString(model) {
			s.prices[plainModel(model)] = s.prices[model]
		}
	}
	if entry := n.child("fallback_price"); entry.value != nil {
		if s.fallback = readPrice(entry); s.fallback.Input == 0 || s.fallback.Output == 0 {
			entry.fail("a model with no price is never free; give a free model its own entry under prices")
		}
	}
	for _, entry := range n.child("budgets").items() {
		b := readBudget(entry)
		if slices.ContainsFunc(s.Budgets, func(o Budget) bool { return o.KeyID == b.KeyID && o.Reset == b.Reset }) {
			entry.fail("an earlier budget has the same key_id and limit_reset; keep one")
		}
		s.Budgets = append(s.Budgets, b)
	}
	readAlerts(n.child("alerts"), &s.Alerts)
	return s
}

func readCaps(n node, s *Settings) {
	n.child("max_steps").count(&s.MaxSteps)
	n.child("max_total_tokens").count(&s.MaxTotalTokens)
	if n.child("max_agents").count(&s.MaxAgents); s.MaxAgents > MaxAgentsLimit {
		n.child("max_agents").fail("can never fire, because a session tells at most %d sub-agents apart; lower it", MaxAgentsLimit)
	}
	oneOf(n.child("max_cost_window"), &s.MaxCostWindow, PerSession, PerTurn, PerDay)
	if cost := n.child("max_cost_usd"); cost.off() {
		s.MaxCost = 0
	} else if cost.money(&s.MaxCost); s.MaxCost == 0 {
		cost.fail("0 would stop every session; give an amount, or off")
	}
}
