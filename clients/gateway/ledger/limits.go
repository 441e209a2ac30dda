package ledger

import (
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/policy"
)

// A limit is an account that pays for a pool's requests, with its enforced budgets. Of those in
// shadow, the fleet fold says what they would stop.
type limit struct {
	account events.Account
	budgets []escrow.Budget
}

func limitsUnder(p *policy.Policy, payer events.Account, own escrow.KeyBudget) (limits []limit) {
	for _, account := range p.Paying(payer) {
		if budgets := escrow.Enforced(p.BudgetsWith(account, own)); len(budgets) > 0 {
			limits = append(limits, limit{account: account, budgets: budgets})
		}
	}
	return limits
}

// knownLimits are a pool's limits, and what they were worked out from.
type knownLimits struct {
	policy *policy.Policy
	own    escrow.KeyBudget
	limits []limit
}

// limits returns a pool's, under the policy in force.
func (l *Ledger) limits(p *pool) []limit {
	own := l.ownBudget(p)
	if p.known.policy != l.policy() || p.known.own != own {
		p.known = knownLimits{policy: l.policy(), own: own, limits: limitsUnder(l.policy(), p.id, own)}
	}
	return p.known.limits
}

// ownBudget returns the budget that a pool's key has of its own. The fold hears of one before any request does.
func (l *Ledger) ownBudget(p *pool) escrow.KeyBudget {
	if b, heard := l.balances[p.id.Key()]; heard && b.Own.Limits() {
		return b.Own
	}
	return p.own
}

func (l *Ledger) budgeted(p *pool) bool { return len(l.limits(p)) > 0 }

// counted reports whether the folds are known to have counted all that was spent without an allowance
// from a pool's accounts: before this gateway started, or before the key or the model had a budget.
func (l *Ledger) counted(p *pool) bool {
	if !l.confirmed {
		return false
	}
	for _, earlier := range l.policies[:len(l.policies)-1] {
		before := limitsUnder(earlier, p.id, l.ownBudget(p))
		isNewModel := func(now limit) bool {
			return now.account.Model != "" && !slices.ContainsFunc(before, func(then limit) bool { return then.account == now.account })
		}
		if len(before) == 0 || slices.ContainsFunc(l.limits(p), isNewModel) {
			return false
		}
	}
	return l.budgeted(p)
}
