package ops

import (
	"time"

	"github.com/doomstop/doomstop/events"
)

// checkWhole refuses a range that reaches into days which went with an earlier spend topic. Its sums
// would look right, and be too low.
func (b *spendBook) checkWhole(q SpendQuery) error {
	var lost events.Money
	var wholeFrom time.Time
	for tenant, record := range b.lost {
		end := record.Day.AddDate(0, 0, 1)
		if (q.Tenant == "" || q.Tenant == tenant) && q.Since.Before(end) {
			lost = events.Sum(lost, events.Money(record.Lost))
			if end.After(wholeFrom) {
				wholeFrom = end
			}
		}
	}
	if wholeFrom.IsZero() {
		return nil
	}
	amount := lost.USD()
	if q.KeyID != "" { // whose asker may not see the tenant's sum
		amount = "what was"
	}
	return refuse(ErrInvalid, "the spend topic was deleted, and with it the days and models of %s spent before %[2]s. "+
		"Ask for the spend since %[2]s or later; the balances still have it all", amount, wholeFrom.Format(time.RFC3339))
}
