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

// budgetAlerts keeps an alert firing for each share of a budget that the spend has reached, and one
// while the budget is set to run out before its reset.
func (f *Fold) budgetAlerts(s *subject, standings []escrow.Standing) {
	due := map[string]bool{}
	keep := func(standing escrow.Standing, cause string, latest reading) {
		due[cause] = true
		latest = f.aboutBudget(standing, latest)
		if in := s.Open[cause]; in != nil {
			f.update(in, latest)
			return
		}
		in := f.fire(s, cause, latest, cause, standing.Limit.String(), strconv.FormatInt(s.Books.Eased, 10))
		in.Ends = standing.End
	}
	for _, standing := range standings {
		for _, share := range append(slices.Clone(standing.Budget.WarnAt), 1) {
			if standing.Reached(share) {
				keep(standing, f.budgetCause(standing, share), budgetReading(s, standing, share))
			}
		}
		if f.forecastIsDue(s, standing) {
			keep(standing, f.budgetCause(standing, events.AlertBudgetForecast), f.forecastReading(s, standing))
			s.Wake = min(s.Wake, f.clock+forecastMillis, standing.End.UnixMilli())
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
		f.endBudgetAlert(s, cause, standings)
	}
}

// budgetCause names one of the alerts about a budget's window.
func (f *Fold) budgetCause(standing escrow.Standing, which any) string {
	cause := fmt.Sprint(standing.Budget.Name(), " ", standing.Start.Unix(), " ", which)
	if standing.Budget.Shadow && f.policy.Basis.Rules >= namedBudgetsSince {
		cause += " in shadow" // so that it is told again once it is enforced
	}
	return cause
}

// endBudgetAlert says where the budget stands now, which may be in a new window or under a new limit.
func (f *Fold) endBudgetAlert(s *subject, cause string, standings []escrow.Standing) {
	i := slices.IndexFunc(standings, func(standing escrow.Standing) bool { return strings.HasPrefix(cause, standing.Budget.Name()+" ") })
	if i < 0 {
		f.end(s, cause, "The budget no longer applies.", nil)
		return
	}
	present := budgetReading(s, standings[i], 1).alert
	if s.Open[cause].Alert.Name == events.AlertBudgetForecast {
		present.Figures = f.forecastReading(s, standings[i]).alert.Figures
	}
	f.end(s, cause, present.Summary, present.Figures)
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
