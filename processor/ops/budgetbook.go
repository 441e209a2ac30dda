package ops

import (
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/fleet"
	"github.com/doomstop/doomstop/processor/policy"
)

// A budgetBook holds the balances topic. Every list of sessions asks which accounts are held, so it
// keeps track of those, and searches all accounts only for a new policy.
type budgetBook struct {
	fleet.Balances
	policy *policy.Policy
	// spentOut has every account that was exhausted, under the policy, when it last changed.
	spentOut map[events.Account]bool
}

func (b *budgetBook) Add(record *stream.Record) error {
	balance, err := b.Balances.Add(record)
	if balance != nil && b.policy != nil {
		b.note(balance)
	}
	return err
}

func (b *budgetBook) note(balance *escrow.Balance) {
	if escrow.Exhausted(balance.Standings(b.policy.BudgetsOf(balance.Account), time.Time{})) != nil {
		b.spentOut[balance.Account] = true
	}
}

func (b *budgetBook) holds(p *policy.Policy, now time.Time) Holds {
	if p != b.policy {
		b.policy = p
		b.spentOut = map[events.Account]bool{}
		for balance := range b.All(func(account events.Account) bool { return len(p.For(account.Tenant).Budgets) > 0 }) {
			b.note(balance)
		}
	}
	holds := Holds{}
	for account := range b.spentOut {
		settings := p.For(account.Tenant)
		var exhausted *escrow.Standing
		balance := b.Of(account)
		if balance != nil {
			exhausted = escrow.Exhausted(balance.Standings(p.BudgetsOf(account), now))
		}
		if exhausted == nil {
			delete(b.spentOut, account)
		} else if settings.Enforce {
			holds[account] = new(budgetOf(balance, *exhausted))
		}
	}
	return holds
}

// eachBudget passes on each budget of the accounts that a filter picks, in no order of accounts.
func (b *budgetBook) eachBudget(filter events.Account, p *policy.Policy, now time.Time, visit func(Budget)) {
	for balance := range b.All(filter.Picks) {
		standings := balance.Standings(p.BudgetsOf(balance.Account), now)
		for _, standing := range standings {
			visit(budgetOf(balance, standing))
		}
		if len(standings) == 0 {
			visit(Budget{Account: balance.Account, Spent: balance.Lifetime()})
		}
	}
}
