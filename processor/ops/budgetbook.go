package ops

import (
	"time"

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
	spentOut map[AccountFilter]bool
}

func (b *budgetBook) Add(record *stream.Record) error {
	balance, err := b.Balances.Add(record)
	if balance != nil && b.policy != nil {
		b.note(balance)
	}
	return err
}

func (b *budgetBook) note(balance *fleet.Balance) {
	if fleet.Exhausted(balance.Standings(b.policy.For(balance.Tenant), time.Time{})) != nil {
		b.spentOut[AccountFilter{Tenant: balance.Tenant, KeyID: balance.KeyID}] = true
	}
}

func (b *budgetBook) holds(p *policy.Policy, now time.Time) Holds {
	if p != b.policy {
		b.policy = p
		b.spentOut = map[AccountFilter]bool{}
		for balance := range b.All(func(tenant, _ string) bool { return len(p.For(tenant).Budgets) > 0 }) {
			b.note(balance)
		}
	}
	holds := Holds{}
	for account := range b.spentOut {
		settings := p.For(account.Tenant)
		var exhausted *fleet.Standing
		balance := b.Of(account.Tenant, account.KeyID)
		if balance != nil {
			exhausted = fleet.Exhausted(balance.Standings(settings, now))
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
func (b *budgetBook) eachBudget(filter AccountFilter, p *policy.Policy, now time.Time, visit func(Budget)) {
	for balance := range b.All(filter.picks) {
		standings := balance.Standings(p.For(balance.Tenant), now)
		for _, standing := range standings {
			visit(budgetOf(balance, standing))
		}
		if len(standings) == 0 {
			visit(Budget{Tenant: balance.Tenant, KeyID: balance.KeyID, Spent: balance.Lifetime()})
		}
	}
}
