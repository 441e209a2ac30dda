package fleet

import (
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

// aheadOf returns the Waiter that a claim must leave credit for, or nil.
func (f *Fold) aheadOf(b *escrow.Balance, c *escrow.Claim) *escrow.Waiter {
	w := b.OtherWaiter(c.Holder(), c.KeyID, f.clock)
	if w == nil || w.Since > f.clock-c.Waited {
		return nil
	}
	return w
}

// leftBehind returns how much of what is free a later claim may have.
func leftBehind(w *escrow.Waiter, free, credit events.Money, c *escrow.Claim) events.Money {
	passing := max(0, escrow.MayPass(w.Needs, credit)-w.Passed)
	return max(free-w.Needs, min(free, events.Sum(c.InUse, passing)))
}

// noteWaiter keeps an account's Waiter up to date with a claim, what the account had free for it, and its answer.
func (f *Fold) noteWaiter(b *escrow.Balance, c *escrow.Claim, free, lent events.Money) {
	if ahead := f.aheadOf(b, c); ahead != nil {
		ahead.Passed = events.Sum(ahead.Passed, max(0, lent-max(c.Keep, c.InUse)))
		return
	}
	other := b.OtherWaiter(c.Holder(), c.KeyID, f.clock)
	waits := c.First > 0 && max(free, lent) < events.Sum(c.InUse, c.First)
	if !waits {
		b.Waiter = other
		return
	}
	next := &escrow.Waiter{Gateway: c.Holder(), KeyID: c.KeyID, Needs: c.First, Since: f.clock - c.Waited, Heard: f.clock}
	if sameRequest := other == nil && b.Waiter != nil && next.Since-b.Waiter.Since < escrow.WaiterMillis; sameRequest {
		next.Passed = b.Waiter.Passed
	}
	b.Waiter = next
}
