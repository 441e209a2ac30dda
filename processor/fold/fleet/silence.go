package fleet

import (
	"cmp"
	"maps"
	"slices"

	"github.com/doomstop/doomstop/events/escrow"
)

const (
	// An allowance of nothing stays listed this long, so that a late copy of an earlier claim is known as one.
	emptyAllowanceMillis = 10 * minuteMillis
	// A deadline that is noticed this late passed while the fold had no input, or the clock has jumped
	// over it. That is no fault of the gateway's, which gets secondChanceMillis to answer.
	missedMillis       = 5000
	secondChanceMillis = 10_000
)

// reviewAllowances deals with the gateways of a key that have not been heard from, and sets the key's wake.
func (f *Fold) reviewAllowances(key *subject) {
	b := &key.Books.Balance
	if len(b.Allowances) == 0 {
		return
	}
	b.Holds = slices.DeleteFunc(b.Holds, func(h escrow.Hold) bool { return h.Over(f.now()) || f.unwanted(h.Account) })
	var changed []*subject
	for _, holder := range slices.Sorted(maps.Keys(b.Allowances)) {
		a := f.checkSilence(b.Allowances[holder])
		gateway := a.Gateway(holder)
		// Nobody can spend from it any more, and nobody will say what was spent.
		lapsed := a.Silent && !f.inSpan(a)
		if (a.Ended || lapsed) && a.Held() > 0 {
			payer := key.Account
			payer.Model = a.Models
			accounts := f.accounts(payer)
			f.holdUnaccounted(accounts, gateway, a.Held(), a.Heard)
			revoke(&a)
			changed = append(changed, accounts[1:]...)
		}
		next := f.nextReview(a, b.Unaccounted(gateway, f.now()) > 0)
		if next <= f.clock {
			delete(b.Allowances, holder)
			continue
		}
		b.Allowances[holder] = a
		key.Wake = min(key.Wake, next)
	}
	changed = append(changed, f.sumAllowances(key)...)
	for i, s := range changed {
		if !slices.Contains(changed[:i], s) {
			f.review(s, nil)
		}
	}
}

// deadline is the clock by which the allowance's gateway must claim again.
func deadline(a escrow.Allowance) int64 {
	return cmp.Or(a.AnswerBy, a.Heard+escrow.Silence.Milliseconds())
}

func revoke(a *escrow.Allowance) {
	a.Lent = 0
	a.InUse = 0
	a.AnswerBy = 0
	a.Released = false
}

// checkSilence returns an allowance as it is once its deadline has been held against the clock.
func (f *Fold) checkSilence(a escrow.Allowance) escrow.Allowance {
	if a.Held() == 0 || a.Silent || a.Ended {
		return a
	}
	overdue := f.clock - deadline(a)
	setBack := -overdue > escrow.Silence.Milliseconds()+toleranceMillis
	switch {
	case overdue > missedMillis || setBack:
		a.AnswerBy = f.clock + secondChanceMillis
	case overdue >= 0:
		a.Silent = true
		a.AnswerBy = 0
		if a.Released {
			revoke(&a)
		}
	}
	return a
}

// nextReview is the clock at which an allowance may change by itself. If that has passed, it can be dropped.
func (f *Fold) nextReview(a escrow.Allowance, unaccounted bool) int64 {
	switch {
	case a.Held() > 0 && !a.Silent:
		return deadline(a)
	case a.Held() > 0:
		_, ends := a.Span()
		return ends
	case unaccounted:
		return (f.clock/dayMillis + 1) * dayMillis
	}
	return a.Heard + emptyAllowanceMillis
}
