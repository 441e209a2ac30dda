package ledger

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

// slowAnswer is how long a claim may be open before the fold is taken to be out of reach.
const slowAnswer = time.Second

// A Request is what a model call asks of the accounts that pay for it.
type Request struct {
	// Estimate is the usage event to charge, marked as an estimate, if the gateway dies.
	Estimate *events.Event
	// Models are all that may answer it.
	Models []string
	// OwnBudget is the key's, beside those of the policy.
	OwnBudget escrow.KeyBudget
	// Least and Most bound the reservation. They differ for a call that takes what output it can get.
	Least, Most events.Money
}

func (r Request) flexible() bool { return r.Least < r.Most }

// Admit reserves credit for a request. It waits until ctx ends for an allowance, or for requests in
// flight to return what they do not use. One that would fit but for those gets ErrBusy, and one that
// cannot fit gets a *Shortfall. Settle or Release the charge, once.
func (l *Ledger) Admit(ctx context.Context, r Request) (*Charge, error) {
	if _, err := l.Settings(ctx, r.Estimate.Tenant); err != nil {
		return nil, err
	}
	ticket := l.Queue(r)
	select {
	case <-ticket.Decided:
	case <-ctx.Done():
	}
	return l.Collect(ticket)
}

// A Ticket is a request's place in its key's queue.
type Ticket struct {
	// Decided is closed once there is a charge or a refusal.
	Decided chan struct{}

	request Request
	pool    *pool
	since   time.Time
	passed  events.Money // what later requests have reserved while it waited
	claim   int64        // the Seq of the first claim that asked for it, or 0
	charge  *Charge
	err     error
}

// Queue is the first half of Admit, and does not wait. The ledger must have a policy.
func (l *Ledger) Queue(r Request) *Ticket {
	l.mu.Lock()
	defer l.mu.Unlock()
	r.Most = max(r.Least, r.Most)
	payer := l.settings(r.Estimate.Tenant).PayerOf(r.Estimate.Account(), r.Models)
	t := &Ticket{Decided: make(chan struct{}), request: r, pool: l.pool(payer), since: l.config.Now()}
	t.pool.own = r.OwnBudget
	t.pool.count(r.flexible(), 1)
	t.pool.waiting = append(t.pool.waiting, t)
	l.serve(t.pool)
	return t
}

// Collect is the second half of Admit. A request that is still waiting is decided on what is known now.
func (l *Ledger) Collect(t *Ticket) (*Charge, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := t.pool
	i := slices.Index(p.waiting, t)
	if i < 0 {
		return t.charge, t.err
	}
	p.waiting = slices.Delete(p.waiting, i, i+1)
	t.decide(l.lastChance(t))
	l.serve(p) // those behind it may now go
	return t.charge, t.err
}

// lastChance decides a request that can wait no longer.
func (l *Ledger) lastChance(t *Ticket) (*Charge, error) {
	p := t.pool
	if !l.counted(p) {
		return nil, ErrUnknown
	}
	now := l.now()
	credit := l.credit(p, now)
	if room := credit.room(p, now); room >= t.request.Least {
		return l.reserve(t, min(room, t.share(credit)))
	}
	if short := l.shortfall(credit, p, t.request.Least); short != nil {
		return nil, short
	}
	// Without the fold, nobody knows whether other gateways still need what they held.
	if p.allowance.unansweredFor(now) >= slowAnswer {
		return nil, ErrUnknown
	}
	return nil, ErrBusy
}

// room is what may be reserved now. Spend that passes no gateway, or a lowered limit, can leave less
// than the allowance.
func (c credit) room(p *pool, now time.Time) events.Money {
	return max(0, min(p.available(now), c.spendable()-p.inUse()))
}

// share is what the request should get.
func (t *Ticket) share(c credit) events.Money {
	return min(max(c.share(t.pool), t.request.Least), t.request.Most)
}

func (l *Ledger) serveAll() {
	for _, p := range l.pools {
		l.serve(p)
	}
}

// serve decides what it can of a pool's waiting requests, in order of arrival, and has a claim
// considered. Smaller ones may pass one that must wait on, as far as escrow.MayPass allows.
func (l *Ledger) serve(p *pool) {
	if len(l.policies) == 0 {
		return
	}
	if !l.budgeted(p) {
		for _, t := range p.waiting {
			t.decide(l.reserve(t, t.request.Most))
		}
		p.waiting = nil
		l.checkSoon(p, false)
		return
	}
	if !l.counted(p) {
		l.checkSoon(p, false)
		return
	}
	now := l.now()
	credit := l.credit(p, now)
	passing := events.MaxMoney // what may still be reserved ahead of those that wait on
	for i := 0; i < len(p.waiting); {
		t := p.waiting[i]
		if !l.try(t, credit, passing, now) {
			passing = min(passing, escrow.MayPass(t.request.Least, credit.spendable())-t.passed)
			i++
			continue
		}
		p.waiting = slices.Delete(p.waiting, i, i+1)
		if t.charge != nil {
			passing -= t.charge.reserved
			for _, earlier := range p.waiting[:i] {
				earlier.passed += t.charge.reserved
			}
		}
	}
	if p.allowance.held > p.inUse() {
		p.tenant.sparing[p] = true
	}
	_, due := l.nextClaim(p, credit, now)
	l.checkSoon(p, due)
}

// try reports whether it has decided a request, which may reserve no more than passing.
func (l *Ledger) try(t *Ticket, credit credit, passing events.Money, now time.Time) bool {
	p := t.pool
	_, heard := l.balances[p.id.Key()]
	if hopeless := credit.spendable() < t.request.Least || credit.least(budget.Remaining) == 0; hopeless && heard {
		t.decide(nil, l.shortfall(credit, p, t.request.Least))
		p.refused = true
		return true
	}
	room := credit.room(p, now)
	amount := t.share(credit)
	if t.claim != 0 && t.claim <= p.allowance.answered {
		// The fold has given what it could, and those who wait share that.
		amount = min(amount, max(t.request.Least, room/events.Money(len(p.waiting))))
	}
	// What a request here has given back goes through the fold, which knows who has waited longest.
	foldDecides := credit.contested && !p.allowance.justAnswered
	starvesAnother := amount > passing
	if heard && amount <= room && !foldDecides && !starvesAnother {
		t.decide(l.reserve(t, amount))
		return true
	}
	if overdrawn := l.overdraftFor(t, credit, now); overdrawn > 0 {
		t.decide(l.overdraw(t, overdrawn))
		return true
	}
	p.demand.at(now).reach(p.reserved + min(amount, events.MaxAmount)) // so that its claim brings a spare too
	return false
}

func (t *Ticket) decide(charge *Charge, err error) {
	t.charge = charge
	t.err = err
	if err != nil {
		t.pool.count(t.request.flexible(), -1)
	}
	close(t.Decided)
}

// reserve writes down what to charge if the gateway dies, before the request may go out.
func (l *Ledger) reserve(t *Ticket, amount events.Money) (*Charge, error) {
	p := t.pool
	c := &Charge{pool: p, usage: t.request.Estimate, reserved: min(amount, events.MaxAmount), flexible: t.request.flexible()}
	if err := l.journal.write(l.ifLost(c)); err != nil && l.budgeted(p) {
		l.note(entry{ID: c.usage.ID})
		return nil, fmt.Errorf("%w: %w", ErrJournal, err)
	}
	p.reserved += c.reserved
	p.inFlight++
	p.charges++
	p.demand.at(l.config.Now()).reach(p.reserved)
	return c, nil
}
