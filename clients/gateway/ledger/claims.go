package ledger

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fleet"
)

const (
	// ClaimEvery is the longest time between two calls of Claims, and the usual pause between two
	// claims on a key.
	ClaimEvery = 50 * time.Millisecond
	// retryAfter is the pause before asking again for a spare that was denied.
	retryAfter = time.Second
	// resendAfter is how long a claim stays unanswered before it is sent again.
	resendAfter = 3 * time.Second
	// renewAfter keeps a gateway that holds something from being taken for silent.
	renewAfter = fleet.Silence / 3
	// pauseAfter is how long a gap between calls of Claims means that the process was paused.
	pauseAfter = 2 * time.Second
)

// Due signals that Claims should be called before ClaimEvery is up.
func (l *Ledger) Due() <-chan struct{} { return l.due }

// Claims returns the claims to publish now. Any may be lost, come late or come twice.
func (l *Ledger) Claims() []fleet.Claim {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now()
	l.awake = now
	if len(l.policies) == 0 {
		return nil
	}
	claims := l.endPredecessors(now)
	stirred := slices.SortedFunc(maps.Keys(l.stirred), func(a, b *pool) int { return a.id.compare(b.id) })
	for _, p := range stirred {
		if len(p.waiting) > 0 {
			l.serve(p) // its tenant's balance may have changed
		}
		if claim := l.claim(p, now); claim != nil {
			claims = append(claims, *claim)
		}
		heldBack := now.Sub(p.loan.askedAt) < ClaimEvery
		if len(p.waiting) == 0 && !heldBack {
			delete(l.stirred, p)
		}
		if p.idle() && p.demand.at(now).spare() == 0 {
			delete(l.stirred, p)
			delete(l.pools, p.id)
		}
	}
	return claims
}

// now reads the clock. After a pause no allowance can be trusted, since an operator may have released it.
func (l *Ledger) now() time.Time {
	now := l.config.Now()
	// The monotonic clock, which Round strips, stands still while a machine is suspended.
	if max(now.Sub(l.awake), now.Round(0).Sub(l.awake)) > pauseAfter {
		l.awake = now
		for _, p := range l.pools {
			p.loan.void()
			l.stir(p, true)
		}
	}
	return now
}

// stir has a pool looked at by the next call of Claims, and asks for that call if it is urgent.
func (l *Ledger) stir(p *pool, urgent bool) {
	l.stirred[p] = true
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

// claim returns what to send for a pool now, or nil.
func (l *Ledger) claim(p *pool, now time.Time) *fleet.Claim {
	if p.loan.asked != nil {
		if now.Sub(p.loan.sentAt) < resendAfter {
			return nil
		}
		p.loan.sentAt = now
		return p.loan.asked
	}
	claim, due := l.nextClaim(p, l.credit(p, now), now)
	if !due {
		return nil
	}
	l.claims++
	claim.Seq = l.claims
	for _, t := range p.waiting {
		if l.counted(p) {
			t.claim = cmp.Or(t.claim, claim.Seq)
		}
	}
	p.loan.ask(claim, now)
	p.refused = false
	return &claim
}

// nextClaim works out the claim that a pool would make now, and whether it should.
func (l *Ledger) nextClaim(p *pool, credit credit, now time.Time) (claim fleet.Claim, due bool) {
	claim = fleet.Claim{Gateway: l.Name(), Tenant: p.id.tenant, KeyID: p.id.keyID}
	loan := &p.loan
	if loan.asked != nil {
		return claim, false
	}
	if !l.budgeted(p) {
		return claim, loan.held > 0 || p.refused
	}
	var spare events.Money
	if !l.leaving {
		spare = credit.spare(p, now)
	}
	var waiting []*Ticket
	if l.counted(p) {
		waiting = p.waiting
	}
	claim.InUse = p.inUse()
	claim.Need = claim.InUse
	claim.Want = events.Sum(claim.InUse, spare)
	for i, t := range waiting {
		least := events.Sum(claim.InUse, t.request.Least)
		if i == 0 || least < claim.Least {
			claim.Least = least
		}
		claim.Need = events.Sum(claim.Need, t.request.Least)
		claim.Want = events.Sum(claim.Want, t.share(credit))
	}
	claim.Keep = min(loan.usable(now), claim.Want)
	if credit.short {
		// Scraps that are too small for a request here may add up to one elsewhere.
		claim.Keep = min(claim.Keep, claim.InUse)
	}

	pause := now.Sub(loan.askedAt)
	tooMuch := loan.held-spare/2 > claim.Want
	tooLittle := p.available(now) < spare/2
	switch {
	case slices.ContainsFunc(waiting, func(t *Ticket) bool { return t.claim == 0 }):
		return claim, true
	case tooMuch && (credit.short || l.leaving):
		return claim, true
	case len(waiting) > 0, tooMuch, tooLittle && !loan.denied:
		return claim, pause >= ClaimEvery
	case tooLittle, p.refused:
		return claim, pause >= retryAfter
	}
	return claim, loan.held > 0 && pause >= renewAfter
}

// Leave has the ledger give back all that it is not using. Go on with Claims and Apply while Holding.
func (l *Ledger) Leave() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.leaving = true
	for _, p := range l.pools {
		l.stir(p, true)
	}
}

// Holding reports whether the fold may hold anything for this gateway.
func (l *Ledger) Holding() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.holding()
}

func (l *Ledger) holding() bool {
	for _, p := range l.pools {
		if p.loan.held > 0 || p.loan.asked != nil {
			return true
		}
	}
	return false
}
