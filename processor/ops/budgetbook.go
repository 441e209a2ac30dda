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
	if balance.Model != "" {
		return // it holds only the keys that overran it
	}
	if len(balance.Overran) > 0 || escrow.Stops(b.policy.Standings(balance, time.Time{})) {
		b.spentOut[balance.Account] = true
	}
}

func (b *budgetBook) holds(p *policy.Policy, now time.Time) Holds {
	if p != b.policy {
		b.policy = p
		b.spentOut = map[events.Account]bool{}
		for balance := range b.All(events.Account{}.Picks) {
			b.note(balance)
		}
	}
	var holds Holds
	for account := range b.spentOut {
		if standings := b.stopping(account, now); escrow.Stops(standings) {
			holds.add(account, new(budgetOf(*escrow.Exhausted(standings))))
		} else {
			delete(b.spentOut, account)
		}
	}
	return holds
}

// stopping returns an account's standings, with those of the accounts that it overran.
func (b *budgetBook) stopping(account events.Account, now time.Time) []escrow.Standing {
	balance := b.Of(account)
	if balance == nil {
		return nil
	}
	standings := b.policy.Standings(balance, now)
	for _, overrun := range balance.Overran {
		if other := b.Of(overrun); other != nil {
			standings = append(standings, b.policy.Standings(other, now)...)
		}
	}
	return standings
}

// eachBudget passes on each budget of the accounts that a filter picks, in no order of accounts.
func (b *budgetBook) eachBudget(filter events.Account, p *policy.Policy, now time.Time, visit func(Budget)) {
	holds := b.holds(p, now)
	for balance := range b.All(filter.Picks) {
		heldBy := holds.over(balance.Account)
		standings := p.Standings(balance, now)
		for _, standing := range standings {
			budget := budgetOf(standing)
			if pace := balance.PaceOf(standing.Budget); pace != nil {
				budget.PerDay = pace.PerDay(now)
				budget.RunsOutAt = standing.RunsOut(budget.PerDay, now)
			}
			if !budget.Stops() {
				budget.HeldBy = heldBy
			}
			visit(budget)
		}
		if len(standings) == 0 && balance.Plain() {
			visit(Budget{Account: balance.Account, Spent: balance.Lifetime(), HeldBy: heldBy})
		}
	}
}
