package ledger

import (
	"slices"
	"time"
)

// A Mark records how far a ledger had come when a confirmation began.
type Mark struct {
	landings     int64
	policies     int
	installation int
}

// Mark begins a confirmation. It reports whether one is due: at the start, after a change
// of policy, or because no balance has shown a charge that landed before the given time.
func (l *Ledger) Mark(overdue time.Time) (m Mark, due bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	m = Mark{landings: l.landings, policies: len(l.policies), installation: l.installation}
	if len(l.policies) == 0 || len(l.inherited) > 0 || l.inheritedUnsent > 0 {
		return m, false // it would not cover all that dead gateways spent
	}
	due = !l.confirmed || len(l.policies) > 1
	for p := range l.uncounted {
		due = due || p.landed[0].landedAt.Before(overdue)
	}
	return m, due
}

// Confirm says that the folds have counted all that Kafka held at the mark, and that every
// balance they then published has been applied. Confirm each mark before taking the next.
func (l *Ledger) Confirm(m Mark) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if m.installation != l.installation {
		return
	}
	moreAreCounted := !l.confirmed || m.policies > 1
	l.confirmed = true
	l.policies = slices.Clone(l.policies[m.policies-1:])
	for p := range l.uncounted {
		l.dropCounted(p, func(c *Charge) bool { return c.landing <= m.landings })
		l.serve(p)
	}
	if moreAreCounted {
		l.serveAll()
	}
	l.signal()
}

// StartOver forgets all that was heard from topics that have since been made anew.
func (l *Ledger) StartOver() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.installation++
	l.confirmed = false
	clear(l.balances)
	clear(l.unended)
	for _, t := range l.tenants {
		t.open = 0
		t.reported = 0
	}
	for _, p := range l.pools {
		p.unaccounted = p.unreported()
		p.allowance = allowance{}
		l.checkSoon(p, false)
	}
}
