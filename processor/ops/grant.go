package ops

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy/admin"
)

// A Grant is credit that was added to an account's budgets.
type Grant struct {
	// Number is its action's.
	Number int64     `json:"number"`
	Time   time.Time `json:"time"`
	events.Account
	Amount    events.Money `json:"amount_usd"`
	By        string       `json:"by,omitzero"`
	Why       string       `json:"why,omitzero"`
	TakenBack bool         `json:"taken_back,omitzero"`
}

func (s *Service) grantOf(number int64, e *admin.Entry) Grant {
	undone, _ := s.admin.Recorded(takingBack(number)) // its key has only the one request
	return Grant{Number: number, Time: e.Time, Account: e.Account(), Amount: e.Amount, By: e.By, Why: e.Why, TakenBack: undone != nil}
}

// takingBack is the same for all who take a grant back, so that only the first counts.
func takingBack(number int64) admin.Once {
	return admin.Once{Key: "take back " + strconv.FormatInt(number, 10)}
}

func accountEntry(kind admin.Kind, account events.Account, amount events.Money) admin.Entry {
	return admin.Entry{Kind: kind, Tenant: account.Tenant, KeyID: account.KeyID, Shared: account.Shared, Model: account.Model, Amount: amount}
}

// Grant adds credit to each budget of an account, until it next resets.
func (s *Service) Grant(ctx context.Context, actor Actor, account events.Account, amount events.Money) (Grant, error) {
	switch {
	case amount <= 0:
		return Grant{}, refuse(ErrInvalid, "the amount must be above 0")
	case amount > MaxGrant:
		return Grant{}, refuse(ErrInvalid, "a grant may be at most %s; for more, raise the budget in the policy", dollars(MaxGrant))
	}
	account = s.meant(account)
	if err := s.checkGrantee(ctx, account); err != nil {
		return Grant{}, err
	}
	recorded, err := s.record(ctx, actor, accountEntry(admin.Grant, account, amount))
	if err != nil {
		return Grant{}, err
	}
	return s.grantOf(s.admin.Number(recorded), recorded), nil
}

func (s *Service) checkGrantee(ctx context.Context, account events.Account) error {
	if !account.Shared {
		if err := s.checkAccount(account.Tenant, account.KeyID); err != nil {
			return err
		}
	}
	if len(s.admin.Latest().Policy.BudgetsOf(account)) > 0 {
		return nil
	}
	own, err := s.OwnBudgets(ctx, account)
	if err == nil && len(own) == 0 {
		return refuse(ErrNotFound, "there is no budget for this tenant, key and model; check them against `doomstop budget show`")
	}
	return err
}

// HasSpent reports whether the key that an account names, or else its tenant, has ever been charged.
func (s *Service) HasSpent(ctx context.Context, account events.Account) (spent bool, err error) {
	payer := account.Key()
	if s.meant(account).Shared {
		payer = account.WholeTenant()
	}
	err = consult(ctx, s, s.cluster.Topics.Balances, func(book *budgetBook) {
		balance := book.Of(payer)
		spent = balance != nil && balance.Lifetime() > 0
	})
	return spent, err
}

// Grants returns up to DefaultLimit of the grants to the accounts that a filter picks, newest first.
func (s *Service) Grants(ctx context.Context, filter events.Account) (grants []Grant, err error) {
	if err := s.admin.Sync(ctx); err != nil {
		return nil, err
	}
	for i, e := range slices.Backward(s.admin.Entries()) {
		if e.Kind == admin.Grant && filter.Picks(e.Account()) && len(grants) < DefaultLimit {
			grants = append(grants, s.grantOf(int64(i+1), e))
		}
	}
	return grants, nil
}

// FindGrant returns one of a tenant's grants or, if the tenant is empty, of any.
func (s *Service) FindGrant(ctx context.Context, tenant string, number int64) (Grant, error) {
	e, err := s.action(ctx, number)
	if err != nil {
		return Grant{}, err
	}
	if e == nil || e.Kind != admin.Grant || tenant != "" && e.Tenant != tenant {
		return Grant{}, refuse(ErrNotFound, "there is no grant with the number %d", number)
	}
	return s.grantOf(number, e), nil
}

// TakeBack takes a grant from the budgets that still have it. To do so again changes nothing.
func (s *Service) TakeBack(ctx context.Context, actor Actor, grant Grant) (Grant, error) {
	entry := accountEntry(admin.TakeBack, grant.Account, grant.Amount)
	entry.Undoes = grant.Number
	entry.Day = grant.Time
	actor.Once = takingBack(grant.Number)
	grant.TakenBack = true
	return grant, s.submit(ctx, actor, entry)
}
