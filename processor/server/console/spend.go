package console

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/server/operator"
	"github.com/doomstop/doomstop/processor/words"
)

const (
	// maxRows bounds the tables that have no pages. Their filters reach the rest.
	maxRows = 200
	// maxNamed is how many keys or sessions get rows. It leaves room for the rest of each tenant.
	maxNamed = 150
	// lastDay is the range of the overview, and of Spend unless another is asked for.
	lastDay = "24h"
)

// top is the head of a list.
type top[T any] struct {
	Shown []T
	More  int64
}

func topOf[T any](all []T, n int) top[T] {
	n = min(n, len(all))
	return top[T]{Shown: all[:n], More: int64(len(all) - n)}
}

type spendPage struct {
	*breakdown
	// Asked has the parameters as they were written, and Range what they come to.
	Asked                 url.Values
	Range                 string
	Ways, Periods, Ranges []tab
	CSV                   template.URL
	Filtered              bool

	Heading string
	Rows    []spendLine
	// Some columns are shown only if a row has a figure for them.
	Estimated, Adjusted, Tokens, BySession bool
}

// A spendLine is a row of the table. Those of no Kind add up to the total.
type spendLine struct {
	*series
	Kind string // "subtotal", "total" or ""
}

// spendQuery reads the API's own parameters, so that the same address gives the same figures there.
func (c *Console) spendQuery(q *operator.Request) ops.SpendQuery {
	if q.Text("since") == "" {
		q.Values.Set("since", lastDay)
	}
	query := q.Spend(c.Service.Now())
	if query.By == nil {
		query.By = []ops.Dimension{ops.ByTenant}
		if query.Tenant != "" {
			query.By = []ops.Dimension{ops.ByKey}
		}
	}
	if i := slices.Index(query.By, ops.ByKey); i >= 0 && !slices.Contains(query.By, ops.ByTenant) {
		query.By = slices.Insert(query.By, i, ops.ByTenant) // two tenants may have keys of one name
	}
	return query
}

func (c *Console) spend(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	query := c.spendQuery(q)
	body := spendPage{Asked: q.Values, CSV: relink("spend.csv", q.Values)}
	shown := &page{Template: "spend", Title: "Spend", Section: "spend", Live: q.Err == nil, Zone: query.Zone.String(), Body: &body}
	body.addTabs(query, c.Service.Now())
	if errors.Is(q.Err, ops.ErrInvalid) { // the form stays, so that it can be put right
		body.breakdown = &breakdown{Missing: sentence(q.Err.Error())}
		shown.Status = http.StatusBadRequest
		return shown, nil
	}
	if q.Err != nil {
		return nil, q.Err
	}
	var err error
	if body.breakdown, err = c.breakDown(ctx, query, q.Values); err != nil {
		return nil, err
	}
	body.Range = rangeWords(query)
	body.BySession = slices.Contains(query.By, ops.BySession)
	body.Filtered = q.Grant.Operator && query.Tenant != "" || query.KeyID != q.Grant.KeyID || query.Team+query.Model != ""
	body.addRows(ops.PeriodOf(query.By) != "")
	return shown, nil
}

func (p *spendPage) addTabs(query ops.SpendQuery, now time.Time) {
	subjects := withoutPeriod(query.By)
	if len(subjects) > 1 {
		subjects = slices.DeleteFunc(subjects, func(d ops.Dimension) bool { return d == ops.ByTenant })
	}
	var names []string
	for _, d := range subjects {
		names = append(names, string(d))
	}
	way := strings.Join(names, ",")
	each := string(ops.PeriodOf(query.By))
	p.Heading = "By " + cmp.Or(strings.Join(names, " and "), each)
	by := func(each, way string) string { return strings.Trim(each+","+way, ",") }
	p.Ways = tabs("spend", p.Asked, "by", by(each, way),
		by(each, "tenant"), "By tenant", by(each, "key"), "By key", by(each, "model"), "By model", by(each, "session"), "By session")
	p.Periods = tabs("spend", p.Asked, "by", by(each, way),
		way, "In all", by("day", way), "Daily", by("week", way), "Weekly", by("month", way), "Monthly")
	month, _ := ops.ByMonth.Period(now, query.Zone)
	untilNow := url.Values{}
	for _, name := range []string{"by", "tenant", "key_id", "team", "model", "timezone"} {
		untilNow.Set(name, p.Asked.Get(name))
	}
	p.Ranges = tabs("spend", untilNow, "since", p.Asked.Get("since")+p.Asked.Get("until"),
		lastDay, "24 hours", "7d", "7 days", "30d", "30 days", "90d", "90 days", month.Format(time.DateOnly), "This month")
}

// rangeWords names the hours that are counted.
func rangeWords(query ops.SpendQuery) string {
	const layout = "2 Jan 2006 15:04"
	until := "now"
	if !query.Until.IsZero() {
		until = query.Until.Add(time.Hour - 1).Truncate(time.Hour).In(query.Zone).Format(layout)
	}
	return "From " + query.Since.Truncate(time.Hour).In(query.Zone).Format(layout) + " until " + until + ", " + query.Zone.String()
}

// addRows lists up to about maxRows, and adds up the rest in one more.
func (p *spendPage) addRows(byPeriod bool) {
	periods := []period{{Series: p.Series}}
	if byPeriod {
		periods = p.periods()
	}
	var rest []*series
	for _, period := range periods {
		shown := period.Series[:min(len(period.Series), max(0, maxRows-len(p.Rows)))]
		rest = append(rest, period.Series[len(shown):]...)
		if byPeriod && len(shown) > 0 {
			p.addRow("subtotal", &series{Name: period.Name, SpendRow: period.Total})
		}
		for _, s := range shown {
			p.addRow("", s)
		}
	}
	if len(rest) > 0 {
		p.addRow("", &series{Name: words.Plural(len(rest), "more row") + ", which the CSV has", SpendRow: totalOf(rest), Colour: colours})
	}
	if len(p.Rows) > 0 {
		p.addRow("total", &series{Name: "Total", SpendRow: p.Total})
	}
}

func (p *spendPage) addRow(kind string, s *series) {
	p.Rows = append(p.Rows, spendLine{series: s, Kind: kind})
	p.Estimated = p.Estimated || s.Estimated != 0
	p.Adjusted = p.Adjusted || s.Adjusted != 0
	p.Tokens = p.Tokens || s.Input != 0 || s.Output != 0
}

// spendCSV gives all the rows of the Spend page with the same parameters.
func (c *Console) spendCSV(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	query := c.spendQuery(q)
	if q.Err != nil {
		return nil, q.Err
	}
	query.MostSessions = cmp.Or(query.MostSessions, ops.MaxSessions)
	rows, err := c.Service.Spend(ctx, query)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	text.WriteString("\ufeff") // or a spreadsheet takes it for its country's own encoding
	err = ops.WriteSpendCSV(&text, query.By, rows)
	return &page{CSV: text.Bytes(), Title: "spend-from-" + query.Since.Add(time.Hour-1).In(query.Zone).Format(time.DateOnly)}, err
}
