package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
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
	s.Buckets[i].Counts = s.Buckets[i].Counts.plus(added)
	oldest := s.Buckets[len(s.Buckets)-1].Start - keep*width
	s.Buckets = slices.DeleteFunc(s.Buckets, func(b bucket) bool { return b.Start < oldest })
}

func sum(buckets []bucket) (total Counts) {
	for _, b := range buckets {
		total = total.plus(b.Counts)
	}
	return total
}

// note takes a reading of an alert that lasts until it has been quiet for a while. One that is due
// fires the alert or keeps it firing. One that is not only brings its figures up to date.
func (f *Fold) note(s *subject, latest reading, due bool, quiet time.Duration) {
	latest.alert.Sessions = s.sessions()
	in := s.Open[latest.alert.Name]
	switch {
	case in != nil:
		f.update(in, latest)
	case due:
		in = f.fire(s, latest.alert.Name, latest, strconv.FormatInt(f.clock, 10))
	}
	if due {
		in.Quiet = f.clock + quiet.Milliseconds()
	}
}

// countRecent counts what a total adds, and returns all that has been added within the window.
func (f *Fold) countRecent(s *subject, t *Total, added Counts, window time.Duration) Counts {
	const buckets = 10
	s.count(added, f.clock, window.Milliseconds()/buckets, buckets)
	s.noteExamples(t.Sessions, f.clock, window)
	return sum(s.Buckets)
}

// watch holds what a subject has added lately against its alert's threshold.
func (f *Fold) watch(s *subject, t *Total, added Counts) {
	threshold, word := alertOn(s.Kind, &f.policy.For(s.Tenant).Alerts)
	if threshold.Window == 0 {
		return
	}
	recent := f.countRecent(s, t, added, threshold.Window)
	need := threshold.Count
	if len(s.Open) > 0 {
		need = (need + 1) / 2 // or a count that hovers at the threshold would page again and again
	}
	due := recent.Count >= need
	if s.Kind == Tool {
		looping := added.Looping > 0 && recent.Looping >= need
		failing := added.Count > 0 && recent.Failing >= need
		often := float64(recent.Count) >= threshold.Ratio*float64(events.Sum(recent.Count, recent.OK))
		due = looping || failing && often
	}
	f.note(s, word(s.Subject, recent, span(threshold.Window)), due, threshold.Window)
}

// A wording makes the reading of what a subject has added within a span.
type wording func(s Subject, recent Counts, within string) reading

// alertOn returns the alert that watches a kind of total. For any other kind the threshold is off.
func alertOn(kind Kind, alerts *policy.Alerts) (policy.Threshold, wording) {
	switch kind {
	case Stops:
		return alerts.SessionStopped, sessionsStopped
	case Tool:
		return alerts.ToolFailing, toolFailing
	case Provider:
		return alerts.ProviderLimit, providerLimit
	case Unpriced:
		return alerts.UnpricedModel, unpricedModel
	case Unreported:
		return alerts.EstimatedUsage, estimatedUsage
	case Unread:
		return alerts.UnreadUsage, unreadUsage
	}
	return policy.Threshold{}, nil
}

func sessionsStopped(s Subject, recent Counts, within string) reading {
	return reading{size: recent.Count, alert: events.Alert{
		Name:     events.AlertSessionStopped,
		Severity: events.Warning,
		Summary:  fmt.Sprintf("Tenant %s had %s stopped within %s.", s.Tenant, some(recent.Count, "session"), within),
		Figures:  map[string]events.Number{"sessions": events.Count(recent.Count)},
	}}
}

func toolFailing(s Subject, recent Counts, within string) reading {
	calls := events.Sum(recent.Count, recent.OK)
	return reading{size: max(recent.Failing, recent.Looping), alert: events.Alert{
		Name:     events.AlertToolFailing,
		Severity: events.Critical,
		Tool:     s.Name,
		Summary: fmt.Sprintf("Tool %s failed in %s and looped in %d within %s; %d of its %d calls failed.",
			s.Name, some(recent.Failing, "session"), recent.Looping, within, recent.Count, calls),
		Figures: map[string]events.Number{
			"failing_sessions": events.Count(recent.Failing),
			"looping_sessions": events.Count(recent.Looping),
			"errors":           events.Count(recent.Count),
			"calls":            events.Count(calls),
		},
	}}
}

func providerLimit(s Subject, recent Counts, within string) reading {
	severity := events.Critical
	if strings.Contains(s.Name, "in_flight") { // a hold on running requests passes by itself
		severity = events.Warning
	}
	return reading{size: recent.Count, alert: events.Alert{
		Name:        events.AlertProviderLimit,
		Severity:    severity,
		LimitSource: s.Name,
		Summary: fmt.Sprintf("Key %s of tenant %s had %s refused at a spending limit (%s) within %s.",
			s.KeyID, s.Tenant, some(recent.Count, "request"), cmp.Or(s.Name, "HTTP 402"), within),
		Figures: map[string]events.Number{"errors": events.Count(recent.Count)},
	}}
}

func unpricedModel(s Subject, recent Counts, _ string) reading {
	summary := fmt.Sprintf("Model %s has no price, so tenant %s is charged the fallback for it; add it to the policy's prices.",
		cmp.Or(s.Name, "(unnamed)"), s.Tenant)
	return estimate(events.AlertUnpricedModel, summary, s, recent)
}

func estimatedUsage(s Subject, recent Counts, within string) reading {
	summary := fmt.Sprintf("Tenant %s made %s of model %s within %s for which no usage was reported, and is charged an estimate of %s.",
		s.Tenant, some(recent.Count, "call"), cmp.Or(s.Name, "(unnamed)"), within, events.Money(recent.Nano).USD())
	return estimate(events.AlertEstimatedUsage, summary, s, recent)
}

func estimate(name, summary string, s Subject, recent Counts) reading {
	// These grow from one call's cost, and cents that have tripled are not worth a message.
	const leastSize = 10 * events.Dollar
	return reading{size: max(recent.Nano, int64(leastSize)), alert: events.Alert{
		Name:     name,
		Severity: events.Warning,
		Model:    s.Name,
		Summary:  summary,
		Figures:  map[string]events.Number{"estimated_usd": events.Money(recent.Nano).Number(), "calls": events.Count(recent.Count)},
	}}
}

// watchSpend compares a tenant's latest window with the average of those before it. It goes by the
// sources' clocks, or an hour's backlog folded in a minute would be a spike.
func (f *Fold) watchSpend(s *subject, at int64, added Counts) {
	// A tenant needs this many windows of history before anything is unusual, and this many are kept.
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
	spent := events.Money(latest.Counts.Nano)
	usual := events.Money(sum(s.Buckets[:len(s.Buckets)-1]).Nano / windows)
	if spent < threshold.Spend || float64(spent) < threshold.Ratio*float64(usual) {
		return
	}
	spike := reading{size: int64(spent), alert: events.Alert{
		Name:     events.AlertSpendSpike,
		Severity: events.Warning,
		Summary:  fmt.Sprintf("Tenant %s spent %s within %s, against a usual %s.", s.Tenant, spent.USD(), span(threshold.Window), usual.USD()),
		Figures:  map[string]events.Number{"spent_usd": spent.Number(), "usual_usd": usual.Number()},
	}}
	f.note(s, spike, true, 2*threshold.Window)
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
