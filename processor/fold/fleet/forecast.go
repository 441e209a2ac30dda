package fleet

import (
	"fmt"
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

// forecastMillis is how often a forecast that is firing is made again, since a rate falls with no record to say so.
const forecastMillis = 15 * minuteMillis

// beginPaces comes before spend is counted, so that an account's first is part of its pace.
func (f *Fold) beginPaces(s *subject, budgets []escrow.Budget) {
	if b := &s.Books.Balance; len(b.Paces) < len(budgets) {
		f.followPaces(s, b.Standings(budgets, f.now()), false)
	}
}

// followPaces keeps a pace for each of an account's budgets, and for no other. An operator's charge is
// not counted, since it does not say how fast the agents spend.
func (f *Fold) followPaces(s *subject, standings []escrow.Standing, counted bool) {
	b := &s.Books.Balance
	paces := slices.Grow([]escrow.Pace(nil), len(standings))
	for _, standing := range standings {
		pace := escrow.NewPace(standing)
		if known := b.PaceOf(standing.Budget); known != nil {
			pace = *known
			pace.Follow(standing, f.now(), counted)
		}
		paces = append(paces, pace)
	}
	b.Paces = paces
}

// forecastIsDue reports whether a budget will run out before its reset, or has done so as was forecast.
func (f *Fold) forecastIsDue(s *subject, standing escrow.Standing) bool {
	threshold := f.policy.For(s.Tenant).Alerts.BudgetForecast
	if threshold.Window == 0 || standing.End.IsZero() {
		return false
	}
	pace := s.Books.Balance.PaceOf(standing.Budget)
	rate := pace.PerDay(f.now())
	if len(s.Open) > 0 && s.Open[f.budgetCause(standing, events.AlertBudgetForecast)] != nil {
		// The rate must fall well below what the credit allows, or one that hovers there would page again and again.
		return standing.Remaining() == 0 || !standing.RunsOut(rate+rate/4, f.now()).IsZero()
	}
	telling := pace.Lasted() >= threshold.Window && standing.Reached(threshold.Ratio)
	return telling && !standing.RunsOut(rate, f.now()).IsZero()
}

func (f *Fold) forecastReading(s *subject, standing escrow.Standing) reading {
	rate := s.Books.Balance.PaceOf(standing.Budget).PerDay(f.now())
	r := budgetReading(s, standing, 1)
	r.size = 0 // one that grows worse is followed by budget_exhausted
	r.alert.Name = events.AlertBudgetForecast
	r.alert.Severity = events.Warning
	r.alert.Figures["usd_per_day"] = rate.Number()
	const layout = "2 Jan 15:04 MST"
	zone := standing.Budget.Reset.Location()
	reset := standing.End.In(zone).Format(layout)
	if at := standing.RunsOut(rate, f.now()); !at.IsZero() {
		r.alert.Summary += fmt.Sprintf(" At its recent %s a day it will run out on %s, before its reset on %s.", rate.USD(), at.In(zone).Format(layout), reset)
	} else if standing.Remaining() > 0 {
		r.alert.Summary += fmt.Sprintf(" At its recent %s a day it will only just last until its reset on %s.", rate.USD(), reset)
	}
	return r
}
