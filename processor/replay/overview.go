package replay

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/processor/replay/report"
)

// maxSources bounds the sources whose outcomes are told apart.
const maxSources = 50

// Overview sums up the replay. It features at most top sessions, worst first. Where all the
// timelines were kept, for a page, it lists every flagged session; otherwise only as many.
func (r *Result) Overview(source string, top int) (*report.Page, error) {
	page := &report.Page{Source: source, Filter: r.options.describe(), Policy: r.describePolicies(r.policies), Top: top, Tools: r.troubledTools()}
	listed := top
	if r.options.Timelines == KeepAll {
		listed = math.MaxInt
	}
	flagged := ranking[report.Session]{limit: listed, compare: worseSession}
	asked := ranking[report.Session]{limit: top, compare: worseSession}
	var outcomes outcomeTally
	err := r.Sessions(func(s *report.Session) error {
		page.Totals.Add(s)
		outcomes.add(s)
		if s.Flagged() {
			flagged.add(*s)
		}
		if r.options.Session != "" || page.Totals.Sessions == 1 {
			asked.add(*s)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	page.Warnings, page.MoreWarnings = r.warnings(top)
	page.Flagged = flagged.sorted()
	page.Audit = r.audit.listed()
	page.AuditLines = r.audit.count
	page.Outcomes = outcomes.all
	page.Sources = outcomes.sources()
	if r.options.Compare {
		if page.Comparison, err = r.compare(listed); err != nil {
			return nil, err
		}
	}
	switch {
	case r.options.Session != "" || page.Totals.Sessions == 1:
		page.Featured = asked.sorted()
	case page.Comparison != nil:
		page.Featured = changedSessions(page.Comparison, top)
	default:
		page.Featured = page.Worst()
	}
	return page, nil
}

// describe says what the filter leaves of a history, or nothing if that is all of it.
func (f Filter) describe() string {
	var parts []string
	if f.Tenant != "" {
		parts = append(parts, "tenant "+f.Tenant)
	}
	if f.Session != "" {
		parts = append(parts, "session "+f.Session)
	}
	if !f.Since.IsZero() {
		parts = append(parts, "sessions active since "+f.Since.UTC().Format(time.DateTime)+" UTC")
	}
	if !f.Until.IsZero() {
		parts = append(parts, "events before "+f.Until.UTC().Format(time.DateTime)+" UTC")
	}
	return strings.Join(parts, "; ")
}

// changedSessions takes from each kind of change in turn.
func changedSessions(c *report.Comparison, top int) (sessions []report.Session) {
	for i, more := 0, true; more; i++ {
		more = false
		for _, group := range c.Groups {
			if i < len(group.Changes) && len(sessions) < top {
				sessions = append(sessions, group.Changes[i].After)
				more = true
			}
		}
	}
	return sessions
}

func (r *Result) describePolicies(digests []string) string {
	if len(digests) == 0 || slices.Equal(digests, []string{r.fallback.Digest}) {
		return "default policy"
	}
	return "policy " + strings.Join(digests, ", ")
}

// outcomeTally counts the sessions that have an outcome. all is nil until one does.
type outcomeTally struct {
	all      *report.Outcomes
	bySource map[string]*report.Outcomes
}

func (t *outcomeTally) add(s *report.Session) {
	if s.Success == nil {
		return
	}
	if t.all == nil {
		t.all = &report.Outcomes{}
		t.bySource = map[string]*report.Outcomes{}
	}
	source := s.Source
	if source == "" || t.bySource[source] == nil && len(t.bySource) >= maxSources {
		source = "(other)"
	}
	t.bySource[source] = cmp.Or(t.bySource[source], &report.Outcomes{Source: source})
	t.bySource[source].Add(s)
	t.all.Add(s)
}

func (t *outcomeTally) sources() []*report.Outcomes {
	return slices.SortedFunc(maps.Values(t.bySource), func(a, b *report.Outcomes) int { return cmp.Compare(a.Source, b.Source) })
}

// ranking keeps the first limit values in an order, and holds at most twice as many.
type ranking[T any] struct {
	limit   int
	compare func(a, b T) int
	values  []T
}

func (r *ranking[T]) add(value T) {
	if len(r.values)/2 >= r.limit {
		r.sorted()
	}
	r.values = append(r.values, value)
}

func (r *ranking[T]) sorted() []T {
	slices.SortFunc(r.values, r.compare)
	r.values = r.values[:min(len(r.values), r.limit)]
	return r.values
}

func worseSession(a, b report.Session) int {
	return cmp.Or(
		cmp.Compare(b.Severity(), a.Severity()),
		cmp.Compare(b.CostAfterStop, a.CostAfterStop),
		cmp.Compare(b.StepsAfterStop, a.StepsAfterStop),
		cmp.Compare(b.Cost, a.Cost),
		cmp.Compare(a.Tenant, b.Tenant),
		cmp.Compare(a.ID, b.ID),
	)
}

// WriteHTML writes an Overview with the timelines of its featured sessions. It needs KeepAll.
func (r *Result) WriteHTML(w io.Writer, page *report.Page) error {
	var failure error
	page.Timelines = func(yield func(*report.Timeline) bool) {
		for _, s := range page.Featured {
			var timeline *report.Timeline
			timeline, failure = r.Timeline(s.Tenant, s.ID)
			if timeline == nil || !yield(timeline) {
				return
			}
		}
	}
	err := page.WriteHTML(w)
	return errors.Join(failure, err)
}
