package policy

import (
	"maps"
	"slices"

	"github.com/doomstop/doomstop/events/escrow"
)

// Advice lists what a production policy would have and this one lacks.
func (p *Policy) Advice() []string {
	var budget, hardBudget, neverResets, loopKey bool
	for _, s := range append(slices.Collect(maps.Values(p.tenants)), p.base) {
		budget = budget || len(s.Budgets) > 0
		hardBudget = hardBudget || slices.ContainsFunc(s.Budgets, func(b escrow.Budget) bool { return !b.Shadow && !s.Enforce })
		neverResets = neverResets || slices.ContainsFunc(s.Budgets, func(b escrow.Budget) bool { return b.Reset == escrow.Never })
		for _, tool := range s.tools.byName {
			loopKey = loopKey || tool.Exempt || tool.LoopKey != nil
		}
	}
	var advice []string
	add := func(lacking bool, text string) {
		if lacking {
			advice = append(advice, text)
		}
	}
	add(!budget, `no budget: many sessions, each under its cap, can still empty an account; add budgets: [{key_id: "*", limit_usd: 50, limit_reset: daily}]`)
	add(neverResets, "a budget has no reset window, so once spent it stays spent; set limit_reset to daily, weekly or monthly")
	add(!p.chosen["max_steps"], "max_steps is left at its default of 250; set it a little above what your agents need")
	costChosen := p.chosen["max_cost_usd"] || p.chosen["max_unattended_cost_usd"]
	add(!costChosen, "max_cost_usd is left at its default, which lets a run spend $50 before a person must prompt it again; set it a little above what a session should cost")
	add(!loopKey, "no tool has a loop_key, so a changing description or timeout makes a repeat look new; `doomstop replay --suggest` proposes some")
	add(!p.base.Enforce && !hardBudget, "enforce is false: nothing is blocked or stopped")
	add(!p.base.Enforce && hardBudget, "enforce is false: only the budgets with enforce: true stop anything")
	return advice
}
