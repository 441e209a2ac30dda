package console

import (
	"cmp"
	"context"
	"errors"
	"html/template"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/processor/ops"
)

const day = 24 * time.Hour

// A subject is a tenant, a key, a model or a session, within whatever the page is limited to.
// Its names are filters, so an empty one is any.
type subject struct {
	Tenant, KeyID, Model, SessionID string
}

// A series is the figures of one subject.
type series struct {
	ops.SpendRow
	Name   string
	Colour int
	// Percent is of what the dearest spent.
	Percent float64
	// Closer breaks it down further, and Sessions by session. A row that stands for many has neither.
	Closer, Sessions template.URL

	subject subject
	rest    bool           // it stands for the keys or the sessions that have no series
	steps   []ops.SpendRow // those that have anything, oldest first
}

// A breakdown is the spend and the catches of a range, by subject and over time. Who spent most comes first.
type breakdown struct {
	Total  ops.SpendRow
	Series []*series
	// Missing says why there are no figures.
	Missing string

	query ops.SpendQuery // by its step and then its subject
	now   time.Time
	// asked has the range as it was written, so that a link keeps it.
	asked url.Values
}

// breakDown answers a query with one question, so that the total, the rows and the charts agree.
func (c *Console) breakDown(ctx context.Context, query ops.SpendQuery, asked url.Values) (*breakdown, error) {
	b := &breakdown{now: c.Service.Now(), asked: asked}
	step := cmp.Or(ops.PeriodOf(query.By), stepFor(query, b.now))
	query.By = append([]ops.Dimension{step}, withoutPeriod(query.By)...)
	query.MostKeys = maxNamed
	query.MostSessions = maxNamed
	b.query = query
	rows, err := c.Service.Spend(ctx, query)
	if errors.Is(err, ops.ErrInvalid) { // as during an upgrade; the rest of a page is still worth showing
		b.Missing = sentence(err.Error())
		return b, nil
	}
	if err != nil {
		return nil, err
	}
	b.Total = ops.SpendTotal(rows)
	bySubject := map[subject]*series{}
	for _, row := range rows {
		s := b.seriesOf(&row)
		s = cmp.Or(bySubject[s.subject], s)
		bySubject[s.subject] = s
		s.steps = append(s.steps, row)
	}
	for _, s := range bySubject {
		s.SpendRow = ops.SpendTotal(s.steps)
	}
	b.Series = slices.SortedFunc(maps.Values(bySubject), dearestFirst)
	for i, s := range b.Series {
		s.Colour = min(i, colours)
		s.Percent = percentOf(s.Spent, b.Series[0].Spent)
		b.addLinks(s, asked)
	}
	return b, nil
}

// stepFor returns the shortest step in which a range makes a chart that can be read.
func stepFor(query ops.SpendQuery, now time.Time) ops.Dimension {
	switch length := cmp.Or(query.Until, now).Sub(query.Since); {
	case length < 3*day:
		return ops.ByHour
	case length < 100*day:
		return ops.ByDay
	case length < 400*day:
		return ops.ByWeek
	}
	return ops.ByMonth
}

func withoutPeriod(by []ops.Dimension) []ops.Dimension {
	return slices.DeleteFunc(slices.Clone(by), ops.Dimension.IsPeriod)
}

func (b *breakdown) step() ops.Dimension { return b.query.By[0] }

func dearestFirst(x, y *series) int {
	return cmp.Or(cmp.Compare(y.Spent, x.Spent), cmp.Compare(refusals(y.SpendRow), refusals(x.SpendRow)), cmp.Compare(x.Name, y.Name))
}

// refusals counts what was refused, or would have been.
func refusals(row ops.SpendRow) int64 { return row.Blocks + row.Stops }

func percentOf(part, whole ops.Amount) float64 {
	if part <= 0 {
		return 0
	}
	return rounded(100 * float64(part) / float64(whole))
}

// seriesOf returns an empty series for the subject of a row.
func (b *breakdown) seriesOf(row *ops.SpendRow) *series {
	s := &series{subject: subject{Tenant: b.query.Tenant, KeyID: b.query.KeyID, Model: b.query.Model}}
	var names []string
	if row.Tenant != nil {
		s.subject.Tenant = *row.Tenant
		names = append(names, *row.Tenant)
	}
	if row.KeyID != nil {
		s.subject.KeyID = cmp.Or(*row.KeyID, ops.NoName)
		s.rest = *row.KeyID == ops.OtherKeys
		names = append(names, cmp.Or(*row.KeyID, "(no key)"))
	}
	if row.Model != nil {
		s.subject.Model = cmp.Or(*row.Model, ops.NoName)
		names = append(names, cmp.Or(*row.Model, "(no model)"))
	}
	if row.SessionID != nil {
		s.subject.SessionID = *row.SessionID
		s.rest = *row.SessionID == ""
		names = append(names, cmp.Or(*row.SessionID, ops.OtherSessions))
	}
	s.Name = cmp.Or(strings.Join(names, " / "), "All")
	return s
}

// addLinks leads from a series to pages whose total is the series' own.
func (b *breakdown) addLinks(s *series, asked url.Values) {
	who := s.subject
	within := func(by ops.Dimension) template.URL {
		return relink("spend", asked, "tenant", who.Tenant, "key_id", who.KeyID, "model", who.Model, "by", by)
	}
	switch {
	case s.rest:
	case who.SessionID != "":
		s.Closer = link("session", "tenant", who.Tenant, "id", who.SessionID)
	case who.KeyID == "":
		s.Closer, s.Sessions = within(ops.ByKey), within(ops.BySession)
	case who.Model == "":
		s.Closer, s.Sessions = within(ops.ByModel), within(ops.BySession)
	default:
		s.Closer, s.Sessions = within(ops.BySession), within(ops.BySession)
	}
}

// A period is one step of a breakdown, with a series of its own for each subject.
type period struct {
	Name   string
	Total  ops.SpendRow
	Series []*series
}

// periods returns the steps that have anything, the latest first.
func (b *breakdown) periods() []period {
	byStart := map[int64][]*series{}
	for _, whole := range b.Series {
		for _, step := range whole.steps {
			part := *whole
			part.SpendRow = step
			byStart[step.Start.Unix()] = append(byStart[step.Start.Unix()], &part)
		}
	}
	var periods []period
	for _, start := range slices.Backward(slices.Sorted(maps.Keys(byStart))) {
		parts := byStart[start]
		slices.SortFunc(parts, dearestFirst)
		asked := b.narrowed(parts[0].Start)
		for _, part := range parts {
			part.Percent = percentOf(part.Spent, parts[0].Spent)
			b.addLinks(part, asked)
		}
		periods = append(periods, period{Name: periodName(b.step(), parts[0].Start), Total: totalOf(parts), Series: parts})
	}
	return periods
}

// narrowed returns the range as it was asked for, cut down to the step that begins at a time.
func (b *breakdown) narrowed(start time.Time) url.Values {
	layout := time.DateOnly
	if b.step() == ops.ByHour {
		layout = time.RFC3339
	}
	asked := maps.Clone(b.asked)
	_, end := b.step().Period(start, b.query.Zone)
	if start.After(b.query.Since) {
		asked.Set("since", start.Format(layout))
	}
	if b.query.Until.IsZero() || end.Before(b.query.Until) {
		asked.Set("until", end.Format(layout))
	}
	return asked
}

func periodName(step ops.Dimension, start time.Time) string {
	switch step {
	case ops.ByHour:
		return start.Format("2 Jan 15:04")
	case ops.ByDay:
		return start.Format("Mon 2 Jan 2006")
	case ops.ByWeek:
		return start.Format("Week of 2 Jan 2006")
	}
	return start.Format("January 2006")
}

func totalOf(some []*series) ops.SpendRow {
	rows := make([]ops.SpendRow, len(some))
	for i, s := range some {
		rows[i] = s.SpendRow
	}
	return ops.SpendTotal(rows)
}
