package fleet

import (
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/policy"
)

// Operator is who took an action, and why.
type Operator struct{ By, Why string }

// Grant is an addition to an account's limits, until each next resets.
type Grant struct {
	events.Account
	Amount events.Money
	Operator
}

// Grant folds a grant.
func (f *Fold) Grant(p *policy.Policy, g Grant, appended int64) {
	f.Tick(p, appended)
	if f.unwanted(g.Account) {
		return
	}
	s := f.account(g.Account)
	changeWindows(&s.Books.Balance, f.now(), func(_ escrow.Reset, w *escrow.Window) {
		w.Granted = events.Sum(w.Granted, g.Amount)
	})
	f.reviewAccounts([]*subject{s}, &g.Operator)
}

// Adjustment corrects the spend of a key, its teams and its tenant or, with no KeyID, of the tenant alone.
type Adjustment struct {
	events.Account
	// Change is in nano-dollars. A negative one takes a charge back.
	Change int64
	// Day is that of the charge, if the operator gave it.
	Day time.Time
	Operator
}

// Adjust folds an adjustment. No spend ever falls below zero.
func (f *Fold) Adjust(p *policy.Policy, a Adjustment, appended int64) {
	f.Tick(p, appended)
	at := f.now()
	if !a.Day.IsZero() && a.Day.Before(at) {
		at = a.Day
	}
	accounts := f.accounts(a.Account)
	own := &accounts[0].Books.Balance
	before := own.Lifetime()
	change := max(events.Money(a.Change), -before)

	// A day of UTC may overlap two in another zone. It is taken for the one that holds its noon.
	within := at
	if !a.Day.IsZero() {
		within = utc(min(at.Truncate(24*time.Hour).Add(12*time.Hour).UnixMilli(), f.clock))
	}
	changed := map[escrow.Reset]events.Money{}
	changeWindows(own, within, func(reset escrow.Reset, w *escrow.Window) {
		// A window that holds less than is taken back cannot be one that the charge was made in.
		if w.Spent >= -change || !a.Day.IsZero() {
			changed[reset] = correct(w, change)
		}
	})
	f.unsaved[accounts[0].Key()] = true // addUpKeys reads the store
	for _, s := range accounts[1:] {
		changeWindows(&s.Books.Balance, within, func(reset escrow.Reset, w *escrow.Window) {
			_, keyHasIt := own.Windows[reset]
			switch {
			case w.Spent == events.MaxMoney && s.Plain() && reset.Zone() == "":
				f.addUpKeys(a.Tenant, reset, w)
			case keyHasIt:
				correct(w, changed[reset])
			case a.Day.IsZero():
				correct(w, changed[reset.Every()])
			default:
				correct(w, change)
			}
		})
	}
	applied := int64(own.Lifetime() - before)
	f.book(accounts[0].Subject, "", at.UnixMilli(), Amounts{Spent: applied, Adjusted: applied})
	f.reviewAccounts(accounts, &a.Operator)
}

// correct changes the spend as far as it can, and returns how far that was.
func correct(w *escrow.Window, change events.Money) events.Money {
	before := w.Spent
	if change < 0 {
		w.Spent = max(0, w.Spent+change)
	} else {
		w.Spent = events.Sum(w.Spent, change)
	}
	w.BYOK = min(w.BYOK, w.Spent)
	return w.Spent - before
}

// addUpKeys works out a tenant's window from its keys. One that is full has lost count of them.
func (f *Fold) addUpKeys(tenant string, reset escrow.Reset, total *escrow.Window) {
	total.Spent = 0
	total.BYOK = 0
	prefix := string(Spend) + separator + tenant + separator
	f.eachSubject(prefix, everyTenant, func(_ string, s *subject) {
		b := &s.Books.Balance
		if w := b.Windows[reset]; b.IsKey() && w.Start.Equal(total.Start) {
			total.Spent = events.Sum(total.Spent, w.Spent)
			total.BYOK = events.Sum(total.BYOK, w.BYOK)
		}
	})
}

// changeWindows edits each of the present windows that holds t.
func changeWindows(b *escrow.Balance, t time.Time, edit func(escrow.Reset, *escrow.Window)) {
	for reset, w := range b.Windows {
		if !w.Start.After(t) {
			edit(reset, &w)
			b.Windows[reset] = w
		}
	}
}
