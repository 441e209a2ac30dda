package ledger

import (
	"cmp"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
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
	renewAfter = escrow.Silence / 3
	// pauseAfter is how long a gap between calls of Claims means that the process was paused.
	pauseAfter = 2 * time.Second
)

// resendPause is how long a pool's open claim waits before it is sent again. While the tenant's other
// claims are being answered it is more likely in the queue than lost, and copies would lengthen that.
func (p *pool) resendPause() time.Duration {
	queueMoves := p.tenant.answeredAt.After(p.allowance.sentAt)
	if queueMoves && len(p.waiting) == 0 {
		return renewAfter
	}
	return resendAfter
}

// claim returns what to send for a pool now, or nil.
func (l *Ledger) claim(p *pool, now time.Time) *escrow.Claim {
	if p.allowance.asked != nil {
		if now.Sub(p.allowance.sentAt) < p.resendPause() {
			return nil
		}
		p.allowance.sentAt = now
		return p.allowance.asked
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
	p.allowance.ask(claim, now)
	p.tenant.open++
	p.unaccounted = 0
	p.refused = false
	return &claim
}

// nextClaim works out the claim that a pool would make now, and whether it should.
func (l *Ledger) nextClaim(p *pool, credit credit, now time.Time) (claim escrow.Claim, due bool) {
	claim = escrow.Claim{Gateway: l.Name(), Account: p.id, Unaccounted: p.unaccounted}
	allowance := &p.allowance
	if allowance.asked != nil {
		return claim, false
	}
	if !l.budgeted(p) {
		return claim, p.holding() || p.refused
	}
	var spare events.Money
	if !l.leaving {
		spare = credit.spare(p, now)
	}
	var waiting []*Ticket
	if l.counted(p) {
		waiting = p.waiting
	}
	claim.InUse = p.reserved + p.unconfirmed
	claim.Requests = p.flexible
	claim.Need = claim.InUse
	claim.Want = events.Sum(claim.InUse, spare)
	for i, t := range waiting {
		least := events.Sum(claim.InUse, t.request.Least)
		if i == 0 {
			claim.First = t.request.Least
			claim.Waited = max(0, now.Sub(t.since).Milliseconds())
			claim.Least = least
		}
		claim.Least = min(claim.Least, least)
		claim.Need = events.Sum(claim.Need, t.request.Least)
		claim.Want = events.Sum(claim.Want, t.share(credit))
	}
	claim.Keep = min(max(0, allowance.usable(now)-p.unaccounted), claim.Want)
	if credit.short {
		// Scraps that are too small for a request here may add up to one elsewhere.
		claim.Keep = min(claim.Keep, claim.InUse)
	}

	pause, needed := l.claimPause(p, claim.Want, spare, credit.short, now)
	return claim, needed && now.Sub(allowance.askedAt) >= pause
}

// claimPause reports whether a pool needs a claim, and how long after its last one that may be made.
func (l *Ledger) claimPause(p *pool, want, spare events.Money, othersShort bool, now time.Time) (pause time.Duration, needed bool) {
	allowance := &p.allowance
	waits := len(p.waiting) > 0 && l.counted(p)
	tooMuch := allowance.held-spare/2 > want
	tooLittle := p.available(now) < spare/2
	untold := p.unaccounted > 0 || p.overdraft != nil
	expired := allowance.held > 0 && !now.Before(allowance.until)
	// Others would go on leaving credit for requests that have ended, or given up.
	crowdGone := allowance.requests > 0 && p.flexible == 0
	waiterGone := allowance.queued && !waits
	switch {
	case waits && p.hasUnclaimed(), allowance.mustAnswer, tooMuch && (othersShort || l.leaving):
		return 0, true
	case waits, untold, crowdGone, waiterGone, tooMuch, tooLittle && !allowance.denied:
		return ClaimEvery, true
	case tooLittle, p.refused:
		return retryAfter, true
	case expired:
		return ClaimEvery, true
	}
	return renewAfter, allowance.held > 0
}

// Leave has the ledger give back all that it is not using. Go on with Claims and Apply while Holding.
func (l *Ledger) Leave() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.leaving = true
	for _, p := range l.pools {
		l.checkSoon(p, true)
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
		if p.holding() {
			return true
		}
	}
	return false
}
