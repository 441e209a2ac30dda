package fleet

import (
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

// How many windows of one reset an account keeps beside the present one, with a budget and without.
const (
	keptWithBudget = 4
	keptWithout    = 1
)

func isBlank(w escrow.Window) bool {
	return w.Spent == 0 && w.Granted == 0 && len(w.Unaccounted) == 0 && !w.Lent
}

func startOf(reset escrow.Reset, clock int64) time.Time {
	start, _ := reset.Window(utc(clock))
	return start
}

// budgetOf returns the lowest of an account's budgets of one reset, or nil.
func budgetOf(budgets []escrow.Budget, reset escrow.Reset) (lowest *escrow.Budget) {
	for i := range budgets {
		if b := &budgets[i]; b.Reset == reset && (lowest == nil || b.Limit < lowest.Limit) {
			lowest = b
		}
	}
	return lowest
}

// resets lists the windows that an account keeps.
func (f *Fold) resets(s *subject) (resets []escrow.Reset) {
	if s.Plain() {
		resets = escrow.Resets()
	}
	for _, budget := range f.budgets(s) {
		if !slices.Contains(resets, budget.Reset) {
			resets = append(resets, budget.Reset)
		}
	}
	return resets
}

// rollWindows makes an account's windows those that hold the clock. A window that comes round a
// second time has what it had.
func (f *Fold) rollWindows(s *subject) {
	b := &s.Books.Balance
	if b.Windows == nil {
		b.Windows = map[escrow.Reset]escrow.Window{}
	}
	resets := f.resets(s)
	for reset := range b.Windows {
		if !slices.Contains(resets, reset) {
			delete(b.Windows, reset)
			delete(s.Books.Kept, reset)
		}
	}
	for _, reset := range resets {
		start := startOf(reset, f.clock)
		former, found := b.Windows[reset]
		if !found || !former.Start.Equal(start) {
			b.Windows[reset] = s.Books.takeWindow(reset, start)
			f.keepWindow(s, reset, former)
		}
	}
}

// takeWindow removes a window from those that are kept. It returns an empty one if there is none.
func (a *books) takeWindow(reset escrow.Reset, start time.Time) escrow.Window {
	kept := a.Kept[reset]
	i := slices.IndexFunc(kept, func(w escrow.Window) bool { return w.Start.Equal(start) })
	if i < 0 {
		return escrow.Window{Start: start}
	}
	w := kept[i]
	a.Kept[reset] = slices.Delete(kept, i, i+1)
	return w
}

// keepWindow keeps a window that is not the present one, in place of the one that was changed longest ago.
func (f *Fold) keepWindow(s *subject, reset escrow.Reset, w escrow.Window) {
	if isBlank(w) {
		return
	}
	most := keptWithout
	if budgetOf(f.budgets(s), reset) != nil {
		most = keptWithBudget
	}
	a := s.Books
	if a.Kept == nil {
		a.Kept = map[escrow.Reset][]escrow.Window{}
	}
	kept := append(a.Kept[reset], w)
	a.Kept[reset] = kept[max(0, len(kept)-most):]
}

// editWindow changes the window that holds a time. The account's windows must have been rolled.
func (f *Fold) editWindow(s *subject, reset escrow.Reset, at int64, edit func(*escrow.Window)) {
	start := startOf(reset, at)
	windows := s.Books.Balance.Windows
	if w := windows[reset]; w.Start.Equal(start) {
		edit(&w)
		windows[reset] = w
		return
	}
	w := s.Books.takeWindow(reset, start)
	edit(&w)
	f.keepWindow(s, reset, w)
}

// A posting is an amount to count in the windows of one reset.
type posting struct {
	reset  escrow.Reset
	budget *escrow.Budget // nil if none limits it
	amount events.Money
	// dated is a time in the window that it belongs to, and overflow one in the window that takes
	// what no window has room for.
	dated, overflow int64
	add             func(w *escrow.Window, part events.Money)
}

// post counts an amount in its own window as far as the limit goes. The rest goes where it still
// limits something: so whatever the clocks say, each window pays for one limit at most. It reports
// whether there was a rest.
func (f *Fold) post(s *subject, p posting) (overflowed bool) {
	fill := func(at int64) {
		if p.amount == 0 {
			return
		}
		f.editWindow(s, p.reset, at, func(w *escrow.Window) {
			part := p.amount
			if p.budget != nil {
				part = min(part, w.Against(*p.budget).Lendable())
			}
			if part > 0 {
				p.add(w, part)
				p.amount -= part
			}
		})
	}
	fill(p.dated)
	if p.amount == 0 {
		return false
	}
	fill(p.overflow)
	if f.jumps.SetBackFor > 0 {
		// The request may have been admitted on the credit of a window that the clock has since left.
		for _, w := range slices.Clone(s.Books.Kept[p.reset]) {
			if w.Lent {
				fill(w.Start.UnixMilli())
			}
		}
	}
	p.budget = nil
	fill(p.overflow)
	return true
}

// postSpend counts spend in an account's window of each reset. It reports whether a window that
// has ended had no room for it.
func (f *Fold) postSpend(s *subject, dated int64, added Counts) (late bool) {
	byok := events.Money(min(added.BYOK, added.Nano))
	budgets := f.budgets(s)
	f.beginPaces(s, budgets)
	for _, reset := range f.resets(s) {
		p := posting{reset: reset, budget: budgetOf(budgets, reset), dated: min(dated, f.clock), overflow: f.clock}
		p.amount = events.Money(added.Nano) - byok
		p.add = func(w *escrow.Window, part events.Money) { w.Spent = events.Sum(w.Spent, part) }
		overflowed := f.post(s, p)

		if p.budget != nil && !p.budget.IncludeBYOK {
			p.budget = nil
		}
		p.amount = byok
		p.add = func(w *escrow.Window, part events.Money) {
			w.Spent = events.Sum(w.Spent, part)
			w.BYOK = events.Sum(w.BYOK, part)
		}
		overflowed = f.post(s, p) || overflowed
		late = late || overflowed && dated < s.Books.Balance.Windows[reset].Start.UnixMilli()
	}
	return late
}
