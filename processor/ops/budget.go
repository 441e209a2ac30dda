package ops

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/policy/admin"
)

// BudgetState says how near an account is to a limit.
type BudgetState string

const (
	BudgetOK        BudgetState = "ok"
	BudgetWarning   BudgetState = "warning" // past a warn_at
	BudgetExhausted BudgetState = "exhausted"
)

// Budget is where an account stands against one budget. For an account that has none, it holds only
// all that the account has ever spent.
type Budget struct {
	events.Account
	Spent events.Money `json:"spent_usd"`
	// Limit includes what was Granted for this window.
	Limit     *events.Money `json:"limit_usd,omitzero"`
	Granted   events.Money  `json:"granted_usd,omitzero"`
	Remaining *events.Money `json:"remaining_usd,omitzero"`
	// Held is the part of Remaining that gateways have as allowances, or that is unaccounted for.
	Held     events.Money `json:"held_usd,omitzero"`
	Reset    escrow.Reset `json:"limit_reset,omitzero"`
	Timezone string       `json:"timezone,omitzero"`
	StartsAt time.Time    `json:"starts_at,omitzero"`
	ResetsAt time.Time    `json:"resets_at,omitzero"`
	State    BudgetState  `json:"state,omitzero"`
	// Shadow is set if the budget is not enforced.
	Shadow bool `json:"shadow,omitzero"`
	// Own is set if the key was made with the budget, which is then not in the policy.
	Own bool `json:"own,omitzero"`
	// PerDay is the recent rate of spend. RunsOutAt is when it uses up the credit, if that is before the reset.
	PerDay    events.Money `json:"usd_per_day,omitzero"`
	RunsOutAt time.Time    `json:"runs_out_at,omitzero"`
	// HeldBy is the account of another budget, which is exhausted and stops all that this one selects.
	HeldBy *events.Account `json:"held_by,omitzero"`
}

// Stops reports whether the budget is exhausted, and enforced.
func (b Budget) Stops() bool { return b.State == BudgetExhausted && !b.Shadow }

// BaseLimit is the limit without what was granted.
func (b Budget) BaseLimit() events.Money { return *b.Limit - b.Granted }

// Location is where the budget's windows begin.
func (b Budget) Location() *time.Location { return b.Reset.In(b.Timezone).Location() }

// Window names the span that Spent covers, as its own zone's calendar has it.
func (b Budget) Window() string {
	start := b.StartsAt.In(b.Location())
	zone := " (" + cmp.Or(b.Timezone, "UTC") + ")"
	switch b.Reset {
	case escrow.Daily:
		return start.Format("2 Jan 2006") + zone
	case escrow.Weekly:
		return start.Format("week of 2 Jan 2006") + zone
	case escrow.Monthly:
		return start.Format("January 2006") + zone
	}
	return "all time"
}

// used is the share of the limit that is spent, up to 1.
func (b Budget) used() float64 {
	if b.Spent >= *b.Limit {
		return 1
	}
	return float64(b.Spent) / float64(*b.Limit)
}

func budgetOf(standing escrow.Standing) Budget {
	budget := Budget{
		Account:   standing.Account,
		Spent:     standing.Spent,
		Limit:     new(standing.Limit),
		Remaining: new(standing.Remaining()),
		Held:      standing.Remaining() - max(0, standing.Lendable()-standing.Escrow.Held),
		Granted:   standing.Limit - standing.Budget.Limit,
		Reset:     standing.Budget.Reset.Every(),
		Timezone:  standing.Budget.Reset.Zone(),
		StartsAt:  standing.Start,
		Own:       standing.Budget.Own,
		Shadow:    standing.Budget.Shadow,
		ResetsAt:  standing.End,
		State:     BudgetOK,
	}
	if standing.Remaining() == 0 {
		budget.State = BudgetExhausted
	} else if standing.Alarming() {
		budget.State = BudgetWarning
	}
	return budget
}

func (s *Service) eachBudget(ctx context.Context, filter events.Account, visit func(Budget)) error {
	return consult(ctx, s, s.cluster.Topics.Balances, func(book *budgetBook) {
		book.eachBudget(filter, s.admin.Latest().Policy, s.Now(), visit)
	})
}

// Budgets lists each budget of each account that has spent or asked for something, by tenant and key.
func (s *Service) Budgets(ctx context.Context, filter events.Account) (budgets []Budget, err error) {
	err = s.eachBudget(ctx, filter, func(b Budget) { budgets = append(budgets, b) })
	slices.SortStableFunc(budgets, func(a, b Budget) int { return a.Compare(b.Account) })
	return budgets, err
}

// OwnBudgets lists the budgets of one account.
func (s *Service) OwnBudgets(ctx context.Context, account events.Account) (budgets []Budget, err error) {
	account = s.meant(account)
	err = consult(ctx, s, s.cluster.Topics.Balances, func(book *budgetBook) {
		balance := book.Of(account)
		if balance == nil {
			balance = &escrow.Balance{Account: account}
		}
		for _, standing := range s.admin.Latest().Policy.Standings(balance, s.Now()) {
			budgets = append(budgets, budgetOf(standing))
		}
	})
	return budgets, err
}

// FullestBudgets returns at most limit of the budgets that have one, the most used first, and counts the rest.
func (s *Service) FullestBudgets(ctx context.Context, filter events.Account, limit int) (budgets []Budget, more int64, err error) {
	fullest := shortlist[Budget]{limit: limit, compare: func(a, b Budget) int {
		return cmp.Or(cmp.Compare(b.used(), a.used()), a.Compare(b.Account), cmp.Compare(a.Reset, b.Reset))
	}}
	err = s.eachBudget(ctx, filter, func(b Budget) {
		if b.Limit != nil {
			fullest.offer(b)
		}
	})
	return fullest.values, fullest.offered - int64(len(fullest.values)), err
}

// meant reads a glob whose keys share a budget as their team, since it can name no one key.
func (s *Service) meant(account events.Account) events.Account {
	p := s.admin.Latest().Policy
	team := account
	team.Shared = true
	if p.For(account.Tenant).IsKeyGlob(account.KeyID) && len(p.BudgetsOf(team)) > 0 {
		return team
	}
	return account
}

// maxAddition is the most that one adjustment may add. One that takes back has no bound, since
// version 1 charged any amount.
const maxAddition = Amount(MaxGrant)

// Adjustment corrects the spend of a key, its teams and its tenant or, with no KeyID, of the tenant alone.
type Adjustment struct {
	events.Account
	Change Amount
	// Day is when the wrong charge was made. It may be left out.
	Day time.Time
}

// Adjust records an adjustment. One that takes back more than was spent leaves zero.
func (s *Service) Adjust(ctx context.Context, actor Actor, a Adjustment) error {
	if err := s.checkAccount(a.Tenant, a.KeyID); err != nil {
		return err
	}
	switch {
	case a.Change == 0:
		return refuse(ErrInvalid, "the amount is 0; give one below 0 to take a charge back, or above 0 to add one")
	case a.Change > maxAddition:
		return refuse(ErrInvalid, "an adjustment may add at most %s", maxAddition.USD())
	case a.Day.After(s.Now()) || !a.Day.IsZero() && a.Day.Unix() < 0:
		return refuse(ErrInvalid, "the day must be that of a charge, so today or earlier")
	}
	if a.Change < 0 {
		spent, err := s.HasSpent(ctx, a.Account)
		if err != nil {
			return err
		}
		if !spent {
			return refuse(ErrNotFound, "this tenant and key have spent nothing; check them against `doomstop budget show`")
		}
	}
	return s.submit(ctx, actor, admin.Entry{Kind: admin.Adjust, Tenant: a.Tenant, KeyID: a.KeyID, Change: int64(a.Change), Day: a.Day.UTC()})
}

func (s *Service) checkAccount(tenant, keyID string) error {
	switch {
	case tenant == "":
		return refuse(ErrInvalid, "the tenant is empty")
	case s.admin.Latest().Policy.For(tenant).IsKeyGlob(keyID):
		return refuse(ErrInvalid, "name one key; a glob stands for keys only in a policy")
	case max(len(tenant), len(keyID)) > events.MaxIdentifier:
		return refuse(ErrInvalid, "a tenant's or a key's name has at most %d bytes", events.MaxIdentifier)
	}
	return nil
}
