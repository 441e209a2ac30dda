package escrow

import "github.com/doomstop/doomstop/events"

// WaiterMillis is how long a waiter keeps its place without a claim. Its gateway claims far more often.
const WaiterMillis = 1000

// A Waiter is the request that has waited longest for an account's credit, on any gateway and key.
// What is given back is kept for it. Or else a busy gateway or key would keep all that it has.
type Waiter struct {
	// Gateway is the Holder of its allowance.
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
	if w == nil {
		return nil
	}
	gaveUp := clock-w.Heard >= WaiterMillis
	own := w.Gateway == gateway && w.KeyID == keyID
	if gaveUp || own {
		return nil
	}
	return w
}
