// Package escrow is the contract between gateways and the fleet fold. A gateway sends a Claim on a key's
// credit. The fold answers with an Allowance in the key's Balance, and the gateway spends only from that.
package escrow

import (
	"time"

	"github.com/doomstop/doomstop/events"
)

// Budget limits the spend of a key, of each key that a glob matches or, with no KeyID, of a whole tenant.
type Budget struct {
	KeyID       string
	Limit       events.Money
	Reset       Reset
	WarnAt      []float64 // shares of the limit, ascending
	IncludeBYOK bool
}

// Reset says when a budget starts again.
type Reset string

const (
	Daily   Reset = "daily"
	Weekly  Reset = "weekly"
	Monthly Reset = "monthly"
	Never   Reset = "never"
)

// Resets lists every Reset, shortest first.
func Resets() []Reset { return []Reset{Daily, Weekly, Monthly, Never} }

// Window returns the UTC calendar window that holds t. For Never, both ends are zero.
func (r Reset) Window(t time.Time) (start, end time.Time) {
	year, month, day := t.UTC().Date()
	start = time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	switch r {
	case Daily:
		return start, start.AddDate(0, 0, 1)
	case Weekly:
		start = start.AddDate(0, 0, -(int(start.Weekday())+6)%7)
		return start, start.AddDate(0, 0, 7)
	case Monthly:
		start = start.AddDate(0, 0, 1-day)
		return start, start.AddDate(0, 1, 0)
	}
	return time.Time{}, time.Time{}
}
