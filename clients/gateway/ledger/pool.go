package ledger

import (
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

// A pool is this gateway's share of one key's credit. Its allowance counts against every account that
// selects the key. A key has one more pool for each set of model budgets that its requests fall under.
type pool struct {
	// id is a payer: see policy.Settings.PayerOf.
	id        events.Account
	own       escrow.KeyBudget // as the latest request had it
	known     knownLimits
	tenant    *tenant
	allowance allowance
	overdraft *overdraft // or nil
	demand    demand
	waiting   []*Ticket // in order of arrival
	// refused is set if a request was refused on the word of a balance since the last claim. The next
	// claim brings a fresh one.
	refused  bool
	deferred bool // it is in its tenant's list

	reserved    events.Money // for requests in flight
	unconfirmed events.Money // spent, and not in the key's balance
	unaccounted events.Money // perhaps billed beyond what was charged, and in no claim yet
	inFlight    int          // the requests behind reserved
	flexible    int          // the requests, in flight or waiting, that take what credit they can get
	charges     int          // behind reserved and unconfirmed
	landed      []*Charge    // the part of unconfirmed that Kafka has, in order
}

func (l *Ledger) pool(id events.Account) *pool {
	if l.tenants[id.Tenant] == nil {
		l.tenants[id.Tenant] = &tenant{sparing: map[*pool]bool{}}
	}
	if l.pools[id] == nil {
		l.pools[id] = &pool{id: id, tenant: l.tenants[id.Tenant]}
		l.poolsOfKey[id.Key()] = append(l.poolsOfKey[id.Key()], l.pools[id])
	}
	return l.pools[id]
}

func (l *Ledger) deletePool(p *pool) {
	l.checks.Delete(p)
	delete(p.tenant.sparing, p)
	delete(l.pools, p.id)
	key := p.id.Key()
	l.poolsOfKey[key] = slices.DeleteFunc(l.poolsOfKey[key], func(other *pool) bool { return other == p })
	if len(l.poolsOfKey[key]) == 0 {
		delete(l.poolsOfKey, key)
	}
}

// holder is the name of a pool's allowance in its key's balance.
func (l *Ledger) holder(p *pool) string { return escrow.Holder(l.Name(), p.id.Model) }

func (p *pool) inUse() events.Money { return p.reserved + p.unconfirmed + p.unaccounted }

// unreported is what is unaccounted for and in no balance yet: a claim that carries it may still be on its way.
func (p *pool) unreported() events.Money {
	if p.allowance.asked == nil {
		return p.unaccounted
	}
	return p.unaccounted + p.allowance.asked.Unaccounted
}

// count notes that a request has begun or, with -1, ended.
func (p *pool) count(flexible bool, change int) {
	p.tenant.requests += change
	if flexible {
		p.flexible += change
	}
}

// hasUnclaimed reports whether a request waits that no claim has asked for.
func (p *pool) hasUnclaimed() bool {
	return len(p.waiting) > 0 && p.waiting[len(p.waiting)-1].claim == 0
}

// available is what further requests may reserve. It is negative if more is in use than was lent.
func (p *pool) available(now time.Time) events.Money { return p.allowance.usable(now) - p.inUse() }

// holding reports whether the fold may hold anything for the pool, or has yet to be told to.
func (p *pool) holding() bool {
	return p.allowance.held > 0 || p.allowance.asked != nil || p.unaccounted > 0 || p.overdraft != nil
}

func (p *pool) idle() bool {
	hasRequests := p.charges > 0 || len(p.waiting) > 0
	willClaim := p.refused || p.deferred
	return !hasRequests && !willClaim && !p.holding()
}
