package ledger

import (
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/events/kafka/emitter"
	"github.com/doomstop/doomstop/processor/policy"
)

// A Charge is one request's hold on its key's credit. It is reserved, then settled, then landed in
// Kafka, and at last dropped once the key's balance holds it.
type Charge struct {
	pool     *pool
	reserved events.Money
	flexible bool
	// overdraft is the one that it was taken from, or nil if an allowance covers it.
	overdraft *overdraft
	usage     *events.Event
	priced    policy.Charge // once settled

	sent      time.Time // when it was first offered to Kafka
	inherited bool      // from a dead gateway

	at       emitter.Position
	landing  int64 // its place among this ledger's landings
	landedAt time.Time
}

// Reserved is the most that the request may cost.
func (c *Charge) Reserved() events.Money { return c.reserved }

func (c *Charge) cost() events.Money { return min(c.priced.Cost, events.MaxAmount) }

// countedIn reports whether a balance of its key holds a charge that has landed.
func (c *Charge) countedIn(b *escrow.Balance) bool { return c.at.Offset < b.Seen[c.at.Partition] }

// Shrink gives back the part of a reservation that the request cannot use.
func (l *Ledger) Shrink(c *Charge, to events.Money) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if to >= c.reserved {
		return
	}
	c.pool.reserved -= c.reserved - to
	c.changeOverdraft(to - c.reserved)
	c.reserved = to
	l.note(l.ifLost(c))
	l.serve(c.pool)
}

// ifLost returns the entry that says what to charge for a request in flight if the gateway dies.
func (l *Ledger) ifLost(c *Charge) entry {
	estimate := *c.usage
	estimate.Estimated = true
	cost := l.settings(estimate.Tenant).Charge(&estimate).Cost
	if cost > c.reserved {
		cost = c.reserved
		estimate.Cost = &cost
	}
	lost := entry{ID: estimate.ID, Usage: &estimate}
	if l.budgeted(c.pool) {
		lost.Model = c.pool.id.Model
		lost.Unaccounted = c.reserved - cost
	}
	return lost
}

// Release ends a charge for a request that cost nothing.
func (l *Ledger) Release(c *Charge) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.endFlight()
	c.pool.charges--
	l.note(entry{ID: c.usage.ID})
	l.serve(c.pool)
}

// Settle replaces a reservation with the real usage, which has the same ID and must not
// change afterwards, and sends it to Kafka.
func (l *Ledger) Settle(c *Charge, usage *events.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settle(c, usage)
}

// SettleEstimate is Settle for a reply whose usage could not be had. It charges the estimate, and the
// rest of the reservation stays held until the budget's window resets or an operator releases it.
func (l *Ledger) SettleEstimate(c *Charge, usage *events.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	rest := c.reserved - l.settings(usage.Tenant).Charge(usage).Cost
	if rest > 0 && l.budgeted(c.pool) {
		c.pool.unaccounted += rest
		c.changeOverdraft(rest)
		l.notePool(c.pool) // before the usage, or a crash between the two would free it
	}
	l.settle(c, usage)
}

// notePool writes down what the fold may not know of a pool: what is unaccounted for, and an overdraft.
func (l *Ledger) notePool(p *pool) {
	l.note(entry{Account: p.id, Unaccounted: p.unreported(), Overdrawn: p.overdraft != nil})
}

func (l *Ledger) settle(c *Charge, usage *events.Event) {
	p := c.pool
	c.endFlight()
	l.owe(c, usage)
	c.changeOverdraft(c.cost())
	p.demand.at(l.config.Now()).present.spent += c.cost()
	l.dispatch(c)
	l.serve(p)
}

func (c *Charge) endFlight() {
	c.pool.reserved -= c.reserved
	c.changeOverdraft(-c.reserved)
	c.pool.inFlight--
	c.pool.count(c.flexible, -1)
}

func (l *Ledger) owe(c *Charge, usage *events.Event) {
	c.usage = usage
	c.priced = l.settings(usage.Tenant).Charge(usage)
	c.pool.unconfirmed += c.cost()
}

// land ends the journal's duty: a restart waits until the folds have counted all of Kafka.
func (l *Ledger) land(c *Charge, at emitter.Position) {
	l.landings++
	c.at = at
	c.landing = l.landings
	c.landedAt = l.config.Now()
	l.note(entry{ID: c.usage.ID})
	if c.inherited {
		l.inheritedUnsent--
	}
	p := c.pool
	needsNoBalance := c.cost() == 0 || !l.budgeted(p)
	if needsNoBalance || c.countedIn(l.balance(p.id.Key()).Balance) {
		p.drop(c)
		l.serve(p)
	} else {
		p.landed = append(p.landed, c)
		l.uncounted[p] = true
	}
}

// dropCounted drops the landed charges that the fold has counted.
func (l *Ledger) dropCounted(p *pool, counted func(*Charge) bool) {
	p.landed = slices.DeleteFunc(p.landed, func(c *Charge) bool {
		if !counted(c) {
			return false
		}
		p.drop(c)
		return true
	})
	if len(p.landed) == 0 {
		delete(l.uncounted, p)
	}
}

// drop frees no credit: what was in use is now spent, until the next claim.
func (p *pool) drop(c *Charge) {
	p.unconfirmed -= c.cost()
	p.allowance.counted += c.cost()
	p.charges--
}
