package policy

import (
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
)

const day = 24 * time.Hour

// generalDefaults is the part of the built-in defaults that this file reads.
const generalDefaults = `mode: progress
enforce: true
allow_final_response: true
max_steps: 250
max_unattended_cost_usd: 50
max_cost_usd: 500
warn_cost_at: 0.8
max_cost_window: session
max_total_tokens: off
max_agents: off
session_ttl: 7d
`

var generalKeys = []string{"mode", "enforce", "allow_final_response", "max_steps", "max_cost_usd", "max_cost_window",
	"max_unattended_cost_usd", "warn_cost_at",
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
	readCostCaps(n, s)
}

func readCostCaps(n node, s *Settings) {
	cost, window := n.child("max_cost_usd"), n.child("max_cost_window")
	// A policy that sets its own cap has only that one, unless it asks for both. If it gives only
	// the window, the amount is the lower of the defaults.
	if (cost.value != nil || window.value != nil) && s.MaxUnattendedCost > 0 {
		s.MaxCost = s.MaxUnattendedCost
		s.MaxUnattendedCost = 0
	}
	oneOf(window, &s.MaxCostWindow, PerSession, PerTurn, PerDay)
	readCostCap(cost, &s.MaxCost)
	readCostCap(n.child("max_unattended_cost_usd"), &s.MaxUnattendedCost)
	if warnAt := n.child("warn_cost_at"); warnAt.off() {
		s.WarnCostAt = 0
	} else {
		warnAt.ratio(&s.WarnCostAt, 1)
	}
}

func readCostCap(cost node, into *events.Money) {
	if cost.off() {
		*into = 0
		return
	}
	cost.money(into)
	if cost.value != nil && *into == 0 {
		cost.fail("0 would stop every session; give an amount, or off")
	}
}
