package fleet

import (
	"maps"
	"time"

	"github.com/doomstop/doomstop/events"
)

// end resolves an incident with the figures of this moment. Its summary says how things stand, if
// there is more to say than that it has ended, and then how they stood.
func (f *Fold) end(s *subject, cause, standing string, figures map[string]events.Number) {
	a := &s.Open[cause].Alert
	if standing != "" {
		standing += " "
	}
	a.Summary = "This has ended. " + standing + "Before that: " + a.Summary
	present := map[string]events.Number{} // a record with the former ones may be waiting to go out
	maps.Copy(present, a.Figures)
	maps.Copy(present, figures)
	a.Figures = present
	f.resolve(s, cause)
}

// quietFigures returns those figures of an alert that have changed while it was quiet.
func (f *Fold) quietFigures(s *subject, name string) map[string]events.Number {
	alerts := &f.policy.For(s.Tenant).Alerts
	switch name {
	case events.AlertSpendSpike:
		return map[string]events.Number{"spent_usd": events.Money(f.within(s, alerts.SpendSpike.Window).Nano).Number()}
	case events.AlertUnjudgedRuns:
		return unjudgedRuns(s.Subject, f.within(s, alerts.UnjudgedRuns.Window).Coverage, "").alert.Figures
	}
	threshold, word := alertOn(s.Kind, alerts)
	if word == nil {
		return nil
	}
	return word(s.Subject, f.within(s, threshold.Window), "").alert.Figures
}

// within adds up the buckets that began within a span before now.
func (f *Fold) within(s *subject, span time.Duration) (total Counts) {
	for _, b := range s.Buckets {
		if b.Start > f.clock-span.Milliseconds() {
			total = total.plus(b.Counts)
		}
	}
	return total
}
