package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
)

// bucket is what was added in one span of time.
type bucket struct {
	Start  int64  `json:"start"`
	Counts Counts `json:"counts"`
}

// count adds to the bucket of the given width that holds at, and keeps the latest few.
func (s *subject) count(added Counts, at, width, keep int64) {
	start := at - at%width
	i, found := slices.BinarySearchFunc(s.Buckets, start, func(b bucket, start int64) int { return cmp.Compare(b.Start, start) })
	if !found {
		s.Buckets = slices.Insert(s.Buckets, i, bucket{Start: start})
	}
	s.Buckets[i].Counts = s.Buckets[i].Counts.with(added, events.Sum)
	oldest := s.Buckets[len(s.Buckets)-1].Start - keep*width
	s.Buckets = slices.DeleteFunc(s.Buckets, func(b bucket) bool { return b.Start < oldest })
}

func sum(buckets []bucket) (total Counts) {
	for _, b := range buckets {
		total = total.with(b.Counts, events.Sum)
	}
	return total
}

// raise fires an alert, or keeps it firing, until it has been quiet for a while. Its resolution
// carries the latest figures.
func (f *Fold) raise(s *subject, alert events.Alert, quiet time.Duration) {
	in := s.Open[alert.Name]
	if in == nil {
		in = &incident{Alert: alert}
		f.fire(s, alert.Name, in, strconv.FormatInt(f.clock, 10))
	}
	in.Alert.Summary, in.Alert.Figures, in.Quiet = alert.Summary, alert.Figures, f.clock+quiet.Milliseconds()
}

// watch holds what a subject has added lately against its alert's threshold.
func (f *Fold) watch(s *subject, added Counts) {
	const buckets = 10
	alerts := &f.policy.For(s.Tenant).Alerts
	threshold := alerts.SessionStopped
	switch s.Kind {
	case Tool:
		threshold = alerts.ToolFailing
	case Provider:
		threshold = alerts.ProviderLimit
	case Unpriced:
		threshold = alerts.UnpricedModel
	}
	if threshold.Window == 0 {
		return
	}
	s.count(added, f.clock, threshold.Window.Milliseconds()/buckets, buckets)
	recent, within := sum(s.Buckets), span(threshold.Window)
	need := threshold.Count
	if len(s.Open) > 0 {
		need = (need + 1) / 2 // or a count that hovers at the threshold would page again and again
	}
	alert := events.Alert{Severity: events.Warning}
	due := recent.Count >= need

	switch s.Kind {
	case Stops:
		alert.Name, alert.Figures = events.AlertSessionStopped, map[string]events.Number{"sessions": events.Count(recent.Count)}
		alert.Summary = fmt.Sprintf("Tenant %s had %s stopped within %s.", s.Tenant, some(recent.Count, "session"), within)
	case Tool:
		calls := events.Sum(recent.Count, recent.OK)
		due = added.Looping > 0 && recent.Looping >= need ||
			added.Count > 0 && recent.Failing >= need && float64(recent.Count) >= threshold.Ratio*float64(calls)
		alert.Name, alert.Severity, alert.Tool = events.AlertToolFailing, events.Critical, s.Name
		alert.Figures = map[string]events.Number{"failing_sessions": events.Count(recent.Failing), "looping_sessions": events.Count(recent.Looping),
			"errors": events.Count(recent.Count), "calls": events.Count(calls)}
		alert.Summary = fmt.Sprintf("Tool %s failed in %s and looped in %d within %s; %d of its %d calls failed.",
			s.Name, some(recent.Failing, "session"), recent.Looping, within, recent.Count, calls)
	case Provider:
		alert.Name, alert.LimitSource, alert.Figures = events.AlertProviderLimit, s.Name, map[string]events.Number{"errors": events.Count(recent.Count)}
		if !strings.Contains(s.Name, "in_flight") { // a hold on running requests passes by itself
			alert.Severity = events.Critical
		}
		alert.Summary = fmt.Sprintf("Key %s of tenant %s had %s refused at a spending limit (%s) within %s.",
			s.KeyID, s.Tenant, some(recent.Count, "request"), cmp.Or(s.Name, "HTTP 402"), within)
	case Unpriced:
		alert.Name, alert.Model, alert.Figures = events.AlertUnpricedModel, s.Name, map[string]events.Number{"estimated_usd": events.Money(recent.Nano).Number()}
		alert.Summary = fmt.Sprintf("Model %s has no price, so tenant %s is charged the fallback for it; add it to the policy's prices.", cmp.Or(s.Name, "(unnamed)"), s.Tenant)
	default:
		return
	}
	if due {
		f.raise(s, alert, threshold.Window)
	}
}

// watchSpend compares a tenant's latest window with the average of those before it. It goes by the
// sources' clocks, or an hour's backlog folded in a minute would be a spike.
func (f *Fold) watchSpend(s *subject, at int64, added Counts) {
	// A tenant needs this much history before anything is unusual, and this much is kept.
	const least, most = 3, 12
	threshold := f.policy.For(s.Tenant).Alerts.SpendSpike
	width := threshold.Window.Milliseconds()
	if width == 0 {
		return
	}
	if s.Heard == 0 || at < s.Heard {
		s.Heard = at // for an account, its first spend
	}
	s.count(Counts{Nano: added.Nano}, at, width, most)
	latest := s.Buckets[len(s.Buckets)-1]
	windows := min(most, (latest.Start-s.Heard)/width)
	if windows < least || at < latest.Start {
		return
	}
	spent, usual := events.Money(latest.Counts.Nano), events.Money(sum(s.Buckets[:len(s.Buckets)-1]).Nano/windows)
	if spent >= threshold.Spend && float64(spent) >= threshold.Ratio*float64(usual) {
		f.raise(s, events.Alert{
			Name: events.AlertSpendSpike, Severity: events.Warning,
			Summary: fmt.Sprintf("Tenant %s spent %s within %s, against a usual %s.", s.Tenant, spent.USD(), span(threshold.Window), usual.USD()),
			Figures: map[string]events.Number{"spent_usd": spent.Number(), "usual_usd": usual.Number()},
		}, 2*threshold.Window)
	}
}

func some(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// span writes 5m, not 5m0s.
func span(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
