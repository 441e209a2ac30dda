package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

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
			cause := fmt.Sprint(standing.Budget.Name(), " ", standing.Start.Unix(), " ", share)
			latest := f.aboutBudget(standing, budgetReading(s, standing, share))
			if latest.alert.Shadow {
				cause += " in shadow" // so that it is told again once it is enforced
			}
			due[cause] = true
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

// namedBudgetsSince is the first version of the rules whose alerts name their budget, and say if it is in shadow.
const namedBudgetsSince = 3

// aboutBudget completes any alert that is about one budget.
func (f *Fold) aboutBudget(standing escrow.Standing, r reading) reading {
	if f.policy.Basis.Rules < namedBudgetsSince {
		return r
	}
	r.alert.Model = standing.Account.Model
	r.alert.Reset = string(standing.Budget.Reset.Every())
	r.alert.Shared = standing.Account.Shared
	r.alert.Own = standing.Budget.Own
	if standing.Budget.Shadow {
		r.alert.Shadow = true
		r.alert.Severity = events.Info
		r.alert.Summary += " This budget is in shadow, so it stops nothing."
	}
	return r
}

// accountName begins a sentence about an account.
func (s *subject) accountName() string {
	name := s.Who()
	if s.KeyID != "" {
		name += " of tenant " + s.Tenant
	}
	return strings.ToUpper(name[:1]) + name[1:]
}

// adjective is the word for a budget, such as daily.
func adjective(s escrow.Standing) string {
	if s.Budget.Reset == escrow.Never {
		return "total"
	}
	return string(s.Budget.Reset.Every())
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
