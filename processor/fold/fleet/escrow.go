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
	allowance := key.Allowances[c.Gateway]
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
		allowance = escrow.Allowance{Seq: c.Seq, Lent: f.stillLent(allowance), InUse: c.InUse, Requests: c.Requests, Heard: f.clock}
	default:
		f.holdUnaccounted(accounts, c.Gateway, c.Unaccounted, f.clock)
		allowance = escrow.Allowance{Seq: c.Seq, Lent: f.lend(accounts, allowance, c), InUse: c.InUse, Requests: c.Requests, Heard: f.clock}
	}
	if key.Allowances == nil {
		key.Allowances = map[string]escrow.Allowance{}
	}
	key.Allowances[c.Gateway] = allowance
	f.reviewLending(accounts)
}

// stillLent is 0 on any other day than the claim's, since that window's credit may have gone to others.
func (f *Fold) stillLent(a escrow.Allowance) events.Money {
	if !f.sameDay(a.Heard) {
		return 0
	}
	return a.Lent
}

func (f *Fold) sameDay(clock int64) bool { return clock/dayMillis == f.clock/dayMillis }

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
	standings := b.Standings(f.budgets(s), f.now())
	for _, standing := range standings {
		left := max(0, standing.Lendable()-others)
		if ahead != nil {
			left = leftBehind(ahead, left, standing.Lendable(), c)
		}
		free = min(free, left)
	}
	return free, len(standings) > 0
}

// reviewLending reviews a key and its tenant after a change to the key's allowances.
func (f *Fold) reviewLending(accounts []*subject) {
	f.sumAllowances(accounts[0])
	for _, s := range accounts {
		f.review(s, nil)
	}
}

// sumAllowances works out a key's Escrow, and changes its tenant's by as much: a tenant's keys are
// never walked. It reports whether there was a change.
func (f *Fold) sumAllowances(key *subject) bool {
	b := &key.Books.Balance
	var sum escrow.Holdings
	for gateway, allowance := range b.Allowances {
		sum.Add(allowance.Holdings(gateway), 1)
	}
	if reflect.DeepEqual(sum, b.Escrow) {
		return false
	}
	tenant := f.find(Subject{Kind: Spend, Account: key.WholeTenant()})
	total := &tenant.Books.Balance.Escrow
	total.Add(b.Escrow, -1)
	total.Add(sum, 1)
	b.Escrow = sum
	f.unsaved[key.Key()] = true
	f.unsaved[tenant.Key()] = true
	return true
}
