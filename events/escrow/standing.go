package escrow

import (
	"maps"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
)

// Standing is an account against one budget.
type Standing struct {
	Account     events.Account
	Budget      Budget
	Start, End  time.Time    // zero for a budget that never resets
	Limit       events.Money // grants included
	Spent       events.Money
	Unaccounted ByGateway // by gateway
	Escrow      Holdings
}

// Remaining is the credit that is left, of which gateways may hold some.
func (s Standing) Remaining() events.Money { return max(0, s.Limit-s.Spent) }

// Lendable is the most that gateways may hold together.
func (s Standing) Lendable() events.Money { return max(0, s.Remaining()-s.Unaccounted.Total()) }

// Withheld is the credit that no request in flight will give back, and the gateways that it is held
// for, in order. It is unaccounted for, or with a gateway that is silent. The one that asks knows that it is not.
func (s Standing) Withheld(asking string) (held events.Money, gateways []string) {
	if len(s.Unaccounted)+len(s.Escrow.Silent) == 0 {
		return 0, nil
	}
	silent := maps.Clone(s.Escrow.Silent)
	delete(silent, asking)
	gateways = slices.AppendSeq(slices.Collect(maps.Keys(silent)), maps.Keys(s.Unaccounted))
	slices.Sort(gateways)
	return events.Sum(s.Unaccounted.Total(), silent.Total()), slices.Compact(gateways)
}

// Reached reports whether the spend has come to a share of the limit.
func (s Standing) Reached(share float64) bool {
	return s.Remaining() == 0 || share < 1 && float64(s.Spent) >= share*float64(s.Limit)
}

// Alarming reports whether the spend has come to the limit or to a warn_at.
func (s Standing) Alarming() bool {
	return s.Reached(1) || slices.ContainsFunc(s.Budget.WarnAt, s.Reached)
}

// Standings returns the account's standing against each of its budgets, at now or at the balance's
// own clock, whichever is later.
func (b *Balance) Standings(budgets []Budget, now time.Time) (standings []Standing) {
	if now.UnixMilli() < b.Clock {
		now = time.UnixMilli(b.Clock)
	}
	for _, budget := range budgets {
		w, end := b.WindowAt(budget.Reset, now)
		standing := w.Against(budget)
		standing.Account = b.Account
		standing.End = end
		standing.Escrow = b.Escrow
		if b.Clock < w.Start.UnixMilli() {
			standing.Escrow.Silent = nil // it belongs to a window that has ended since the balance was made
		}
		standings = append(standings, standing)
	}
	return standings
}

// Exhausted returns, of the budgets that have nothing left, the last to reset. One that is enforced
// comes before any in shadow. It is nil if there is none.
func Exhausted(standings []Standing) *Standing {
	var last *Standing
	for i := range standings {
		if s := &standings[i]; s.Remaining() == 0 && (last == nil || s.outlasts(last)) {
			last = s
		}
	}
	return last
}

func (s Standing) outlasts(other *Standing) bool {
	if s.Budget.Shadow != other.Budget.Shadow {
		return other.Budget.Shadow
	}
	return !other.End.IsZero() && (s.End.IsZero() || s.End.After(other.End))
}

// Stops reports whether a budget that is enforced has nothing left.
func Stops(standings []Standing) bool {
	exhausted := Exhausted(standings)
	return exhausted != nil && !exhausted.Budget.Shadow
}

// Against returns the window's standing against a budget, but for what gateways hold.
func (w Window) Against(budget Budget) Standing {
	standing := Standing{Budget: budget, Start: w.Start, Limit: events.Sum(budget.Limit, w.Granted), Spent: w.Spent, Unaccounted: w.Unaccounted}
	if !budget.IncludeBYOK {
		standing.Spent -= w.BYOK
	}
	return standing
}
