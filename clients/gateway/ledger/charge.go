package ledger

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/emitter"
	"github.com/doomstop/doomstop/processor/policy"
)

// A Charge is one request's claim on its key and its tenant. It is reserved, then settled,
// then landed in Kafka, and at last let go by each account once its balance holds it.
type Charge struct {
	// accounts is empty for an unbudgeted request that found the buffer full.
	accounts []*account
	holders  int
	reserved events.Money
	usage    *events.Event
	spent    spend

	at       emitter.Position
	landing  int64 // its place among this ledger's landings
	landedAt time.Time
}

// Reserve holds a request's worst case, given as the usage event to charge if the gateway
// dies, with an ID and a Cost. It waits until ctx ends for what passes
// by itself. A request that does not fit gets a *Shortfall. Settle or Release the charge, once.
func (l *Ledger) Reserve(ctx context.Context, worst *events.Event) (c *Charge, err error) {
	err = l.patiently(ctx, func() error {
		if len(l.policies) == 0 {
			return ErrUnknown
		}
		budgeted := false
		var later error
		for _, a := range l.accountsOf(worst) {
			if !a.budgeted(l.policies[len(l.policies)-1]) {
				continue
			}
			budgeted = true
			if !l.confirmed || slices.ContainsFunc(l.policies, func(p *policy.Policy) bool { return !a.budgeted(p) }) {
				return ErrUnknown
			}
			if short := a.shortfall(l.settings(worst.Tenant), *worst.Cost, time.Now()); short != nil {
				return short
			}
			if own, limit := a.reserved+a.unseen.total(true), l.config.MaxUnconfirmed; limit > 0 && own > 0 && events.Sum(own, *worst.Cost) > limit {
				later = ErrUnconfirmed
			}
		}
		switch full := l.open >= l.config.Buffer; {
		case full && budgeted:
			return ErrBacklog
		case full:
			c = &Charge{}
			return nil
		case later != nil:
			return later
		}
		if err := l.journal.write(entry{ID: worst.ID, Usage: worst}); err != nil && budgeted {
			l.note(entry{ID: worst.ID})
			return fmt.Errorf("%w: %w", ErrJournal, err)
		}
		c = l.hold(worst, min(*worst.Cost, maxCharge))
		return nil
	})
	return c, err
}

func (l *Ledger) hold(usage *events.Event, reserved events.Money) *Charge {
	c := &Charge{accounts: l.accountsOf(usage), usage: usage, reserved: reserved}
	for _, a := range c.accounts {
		a.reserved += reserved
		c.holders++
	}
	l.open++
	return c
}

// Release ends a charge for a request that cost nothing.
func (l *Ledger) Release(c *Charge) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range c.accounts {
		a.reserved -= c.reserved
		l.letGo(a, c)
	}
	if len(c.accounts) > 0 {
		l.note(entry{ID: c.usage.ID})
	}
	l.announce()
}

// Settle replaces a reservation with the real usage, which has the same ID and must not
// change afterwards, and sends it to Kafka.
func (l *Ledger) Settle(c *Charge, usage *events.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(c.accounts) > 0 {
		l.settle(c, usage)
	} else if l.config.Emit(usage, nil) != nil {
		l.config.Dropped()
	}
}

func (l *Ledger) settle(c *Charge, usage *events.Event) {
	c.usage, c.spent = usage, spendOf(l.settings(usage.Tenant), usage)
	for _, a := range c.accounts {
		a.reserved -= c.reserved
		a.unseen.credit += c.spent.credit
		a.unseen.byok += c.spent.byok
	}
	l.note(entry{ID: usage.ID, Usage: usage, Sent: time.Now()})
	l.send(c)
	l.announce()
}

func (l *Ledger) send(c *Charge) {
	err := l.config.Emit(c.usage, func(at emitter.Position, err error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if err != nil {
			l.unsent = append(l.unsent, c)
		} else {
			l.land(c, at)
		}
	})
	if err != nil {
		l.unsent = append(l.unsent, c)
	}
}

// land ends the journal's duty: a restart waits until the folds have counted all of Kafka.
func (l *Ledger) land(c *Charge, at emitter.Position) {
	l.landings++
	c.at, c.landing, c.landedAt = at, l.landings, time.Now()
	l.note(entry{ID: c.usage.ID})
	for _, a := range c.accounts {
		// No balance will come for an unbudgeted account, or for nothing spent.
		if a.budgeted(l.policies[len(l.policies)-1]) && c.spent != (spend{}) && !a.sees(c) {
			a.landed = append(a.landed, c)
		} else {
			l.letGo(a, c)
		}
	}
	l.announce()
}

// forget lets go of the landed charges that an account's balance now holds.
func (l *Ledger) forget(a *account, counted func(*Charge) bool) {
	a.landed = slices.DeleteFunc(a.landed, func(c *Charge) bool {
		if !counted(c) {
			return false
		}
		l.letGo(a, c)
		return true
	})
	l.announce()
}

func (l *Ledger) letGo(a *account, c *Charge) {
	a.unseen.credit -= c.spent.credit
	a.unseen.byok -= c.spent.byok
	if c.holders--; c.holders == 0 {
		l.open--
	}
}
