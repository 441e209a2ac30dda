package console

import (
	"context"
	"net/http"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/server/operator"
)

// budgetList is budgets as a template shows them, the most used first.
type budgetList struct {
	top[ops.Budget]
	Operator bool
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
