package console

import (
	"cmp"
	"context"
	"errors"
	"html/template"
	"maps"
	"net/http"
	"slices"

	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/server/operator"
)

// maxRows bounds the tables that have no pages. Their filters reach the rest.
const maxRows = 200

type figures struct {
	Spent, Estimated        ops.Amount
	Observes, Blocks, Stops int64
}

// Catches counts what was refused, or would have been.
func (f figures) Catches() int64 { return f.Blocks + f.Stops }

func (f *figures) add(row *ops.SpendRow) {
	f.Spent += row.Spent
	f.Estimated += row.Estimated
	f.Observes += row.Observes
	f.Blocks += row.Blocks
	f.Stops += row.Stops
}

// A subject is a tenant, a key or a model, within whatever the page is limited to.
type subject struct {
	Tenant, KeyID, Model string
}

// A series is the figures of one subject.
type series struct {
	subject
	figures
	Name    string
	Colour  int
	Percent float64 // of all that was spent
	Closer  template.URL
	steps   map[int]figures
}

// A breakdown is the spend and the catches of a period, by subject. Who spent most comes first.
type breakdown struct {
	figures
	Series []*series
	// Missing says why there are no figures.
	Missing string
	period  period
}

// breakDown groups by "tenant", "key" or "model".
func (c *Console) breakDown(ctx context.Context, within subject, by, periodName string) (*breakdown, error) {
	b := &breakdown{period: lastPeriod(periodName, c.Service.Now())}
	query := ops.SpendQuery{Tenant: within.Tenant, KeyID: within.KeyID, Model: within.Model, Since: b.period.start, By: []ops.Dimension{ops.ByHour}}
	if b.period.step == day {
		query.By = []ops.Dimension{ops.ByDay}
	}
	closer := "key"
	switch by {
	case "key":
		query.By = append(query.By, ops.ByTenant, ops.ByKey)
		query.MostKeys = maxRows - 1
		closer = "model"
	case "model":
		query.By = append(query.By, ops.ByModel)
	default:
		query.By = append(query.By, ops.ByTenant)
	}
	rows, err := c.Service.Spend(ctx, query)
	if errors.Is(err, ops.ErrInvalid) { // during an upgrade; the rest of a page is still worth showing
		b.Missing = sentence(err.Error())
		return b, nil
	}
	if err != nil {
		return nil, err
	}
	bySubject := map[subject]*series{}
	for i := range rows {
		row := &rows[i]
		who, name := subjectOf(row, within)
		s := bySubject[who]
		if s == nil {
			s = &series{subject: who, Name: name, steps: map[int]figures{}}
			s.Closer = link("spend", "tenant", who.Tenant, "key_id", who.KeyID, "model", who.Model, "by", closer, "range", periodName)
			if who.KeyID == ops.OtherKeys {
				s.Closer = link("spend", "tenant", who.Tenant, "model", who.Model, "by", "model", "range", periodName)
			}
			bySubject[who] = s
		}
		// A broker's clock may be a little ahead of this one.
		step := min(max(0, int(row.Start.Sub(b.period.start)/b.period.step)), b.period.steps-1)
		inStep := s.steps[step]
		inStep.add(row)
		s.steps[step] = inStep
		s.add(row)
		b.add(row)
	}
	b.Series = slices.SortedFunc(maps.Values(bySubject), func(x, y *series) int {
		return cmp.Or(cmp.Compare(y.Spent, x.Spent), cmp.Compare(y.Catches(), x.Catches()), cmp.Compare(x.Name, y.Name))
	})
	for i, s := range b.Series {
		s.Colour = min(i, colours)
		if b.Spent > 0 && s.Spent > 0 {
			s.Percent = min(100, rounded(100*float64(s.Spent)/float64(b.Spent)))
		}
	}
	return b, nil
}

func subjectOf(row *ops.SpendRow, within subject) (who subject, name string) {
	who = within
	if row.Model != nil {
		who.Model = *row.Model
		return who, cmp.Or(who.Model, "(no model named)")
	}
	who.Tenant = *row.Tenant
	if row.KeyID == nil {
		return who, who.Tenant
	}
	who.KeyID = *row.KeyID
	return who, account(who.Tenant, who.KeyID)
}

// Charts are those of the spend and of the catches.
func (b *breakdown) Charts() []chart {
	return []chart{b.chart(spendMeasure()), b.chart(catchMeasure())}
}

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
	Within       subject
	By, Range    string
	Ranges, Ways []tab
	Rows         top[*series]
}

func (c *Console) spend(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	body := spendPage{
		Within: subject{Tenant: q.Tenant(), KeyID: q.Text("key_id"), Model: q.Text("model")},
		By:     q.Text("by"),
		Range:  cmp.Or(q.Text("range"), "24h"),
	}
	if q.Err != nil {
		return nil, q.Err
	}
	if !slices.Contains([]string{"tenant", "key", "model"}, body.By) {
		body.By = widestView(body.Within.Tenant)
	}
	var err error
	body.breakdown, err = c.breakDown(ctx, body.Within, body.By, body.Range)
	if err != nil {
		return nil, err
	}
	body.Rows = topOf(body.Series, maxRows)
	body.Ranges = tabs("spend", q.Values, "range", body.Range, "24h", "24 hours", "7d", "7 days", "30d", "30 days", "90d", "90 days")
	body.Ways = tabs("spend", q.Values, "by", body.By, "tenant", "By tenant", "key", "By key", "model", "By model")
	return &page{Template: "spend", Title: "Spend", Section: "spend", Live: true, Body: body}, nil
}

func widestView(tenant string) string {
	if tenant == "" {
		return "tenant"
	}
	return "key"
}
