package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

// budgetAlerts keeps an alert firing for each share of a budget that the spend has reached.
func (f *Fold) budgetAlerts(s *subject, standings []escrow.Standing) {
	due := map[string]bool{}
	for _, standing := range standings {
		for _, share := range append(slices.Clone(standing.Budget.WarnAt), 1) {
			if !standing.Reached(share) {
				continue
			}
			cause := fmt.Sprint(standing.Budget.Reset, " ", standing.Start.Unix(), " ", share)
			due[cause] = true
			latest := budgetReading(s, standing, share)
			if in := s.Open[cause]; in != nil {
				f.update(in, latest)
				continue
			}
			in := f.fire(s, cause, latest, cause, standing.Limit.String(), strconv.FormatInt(s.Books.Eased, 10))
			in.Ends = standing.End
		}
	}
	for _, cause := range slices.Sorted(maps.Keys(s.Open)) {
		in := s.Open[cause]
		if due[cause] || in.Quiet != 0 || cause == events.AlertCreditHeld {
			continue
		}
		if in.Ends.IsZero() || f.now().Before(in.Ends) {
			s.Books.Eased++
		}
		f.resolve(s, cause)
	}
}

// accountName begins a sentence about an account.
func (s *subject) accountName() string {
	if s.KeyID == "" {
		return "Tenant " + s.Tenant
	}
	return fmt.Sprintf("Key %s of tenant %s", s.KeyID, s.Tenant)
}

// adjective is the word for a budget, such as daily.
func adjective(s escrow.Standing) string {
	if s.Budget.Reset == escrow.Never {
		return "total"
	}
	return string(s.Budget.Reset)
}

func budgetReading(s *subject, standing escrow.Standing, share float64) reading {
	alert := events.Alert{
		Name:     events.AlertBudgetExhausted,
		Severity: events.Critical,
		Summary:  fmt.Sprintf("%s has spent %s of its %s budget of %s.", s.accountName(), standing.Spent.USD(), adjective(standing), standing.Limit.USD()),
		Figures:  map[string]events.Number{"spent_usd": standing.Spent.Number(), "limit_usd": standing.Limit.Number()},
		Sessions: s.sessions(),
	}
	if share == 1 {
		return reading{alert: alert, size: int64(standing.Spent)}
	}
	alert.Name = events.AlertBudgetWarning
	alert.Severity = events.Warning
	alert.Figures["warn_at"] = events.Number(strconv.FormatFloat(share, 'f', -1, 64))
	return reading{alert: alert} // a warning that grows worse is followed by the next one
}
