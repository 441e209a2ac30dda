package policy

import (
	"slices"
	"time"
)

const day = 24 * time.Hour

// generalDefaults is the part of the built-in defaults that this file reads.
const generalDefaults = `mode: progress
enforce: true
allow_final_response: true
max_steps: 250
max_cost_usd: 50
max_cost_window: session
max_total_tokens: off
max_agents: off
session_ttl: 7d
`

var generalKeys = []string{"mode", "enforce", "allow_final_response", "max_steps", "max_cost_usd", "max_cost_window",
	"max_total_tokens", "max_agents", "session_ttl", "prices", "fallback_price", "fallback_usage", "budgets", "outage_overdraft_usd", "alerts", "tenants"}

// readSettings reads the defaults, and then a policy over them.
func readSettings(defaults, n node, b Basis) *Settings {
	s := &Settings{rulesVersion: b.Rules, pricing: pricing{list: b.Prices}}
	s.read(defaults)
	s.read(n)
	return s
}

func (s *Settings) read(n node) {
	n.only(slices.Concat(generalKeys, loopKeys)...)
	if n.child("mode").value != nil {
		var mode string
		oneOf(n.child("mode"), &mode, "progress", "strict")
		s.Strict = mode == "strict"
	}
	n.child("enforce").boolean(&s.Enforce)
	n.child("allow_final_response").boolean(&s.AllowFinalResponse)
	n.child("session_ttl").duration(&s.SessionTTL, time.Second, 3650*day)
	readCaps(n, s)
	readLoops(n, s)
	readPricing(n, &s.pricing)
	readBudgets(n.child("budgets"), s)
	n.child("outage_overdraft_usd").money(&s.OutageOverdraft)
	readAlerts(n.child("alerts"), &s.Alerts)
}

func readCaps(n node, s *Settings) {
	n.child("max_steps").count(&s.MaxSteps)
	n.child("max_total_tokens").count(&s.MaxTotalTokens)
	n.child("max_agents").count(&s.MaxAgents)
	if s.MaxAgents > MaxAgentsLimit {
		n.child("max_agents").fail("can never fire, because a session tells at most %d sub-agents apart; lower it", MaxAgentsLimit)
	}
	oneOf(n.child("max_cost_window"), &s.MaxCostWindow, PerSession, PerTurn, PerDay)
	cost := n.child("max_cost_usd")
	if cost.off() {
		s.MaxCost = 0
		return
	}
	cost.money(&s.MaxCost)
	if cost.value != nil && s.MaxCost == 0 {
		cost.fail("0 would stop every session; give an amount, or off")
	}
}
