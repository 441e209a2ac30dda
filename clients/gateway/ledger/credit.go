package ledger

import (
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

// spareShare is the part of the remaining credit that all gateways together keep spare: a twentieth.
// It bounds what idle allowances strand when gateways vanish.
const spareShare = 20

// credit is the budgets that limit a pool, as their latest balances show them. It only guides
// what to claim and what to tell a caller. What may be spent is the fold's decision.
type credit struct {
	budgets []budget
	// short is set if some gateway needs more than there is.
	short bool
	// contested is set if a request waits for the same credit on another key or gateway.
	contested bool
}

type budget struct {
	escrow.Standing
	// held is unaccounted for or with silent gateways, which heldBy names.
	held   events.Money
	heldBy []string
	// What other gateways, or this one for other keys, hold and use, and how many allowances they have.
	othersHold events.Money
	othersUse  events.Money
	others     int
	// crowd counts the requests that share the budget now.
	crowd int
}

// spendable is what would be left if the requests in flight cost nothing.
func (b budget) spendable() events.Money { return max(0, b.Remaining()-b.held) }

func (l *Ledger) credit(p *pool, now time.Time) credit {
	var c credit
	own := l.balance(p.id.Key()).Allowances[l.holder(p)].Holdings(l.Name())
	for _, limit := range l.limits(p) {
		balance := l.balance(limit.account)
		clock := balance.foldClock(now)
		c.short = c.short || balance.Short()
		c.contested = c.contested || balance.OtherWaiter(l.holder(p), p.id.KeyID, clock.UnixMilli()) != nil
		here, reported := p.inFlight+len(p.waiting), own.Requests
		if limit.account == p.id.WholeTenant() {
			here, reported = p.tenant.requests, p.tenant.reported
		}
		for _, standing := range balance.Standings(limit.budgets, clock) {
			b := budget{
				Standing:  standing,
				othersUse: max(0, standing.Escrow.InUse-own.InUse),
				others:    max(0, standing.Escrow.Holders-own.Holders),
				crowd:     here + max(0, standing.Escrow.Requests-reported),
			}
			b.held, b.heldBy = standing.Withheld(l.Name())
			silentOthers := b.held - standing.Unaccounted.Total()
			b.othersHold = max(0, standing.Escrow.Held-own.Held-silentOthers)
			c.budgets = append(c.budgets, b)
		}
	}
	return c
}

// A heardBalance is a balance, and when it came.
type heardBalance struct {
	*escrow.Balance
	at time.Time
}

// foldClock estimates the fold's clock. Windows reset by that one, not by this machine's.
func (b heardBalance) foldClock(now time.Time) time.Time {
	if b.Clock == 0 {
		return now
	}
	return time.UnixMilli(b.Clock).Add(now.Sub(b.at))
}

func (l *Ledger) balance(id events.Account) heardBalance {
	if b, found := l.balances[id]; found {
		return b
	}
	return heardBalance{Balance: &escrow.Balance{Account: id}}
}

// least returns the smallest of a figure over the budgets.
func (c credit) least(figure func(budget) events.Money) events.Money {
	least := events.MaxMoney
	for _, b := range c.budgets {
		least = min(least, figure(b))
	}
	return least
}

func (c credit) spendable() events.Money { return c.least(budget.spendable) }

// share is what a request that can take more or less should get. One alone gets three quarters
// of the credit that is free. A crowd shares half, so that there is always some left for the next.
func (c credit) share(p *pool) events.Money {
	return c.least(func(b budget) events.Money {
		free := max(0, b.spendable()-p.inUse()-b.othersUse)
		if b.crowd <= 1 {
			return free - free/4
		}
		return free / events.Money(2*b.crowd)
	})
}

// spare is how much a pool should have beyond what it uses, so that the next requests need not wait.
func (c credit) spare(p *pool, now time.Time) events.Money {
	demand := p.demand.at(now).spare()
	if c.short || demand == 0 {
		return 0
	}
	most := c.least(func(b budget) events.Money { return b.spendable() / events.Money(spareShare*(b.others+1)) })
	// However little a key has needed so far, it gets enough to go on for a while without Kafka.
	return min(max(demand, most/5), most)
}

// A Shortfall is a budget that a request does not fit, whatever the requests in flight come to cost.
type Shortfall struct {
	Account events.Account
	// Remaining is what is left once settled spend and Held are taken off.
	Limit, Remaining events.Money
	// Reserved is the part of Remaining that this gateway's requests in flight on the key hold.
	Reserved events.Money
	// Held is kept for replies whose usage is not known, or by gateways that have gone silent.
	// `doomstop budget release` frees it, given one of the gateways' names in HeldBy.
	Held   events.Money
	HeldBy []string
	Reset  escrow.Reset
	Resets time.Time // zero for never
}

func (*Shortfall) Error() string { return "the request does not fit the budget" }

// shortfall returns the budget with the least left, if cost does not fit it.
func (l *Ledger) shortfall(c credit, p *pool, cost events.Money) (worst *Shortfall) {
	for _, b := range c.budgets {
		left := max(0, b.spendable()-p.unconfirmed-p.unreported())
		fits := cost <= left && b.Remaining() > 0
		anotherIsTighter := worst != nil && worst.Remaining <= left
		if fits || anotherIsTighter {
			continue
		}
		worst = &Shortfall{
			Account:   b.Account,
			Limit:     b.Limit,
			Remaining: left,
			Reserved:  min(p.reserved, left),
			Held:      events.Sum(b.held, p.unreported()),
			HeldBy:    b.heldBy,
			Reset:     b.Budget.Reset,
			Resets:    b.End,
		}
		if p.unreported() > 0 && !slices.Contains(b.heldBy, l.Name()) {
			worst.HeldBy = append(slices.Clip(b.heldBy), l.Name())
		}
	}
	return worst
}
