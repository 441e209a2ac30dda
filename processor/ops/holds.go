package ops

import (
	"cmp"
	"context"
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

// Holds knows the exhausted budgets that stop sessions. The zero value has none.
type Holds struct {
	// by has the budget that holds each key, team or tenant. A key's may be that of a model which it overran.
	by    map[events.Account]*Budget
	teams []heldTeam // in order
}

type heldTeam struct {
	events.Account
	has func(keyID string) bool
}

func (h *Holds) add(account events.Account, budget *Budget) {
	if h.by == nil {
		h.by = map[events.Account]*Budget{}
	}
	h.by[account] = budget
	if account.Shared {
		i, _ := slices.BinarySearchFunc(h.teams, account, heldTeam.Compare)
		h.teams = slices.Insert(h.teams, i, heldTeam{Account: account, has: policy.KeyMatcher(account.KeyID)})
	}
}

// On returns the budget that holds a key's sessions, which may be its team's or its tenant's, or nil.
func (h Holds) On(tenant, keyID string) *Budget {
	if budget := h.by[events.Account{Tenant: tenant, KeyID: keyID}]; budget != nil {
		return budget
	}
	for _, team := range h.teams {
		if team.Tenant == tenant && team.has(keyID) {
			return h.by[team.Account]
		}
	}
	return h.by[events.Account{Tenant: tenant}]
}

// over returns the account of a budget that holds all of another account's keys, or nil.
func (h Holds) over(account events.Account) *events.Account {
	account.Model = ""
	budget := cmp.Or(h.by[account], h.by[account.WholeTenant()])
	if account.IsKey() {
		budget = h.On(account.Tenant, account.KeyID)
	}
	if budget == nil {
		return nil
	}
	return &budget.Account
}

// Holds finds the accounts that are held now. A budget in shadow holds none.
func (s *Service) Holds(ctx context.Context) (holds Holds, err error) {
	err = consult(ctx, s, s.cluster.Topics.Balances, func(book *budgetBook) { holds = book.holds(s.admin.Latest().Policy, s.Now()) })
	return holds, err
}
