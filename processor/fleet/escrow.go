package fleet

import (
	"maps"
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

// An allowance of nothing stays listed this long, so that a late copy of an earlier claim is known as one.
const emptyAllowanceMillis = 10 * minuteMillis

// Claim folds a claim. The answer is in the key's next balance.
//
// A gateway spends only what is counted already or what it holds. The fold lets an allowance grow
// only while the spend and all allowances fit in every limit. So the gateways together never pass one.
func (f *Fold) Claim(p *policy.Policy, c *Claim, clock int64) {
	f.Tick(p, clock)
	accounts := f.accounts(c.Tenant, c.KeyID)
	key := &accounts[0].Account.Balance
	allowance := key.Allowances[c.Gateway]
	switch {
	case allowance.Ended || c.Seq < allowance.Seq && !c.Ended:
	case c.Ended:
		allowance.InUse = min(allowance.Held(), c.InUse)
		allowance.Lent = 0
		allowance.Ended = true
	case c.Seq == allowance.Seq:
		// The gateway may have missed the answer, and gets it again.
		allowance.Lent = f.stillLent(allowance)
		allowance.Heard = clock
	default:
		lent := min(c.Keep, f.stillLent(allowance))
		room := f.room(accounts, allowance, c)
		if room >= c.Least {
			lent = max(lent, room)
		}
		allowance = Allowance{Seq: c.Seq, Lent: lent, InUse: c.InUse, Heard: clock}
	}
	if key.Allowances == nil {
		key.Allowances = map[string]Allowance{}
	}
	key.Allowances[c.Gateway] = allowance
	f.reviewLending(accounts)
}

// stillLent is 0 from midnight on, since a new window's credit may have gone to others.
func (f *Fold) stillLent(a Allowance) events.Money {
	if f.clock >= a.Heard+a.Life().Milliseconds() {
		return 0
	}
	return a.Lent
}

// room returns as much of a claim as every budget can lend in place of a former allowance, and marks
// the accounts that fall short. It is 0 without a budget: the gateway has heard of one before the fold.
func (f *Fold) room(accounts []*subject, former Allowance, c *Claim) events.Money {
	room := c.Want
	budgeted := false
	for _, s := range accounts {
		f.sumAllowances(s) // a wake may come up to a second late
		b := &s.Account.Balance
		for _, standing := range b.Standings(f.policy.For(s.Tenant), f.now()) {
			budgeted = true
			others := standing.Escrow.Held
			if former.counts(standing.Budget.Reset, f.clock) {
				others -= former.Held()
			}
			free := max(0, standing.Remaining()-others)
			if free < c.Need {
				b.ShortAt = f.clock
			} else {
				free -= (free - c.Need) / 4 // what it only wants must leave something for others' needs
			}
			room = min(room, free)
		}
	}
	if !budgeted {
		return 0
	}
	return room
}

// Release frees what a gateway holds, on an operator's word that it is gone.
type Release struct {
	Gateway string
	// Tenant and KeyID, where set, narrow it.
	Tenant, KeyID string
}

// Release folds a release. A gateway that is alive after all stops using the allowance, and claims again.
func (f *Fold) Release(p *policy.Policy, r Release, clock int64) {
	f.Tick(p, clock)
	for _, tenant := range slices.Sorted(maps.Keys(f.lent)) {
		for _, keyID := range slices.Sorted(maps.Keys(f.lent[tenant])) {
			allowance, found := f.lent[tenant][keyID][r.Gateway]
			if !found || r.Tenant != "" && r.Tenant != tenant || r.KeyID != "" && r.KeyID != keyID {
				continue
			}
			allowance.Lent = 0
			allowance.InUse = 0
			accounts := f.accounts(tenant, keyID)
			accounts[0].Account.Balance.Allowances[r.Gateway] = allowance
			f.reviewLending(accounts)
		}
	}
}

// reviewLending reviews a key and its tenant after a change to the key's allowances.
func (f *Fold) reviewLending(accounts []*subject) {
	f.noteLender(accounts[0])
	for _, s := range accounts {
		f.sumAllowances(s)
		f.review(s, nil)
	}
}

func (f *Fold) noteLender(key *subject) {
	if len(key.Account.Balance.Allowances) == 0 {
		delete(f.lent[key.Tenant], key.KeyID)
		return
	}
	if f.lent[key.Tenant] == nil {
		f.lent[key.Tenant] = map[string]map[string]Allowance{}
	}
	f.lent[key.Tenant][key.KeyID] = key.Account.Balance.Allowances
}

// reviewAllowances lets go of what vanished gateways held in windows that have ended.
func (f *Fold) reviewAllowances(s *subject) {
	a := s.Account
	if a.Lapse != 0 && a.Lapse <= f.clock {
		settings := f.policy.For(s.Tenant)
		budgets := append(settings.BudgetsFor(s.KeyID), settings.BudgetsFor("")...)
		maps.DeleteFunc(a.Balance.Allowances, func(_ string, allowance Allowance) bool { return f.lapsed(allowance, budgets) })
		f.noteLender(s)
		f.sumAllowances(s)
	}
	if a.Lapse != 0 {
		s.Wake = min(s.Wake, a.Lapse)
	}
}

func (f *Fold) lapsed(a Allowance, budgets []policy.Budget) bool {
	if a.Held() == 0 {
		return f.clock >= a.Heard+emptyAllowanceMillis
	}
	counts := func(b policy.Budget) bool { return a.counts(b.Reset, f.clock) }
	return !a.counts(policy.Daily, f.clock) && !slices.ContainsFunc(budgets, counts)
}

// sumAllowances works out an account's Escrow, and when that next changes by itself.
func (f *Fold) sumAllowances(s *subject) {
	keys := f.lent[s.Tenant]
	if s.KeyID != "" {
		keys = map[string]map[string]Allowance{s.KeyID: s.Account.Balance.Allowances}
	}
	resets := policy.Resets()
	sums := make([]Escrow, len(resets))
	lapse := int64(Never)
	for _, allowances := range keys {
		for _, allowance := range allowances {
			lapse = min(lapse, f.nextChange(allowance))
			for i, reset := range resets {
				if allowance.Held() > 0 && allowance.counts(reset, f.clock) {
					sums[i].Held = events.Sum(sums[i].Held, allowance.Held())
					sums[i].InUse = events.Sum(sums[i].InUse, allowance.InUse)
					sums[i].Holders++
				}
			}
		}
	}
	a := s.Account
	a.Balance.Escrow = map[policy.Reset]Escrow{}
	for i, reset := range resets {
		if sums[i].Holders > 0 {
			a.Balance.Escrow[reset] = sums[i]
		}
	}
	a.Lapse = lapse
	if lapse == Never {
		a.Lapse = 0
	}
}

// nextChange is the next clock at which an allowance may stop counting against some window, or be dropped.
func (f *Fold) nextChange(a Allowance) int64 {
	if a.Held() == 0 {
		return max(a.Heard+emptyAllowanceMillis, f.clock+1)
	}
	if end := a.Heard + max(a.Life(), Silence).Milliseconds(); end > f.clock {
		return end
	}
	return (f.clock/dayMillis + 1) * dayMillis
}
