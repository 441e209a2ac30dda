package ledger

import (
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

// maxOpenClaims is how many claims of one tenant may be unanswered before all but urgent ones wait.
// So a tenant with many keys cannot put a long queue in front of the others in its partition.
const maxOpenClaims = 512

// A tenant holds what is known of all of a tenant's pools together, so that nothing has to walk them.
type tenant struct {
	requests int // in flight or waiting
	reported int // the part of the fold's count of requests that is this gateway's
	open     int // unanswered claims
	// answeredAt is when a claim last got its answer.
	answeredAt time.Time
	// overdrawn sums its pools' overdrafts.
	overdrawn events.Money
	// deferred holds the pools that wait, in order, for fewer claims to be open.
	deferred []*pool
	// sparing holds the pools that may have something to give back.
	sparing map[*pool]bool
}

// Due signals that Claims should be called before ClaimEvery is up.
func (l *Ledger) Due() <-chan struct{} { return l.due }

// Claims returns the claims to publish now. Any may be lost, come late or come twice.
func (l *Ledger) Claims() []escrow.Claim {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now()
	l.awake = now
	if len(l.policies) == 0 {
		return nil
	}
	claims := l.endPredecessors(now)
	due := l.checks.Due(l.age(now))
	slices.SortFunc(due, func(a, b *pool) int { return a.id.Compare(b.id) })
	for _, p := range due {
		if claim := l.check(p, now); claim != nil {
			claims = append(claims, *claim)
		}
	}
	for t := range l.crowded {
		for len(t.deferred) > 0 && t.open < maxOpenClaims {
			p := t.deferred[0]
			t.deferred = t.deferred[1:]
			p.deferred = false
			if claim := l.check(p, now); claim != nil {
				claims = append(claims, *claim)
			}
		}
		if len(t.deferred) == 0 {
			delete(l.crowded, t)
		}
	}
	return claims
}

// check returns the claim that a pool makes now, or nil, and sets when it is next checked.
func (l *Ledger) check(p *pool, now time.Time) *escrow.Claim {
	if len(p.waiting) > 0 {
		l.serve(p) // the balance of its tenant or its team may have changed
	}
	crowded := p.tenant.open >= maxOpenClaims || p.deferred
	mayLoseCreditInUse := p.allowance.mustAnswer && p.inFlight > 0
	urgent := p.hasUnclaimed() || mayLoseCreditInUse
	if crowded && !urgent && p.allowance.asked == nil {
		if !p.deferred {
			p.deferred = true
			p.tenant.deferred = append(p.tenant.deferred, p)
			l.crowded[p.tenant] = true
		}
		l.checks.Delete(p)
		return nil
	}
	claim := l.claim(p, now)
	if p.idle() && p.demand.at(now).spare() == 0 {
		l.deletePool(p)
		return claim
	}
	l.checks.Set(p, l.age(now)+int64(max(p.quietFor(now), ClaimEvery)))
	return claim
}

// quietFor is how long a pool needs no check, unless a request or a balance comes.
func (p *pool) quietFor(now time.Time) time.Duration {
	allowance := &p.allowance
	switch {
	case len(p.waiting) > 0:
		return 0
	case allowance.asked != nil:
		return p.resendPause() - now.Sub(allowance.sentAt)
	case now.Sub(allowance.askedAt) < ClaimEvery:
		return 0 // it may have held a claim back
	case allowance.denied || p.refused:
		return retryAfter
	}
	rest := demandSpan - now.Sub(p.demand.at(now).since)
	if allowance.held > 0 {
		rest = min(rest, renewAfter-now.Sub(allowance.askedAt), allowance.until.Sub(now))
	}
	return rest
}

// age is a time as the checks have it.
func (l *Ledger) age(now time.Time) int64 { return int64(now.Sub(l.opened)) }

// now reads the clock. After a pause no allowance can be trusted, since an operator may have released it.
func (l *Ledger) now() time.Time {
	now := l.config.Now()
	// The monotonic clock, which Round strips, stands still while a machine is suspended.
	if max(now.Sub(l.awake), now.Round(0).Sub(l.awake)) > pauseAfter {
		l.awake = now
		for _, p := range l.pools {
			p.allowance.void(now)
			l.checkSoon(p, true)
		}
	}
	return now
}

// checkSoon has a pool checked by the next call of Claims, and asks for that call if it is urgent.
func (l *Ledger) checkSoon(p *pool, urgent bool) {
	l.checks.Set(p, 0)
	if urgent {
		l.signal()
	}
}

func (l *Ledger) signal() {
	select {
	case l.due <- struct{}{}:
	default:
	}
}
