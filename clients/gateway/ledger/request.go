package ledger

import (
	"context"

	"github.com/doomstop/doomstop/events"
)

// A Request is what a model call asks of its key's and its tenant's credit.
type Request struct {
	// Estimate is the usage event to charge, marked as an estimate, if the gateway dies.
	Estimate *events.Event
	// Least and Most bound the reservation. They differ for a call that takes what output it can get.
	Least, Most events.Money
}

// Admit reserves credit for a request. Settle or Release the charge, once.
func (l *Ledger) Admit(ctx context.Context, r Request) (*Charge, error) {
	worst := *r.Estimate
	worst.Cost = &r.Most
	c, err := l.Reserve(ctx, &worst)
	if err != nil && r.Least < r.Most {
		worst.Cost = &r.Least
		return l.Reserve(ctx, &worst)
	}
	return c, err
}

// Reserved is the most that the request may cost.
func (c *Charge) Reserved() events.Money { return c.reserved }
