package fleet

import (
	"slices"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/policy"
)

// accountKey is where the store has an account.
func accountKey(account events.Account) string { return Subject{Kind: Spend, Account: account}.Key() }

// parseAccountKey undoes accountKey.
func parseAccountKey(key string) events.Account {
	const name = 3 // the place of a subject's Name, which an account does not have
	parts := strings.Split(key, separator)
	if len(parts) <= name {
		return events.Account{}
	}
	return events.AccountNamed(slices.Delete(parts, name, name+1)[1:])
}

// account finds an account. Its windows are the present ones.
func (f *Fold) account(account events.Account) *subject {
	s := f.find(Subject{Kind: Spend, Account: account})
	f.rollWindows(s)
	return s
}

// accounts returns those that pay for a key's spend: its own, its tenant's, and then its teams' and those
// of the model globs that the payer lists. With no KeyID, it is the tenant's alone.
func (f *Fold) accounts(payer events.Account) (accounts []*subject) {
	for _, account := range slices.Compact(f.policy.Paying(payer)) {
		accounts = append(accounts, f.account(account))
	}
	return accounts
}

func (f *Fold) budgets(s *subject) []escrow.Budget {
	return f.policy.BudgetsWith(s.Account, s.Books.Balance.Own)
}

// unwanted reports whether an account was made for budgets that the policy no longer has.
func (f *Fold) unwanted(account events.Account) bool {
	return !account.Plain() && len(f.policy.BudgetsOf(account)) == 0
}

// reviewAccounts ends the folding of a record that has changed some accounts. No subject may be used afterwards.
func (f *Fold) reviewAccounts(accounts []*subject, operator *Operator) {
	for _, s := range accounts {
		f.review(s, operator)
	}
	f.reviewMembers(operator)
}

// spend charges a key, its tenant and its teams, in the windows of the total's date.
func (f *Fold) spend(key *subject, t *Total, added Counts) {
	accounts := f.accounts(t.Account)
	for _, s := range accounts {
		s.noteExamples(t.Sessions, f.clock, spenderMemory)
	}
	f.watchSpend(f.account(t.WholeTenant()), t.Clock, added)
	before := key.Books.Balance.Lifetime()
	for _, s := range accounts {
		if late := f.postSpend(s, t.Clock, added); late {
			f.warnOfLateSpend(t.Clock)
		}
		if b := &s.Books.Balance; s.Plain() {
			if b.Seen == nil {
				b.Seen = map[int]int64{}
			}
			b.Seen[t.Source] = t.Next
		}
	}
	f.book(key.Subject, "", t.Clock, Amounts{Spent: int64(key.Books.Balance.Lifetime() - before), BYOK: added.BYOK})
	f.reviewAccounts(accounts, nil)
}

// spendOnModel charges the accounts that select a model. A model's total comes before its key's, so
// by the time that a gateway sees its spend in the key's balance, these have it too.
func (f *Fold) spendOnModel(model *subject, t *Total, added Counts) {
	if added.Nano == 0 {
		return
	}
	model.Lifetime.add(cost{Spent: added.Nano, BYOK: added.BYOK})
	var accounts []*subject
	for _, account := range f.policy.Selecting(t.Account) {
		if !f.policy.For(t.Tenant).CountsModel(account.Model, t.Name) {
			continue
		}
		s := f.account(account)
		f.postSpend(s, t.Clock, added)
		accounts = append(accounts, s)
		if key := f.noteOverrun(t.Account, s); key != nil {
			accounts = append(accounts, key)
		}
	}
	f.reviewAccounts(accounts, nil)
}

// SetKeyBudget folds a change to the budget that a key has of its own.
func (f *Fold) SetKeyBudget(p *policy.Policy, c *escrow.KeyBudgetChange, appended int64) {
	f.Tick(p, appended)
	key := f.account(events.Account{Tenant: c.Tenant, KeyID: c.KeyID})
	if c.Seq <= key.Books.OwnSeq {
		return
	}
	key.Books.OwnSeq = c.Seq
	key.Books.Balance.Own = c.Budget
	if c.Budget.Limits() {
		f.recountKey(key, c.Budget.Budget(c.KeyID).Reset)
	}
	f.reviewAccounts([]*subject{key}, nil)
}
