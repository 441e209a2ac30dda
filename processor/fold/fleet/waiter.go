package fleet

import "github.com/doomstop/doomstop/events"

// waiterMillis is how long a waiter keeps its place without a claim. Its gateway claims far more often.
const waiterMillis = 1000

// A Waiter is the request that has waited longest for an account's credit, on any gateway and key.
// What is given back is kept for it. Or else a busy gateway or key would keep all that it has.
type Waiter struct {
	Gateway string       `json:"gateway"`
	KeyID   string       `json:"key_id"`
	Needs   events.Money `json:"needs_usd"`
	// Passed is what later requests have been lent meanwhile.
	Passed events.Money `json:"passed_usd,omitzero"`
	// Since and Heard are the clock when it began to wait, and at its latest claim.
	Since int64 `json:"since"`
	Heard int64 `json:"heard"`
}

// MayPass is how much later requests may reserve, in all, ahead of one that waits. Small ones get by,
// but cannot starve it: it still fits in the credit once those that came before it have ended.
func MayPass(needs, credit events.Money) events.Money { return max(0, min(needs, credit-needs)) }

// OtherWaiter returns the account's Waiter at a clock, unless it is this gateway's on this key.
func (b *Balance) OtherWaiter(gateway, keyID string, clock int64) *Waiter {
	w := b.Waiter
	if w == nil || clock-w.Heard >= waiterMillis || w.Gateway == gateway && w.KeyID == keyID {
		return nil
	}
	return w
}

// aheadOf returns the Waiter that a claim must leave credit for, or nil.
func (f *Fold) aheadOf(b *Balance, c *Claim) *Waiter {
	w := b.OtherWaiter(c.Gateway, c.KeyID, f.clock)
	if w == nil || w.Since > f.clock-c.Waited {
		return nil
	}
	return w
}

// leaves returns how much of what is free a later claim may have.
func (w *Waiter) leaves(free, credit events.Money, c *Claim) events.Money {
	passing := max(0, MayPass(w.Needs, credit)-w.Passed)
	return max(free-w.Needs, min(free, events.Sum(c.InUse, passing)))
}

// noteTurn keeps an account's Waiter up to date with a claim, what the account had free for it, and its answer.
func (f *Fold) noteTurn(b *Balance, c *Claim, free, lent events.Money) {
	if ahead := f.aheadOf(b, c); ahead != nil {
		ahead.Passed = events.Sum(ahead.Passed, max(0, lent-max(c.Keep, c.InUse)))
		return
	}
	other := b.OtherWaiter(c.Gateway, c.KeyID, f.clock)
	waits := c.First > 0 && max(free, lent) < events.Sum(c.InUse, c.First)
	if !waits {
		b.Waiter = other
		return
	}
	next := &Waiter{Gateway: c.Gateway, KeyID: c.KeyID, Needs: c.First, Since: f.clock - c.Waited, Heard: f.clock}
	if sameRequest := other == nil && b.Waiter != nil && next.Since-b.Waiter.Since < waiterMillis; sameRequest {
		next.Passed = b.Waiter.Passed
	}
	b.Waiter = next
}
