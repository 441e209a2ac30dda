package fleet

import (
	"time"

	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/policy"
)

// TakeBack undoes a grant that was made at a time. A window that has begun since never had it.
// What was spent of it stays spent, so the account may be exhausted again.
func (f *Fold) TakeBack(p *policy.Policy, g Grant, made time.Time, appended int64) {
	f.Tick(p, appended)
	if f.unwanted(g.Account) {
		return
	}
	s := f.account(g.Account)
	changeWindows(&s.Books.Balance, made, func(_ escrow.Reset, w *escrow.Window) {
		w.Granted = max(0, w.Granted-g.Amount)
	})
	f.reviewAccounts([]*subject{s}, &g.Operator)
}
