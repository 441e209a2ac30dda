package console

import (
	"context"
	"html/template"
	"net/http"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/server/operator"
)

// budgetList is budgets as a template shows them, the most used first.
type budgetList struct {
	top[ops.Budget]
	Operator bool
}

// A budgetRow is a budget with what its row says of it.
type budgetRow struct {
	ops.Budget
	// Tone is the class that colours it.
	Tone string
	// Statement is the page of what was spent in its window, if anything was.
	Statement template.URL
}

// Rows are those that are shown.
func (l budgetList) Rows() (rows []budgetRow) {
	for _, b := range l.Shown {
		rows = append(rows, budgetRow{Budget: b, Tone: budgetTone(b), Statement: statementLink(b)})
	}
	return rows
}

// Holder names the budget that holds this one's keys.
func (r budgetRow) Holder() string {
	if *r.HeldBy == r.Account {
		return "its other budget"
	}
	return payer(*r.HeldBy)
}

func budgetTone(b ops.Budget) string {
	switch {
	case b.HeldBy != nil:
		return string(ops.Held)
	case b.Shadow:
		return string(ops.Observed)
	case b.State == ops.BudgetOK && !b.RunsOutAt.IsZero() && !b.ResetsAt.IsZero():
		return string(ops.BudgetWarning)
	}
	return string(b.State)
}

func statementLink(b ops.Budget) template.URL {
	if b.Spent == 0 {
		return ""
	}
	since := "1970-01-01"
	if !b.StartsAt.IsZero() {
		since = b.StartsAt.In(b.Location()).Format(time.DateOnly)
	}
	keys := "key_id"
	if b.Shared {
		keys = "team"
	}
	by := ops.ByKey
	if b.IsKey() || b.Model != "" { // a budget's model also stands for that model's dated names, so it is no filter
		by = ops.ByModel
	}
	return link("spend", "tenant", b.Tenant, keys, b.KeyID, "by", by, "since", since, "timezone", b.Timezone)
}

func (c *Console) listBudgets(ctx context.Context, q *operator.Request, limit int) (budgetList, error) {
	filter := q.Account()
	if q.Err != nil {
		return budgetList{}, q.Err
	}
	budgets, more, err := c.Service.FullestBudgets(ctx, filter, limit)
	return budgetList{top: top[ops.Budget]{Shown: budgets, More: more}, Operator: q.Grant.Acts()}, err
}

type budgetsPage struct {
	Filter  events.Account
	Budgets budgetList
}

func (c *Console) budgets(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	budgets, err := c.listBudgets(ctx, q, maxRows)
	body := budgetsPage{Filter: q.Account(), Budgets: budgets}
	return &page{Template: "budgets", Title: "Budgets", Section: "budgets", Live: true, Body: body}, err
}
