package fleet

import (
	"cmp"
	"slices"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

// Runtimes know stops of a key and of a tenant, and nothing of the policy's globs. So any other account
// has no commands of its own, and stops its members instead: each key that it selects gets a key's stop.

// inherited returns the standings of the other accounts that can stop a key: its teams', and those that it Overran.
func (f *Fold) inherited(key *subject) (standings []escrow.Standing) {
	b := &key.Books.Balance
	overran := b.Overran
	b.Overran = nil
	for _, account := range f.policy.Selecting(key.Account) {
		if account.Model != "" && !slices.Contains(overran, account) {
			continue
		}
		balance := &escrow.Balance{Account: account}
		if s := f.load(accountKey(account)); s != nil {
			balance = &s.Books.Balance
		}
		more := f.policy.Standings(balance, f.now())
		if account.Model != "" {
			if !escrow.Stops(more) {
				continue
			}
			b.Overran = append(b.Overran, account)
		}
		standings = append(standings, more...)
	}
	return standings
}

// noteOverrun is for a key that has just spent from a model's account. Only a gateway can refuse one
// model, so a key that uses none is stopped once the account is exhausted. It returns the key if so.
func (f *Fold) noteOverrun(account events.Account, model *subject) *subject {
	if !escrow.Stops(f.policy.Standings(&model.Books.Balance, f.now())) {
		return nil
	}
	key := f.account(account)
	b := &key.Books.Balance
	if len(b.Allowances) > 0 || slices.Contains(b.Overran, model.Account) {
		return nil
	}
	b.Overran = append(b.Overran, model.Account)
	return key
}

// passOn has an account's members reviewed, if it has run out, or has credit again.
func (f *Fold) passOn(s *subject, exhausted *escrow.Standing) {
	if cause := causeOf(exhausted); cause != s.Books.PassedOn {
		s.Books.PassedOn = cause
		f.turned = append(f.turned, s.Account)
	}
}

// reviewMembers reviews the keys of the accounts that have turned. No subject may be in use.
func (f *Fold) reviewMembers(operator *Operator) {
	if len(f.turned) == 0 {
		return
	}
	var keys []string
	for _, account := range f.turned {
		keys = append(keys, f.members(account)...)
	}
	f.turned = nil
	f.reviewAllFor(keys, operator)
}

// members returns where the store has the keys that an account may stop.
func (f *Fold) members(account events.Account) (keys []string) {
	if account.KeyID != "" && !account.Shared {
		return []string{accountKey(account.Key())}
	}
	prefix := string(Spend) + separator + account.Tenant + separator
	consider := func(key string) {
		member := parseAccountKey(key)
		if member.IsKey() && slices.Contains(f.policy.Selecting(member), account) {
			keys = append(keys, key)
		}
	}
	if account.Model != "" {
		// It stops only keys that spend from it, and those that it has stopped have a timer.
		for key := range f.timers.Keys() {
			if strings.HasPrefix(key, prefix) {
				consider(key)
			}
		}
		return keys
	}
	fixed, _, _ := strings.Cut(strings.ReplaceAll(account.KeyID, "?", "*"), "*")
	f.Save()
	err := f.store.Each([]byte(prefix+fixed), func(key, _ []byte) error {
		consider(string(key))
		return nil
	})
	f.err = cmp.Or(f.err, err)
	return keys
}
