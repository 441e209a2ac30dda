package ledger

import (
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

// outageAfter is how long a claim must go unanswered before its key may be overdrawn. It is less than
// a request waits for credit.
const outageAfter = 3 * time.Second

// An overdraft is what a key's requests have taken without an allowance, while the fold did not answer.
// All of a tenant's together stay within the policy's amount. One ends when the fold has answered a claim
// that tells of all of it, so however often an outage comes and goes, the fold never lacks more than that.
type overdraft struct {
	amount events.Money
	// after is the Seq of the last claim that was made before its latest request.
	after int64
}

// overdraftFor returns what a request may take from the overdraft, or 0.
func (l *Ledger) overdraftFor(t *Ticket, credit credit, now time.Time) events.Money {
	p := t.pool
	left := l.settings(p.id.Tenant).OutageOverdraft - p.tenant.overdrawn
	if left <= 0 || p.allowance.unansweredFor(now) < outageAfter || l.inheritedOverdraft() {
		return 0
	}
	// Nobody can say what has become of the credit since the last balance, but it has not grown.
	left = min(left, credit.least(func(b budget) events.Money { return b.spendable() - b.othersHold - p.inUse() }))
	if left < t.request.Least {
		return 0
	}
	fair := left / events.Money(2*p.tenant.requests)
	return max(t.request.Least, min(t.share(credit), fair))
}

// overdraw is reserve for an amount that no allowance covers.
func (l *Ledger) overdraw(t *Ticket, amount events.Money) (*Charge, error) {
	p := t.pool
	if p.tenant.overdrawn == 0 {
		l.config.Log.Warn("Kafka or the processors do not answer, so this gateway spends from outage_overdraft_usd", "tenant", p.id.Tenant)
	}
	if p.overdraft == nil {
		p.overdraft = &overdraft{}
		l.notePool(p) // if this fails, so does the reservation's entry
	}
	p.overdraft.after = l.claims
	c, err := l.reserve(t, amount)
	if err == nil {
		c.overdraft = p.overdraft
		c.changeOverdraft(c.reserved)
	}
	return c, err
}

// changeOverdraft keeps the overdraft that a charge was taken from, if any, in step with its cost.
func (c *Charge) changeOverdraft(by events.Money) {
	if c.overdraft != nil && c.overdraft == c.pool.overdraft {
		c.overdraft.amount += by
		c.pool.tenant.overdrawn += by
	}
}

// endOverdraft ends a pool's overdraft if the claim that has just been answered told of it.
func (l *Ledger) endOverdraft(p *pool) {
	if p.overdraft == nil || p.allowance.answered <= p.overdraft.after {
		return
	}
	p.tenant.overdrawn -= p.overdraft.amount
	p.overdraft = nil
	l.notePool(p)
}

// inheritedOverdraft reports whether the fold may not know yet of all that a dead gateway overdrew.
func (l *Ledger) inheritedOverdraft() bool {
	return slices.ContainsFunc(l.predecessors, func(dead *predecessor) bool { return len(dead.Overdrawn) > 0 })
}

// limitsOverdraft reports whether a balance must be remembered for an outage, in which a key that has
// none is taken to have spent nothing.
func (l *Ledger) limitsOverdraft(b *escrow.Balance) bool {
	if len(l.policies) == 0 || l.settings(b.Tenant).OutageOverdraft == 0 {
		return false
	}
	return escrow.Exhausted(l.policy().Standings(b, time.Time{})) != nil
}
