package fleet

import (
	"reflect"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/policy"
)

// Claim folds a claim. The answer is in the key's next balance.
//
// A gateway spends only what is counted already or what it holds. The fold lets an allowance grow only
// while the spend, what is unaccounted for and all allowances fit in every limit. So the gateways together
// never pass one.
func (f *Fold) Claim(p *policy.Policy, c *escrow.Claim, appended int64) {
	f.Tick(p, appended)
	accounts := f.accounts(c.Account)
	key := &accounts[0].Books.Balance
	allowance := key.Allowances[c.Holder()]
	switch {
	case allowance.Ended:
	case c.Ended && c.Overdrawn:
		allowance = escrow.Allowance{Seq: allowance.Seq, InUse: c.InUse, Heard: f.clock, Ended: true}
	case c.Ended:
		allowance.InUse = min(allowance.Held(), c.InUse)
		allowance.Lent = 0
		allowance.Ended = true
	case c.Seq < allowance.Seq: // a late copy
	case c.Seq == allowance.Seq:
		// The gateway may have missed the answer, and gets it again.
		allowance = f.answer(accounts, c, f.stillLent(allowance))
	default:
		f.holdUnaccounted(accounts, c.Gateway, c.Unaccounted, f.clock)
		allowance = f.answer(accounts, c, f.lend(accounts, allowance, c))
	}
	if key.Allowances == nil {
		key.Allowances = map[string]escrow.Allowance{}
	}
	allowance.Models = c.Model
	key.Allowances[c.Holder()] = allowance
	f.sumAllowances(accounts[0])
	f.reviewAccounts(accounts, nil)
}

// answer returns the allowance for a claim. It lasts until any of the accounts' windows ends.
func (f *Fold) answer(accounts []*subject, c *escrow.Claim, lent events.Money) escrow.Allowance {
	a := escrow.Allowance{Seq: c.Seq, Lent: lent, InUse: c.InUse, Requests: c.Requests, Heard: f.clock}
	for _, s := range accounts {
		for _, budget := range f.budgets(s) {
			if budget.Reset.Zone() == "" {
				continue
			}
			start, end := budget.Reset.Window(f.now())
			begins, ends := a.Span()
			a.Begins = max(begins, start.UnixMilli())
			a.Ends = min(ends, end.UnixMilli())
		}
	}
	return a
}

// stillLent is 0 in any other window than the claim's, since that one's credit may have gone to others.
func (f *Fold) stillLent(a escrow.Allowance) events.Money {
	if !f.inSpan(a) {
		return 0
	}
	return a.Lent
}

func (f *Fold) inSpan(a escrow.Allowance) bool {
	begins, ends := a.Span()
	return begins <= f.clock && f.clock < ends
}

// lend returns as much of a claim as every budget can lend in place of a former allowance. Without a
// budget nothing is added: the gateway has heard of one before the fold.
func (f *Fold) lend(accounts []*subject, former escrow.Allowance, c *escrow.Claim) events.Money {
	lent := min(c.Keep, max(0, f.stillLent(former)-c.Unaccounted))
	room := c.Want
	offers := map[*subject]events.Money{} // the most that each account with a budget could lend
	for _, s := range accounts {
		free, budgeted := f.freeFor(s, former, c)
		if !budgeted {
			continue
		}
		offers[s] = free
		if free < c.Need {
			s.Books.Balance.ShortAt = f.clock
		} else {
			free -= (free - c.Need) / 4 // what it only wants must leave something for others' needs
		}
		room = min(room, free)
	}
	if len(offers) > 0 && room >= c.Least {
		lent = max(lent, room)
	}
	for s, free := range offers {
		f.noteWaiter(&s.Books.Balance, c, free, lent)
		for _, budget := range f.budgets(s) {
			f.editWindow(s, budget.Reset, f.clock, func(w *escrow.Window) { w.Lent = w.Lent || lent > 0 })
		}
	}
	return lent
}

// freeFor returns what an account's budgets leave for a claim, beside all other allowances.
func (f *Fold) freeFor(s *subject, former escrow.Allowance, c *escrow.Claim) (free events.Money, budgeted bool) {
	b := &s.Books.Balance
	others := b.Escrow.Held - former.Held()
	ahead := f.aheadOf(b, c)
	free = events.MaxMoney
	standings := b.Standings(escrow.Enforced(f.budgets(s)), f.now())
	for _, standing := range standings {
		left := max(0, standing.Lendable()-others)
		if ahead != nil {
			left = leftBehind(ahead, left, standing.Lendable(), c)
		}
		free = min(free, left)
	}
	return free, len(standings) > 0
}

// sumAllowances works out a key's Escrow, and changes that of the other accounts that select it by as
// much: their keys are never walked. It returns those that have changed.
func (f *Fold) sumAllowances(key *subject) (changed []*subject) {
	sums := map[string]escrow.Holdings{} // by model glob, and of all under ""
	for holder, allowance := range key.Books.Balance.Allowances {
		for _, glob := range append(escrow.SplitModels(allowance.Models), "") {
			sum := sums[glob]
			sum.Add(allowance.Holdings(allowance.Gateway(holder)), 1)
			sums[glob] = sum
		}
	}
	others := []events.Account{key.WholeTenant()}
	if f.policy != nil { // state of version 2 is summed before any policy, and has no other accounts
		others = append(others, f.policy.Selecting(key.Account)...)
	}
	for _, account := range others {
		former := key.Books.holdings(account.Model)
		if reflect.DeepEqual(sums[account.Model], former) {
			continue
		}
		s := f.find(Subject{Kind: Spend, Account: account})
		s.Books.Balance.Escrow.Add(former, -1)
		s.Books.Balance.Escrow.Add(sums[account.Model], 1)
		f.unsaved[s.Key()] = true
		changed = append(changed, s)
	}
	key.Books.Balance.Escrow = sums[""]
	delete(sums, "")
	key.Books.ForModels = sums
	f.unsaved[key.Key()] = true
	return changed
}
