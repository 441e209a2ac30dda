package console

import (
	"cmp"
	"context"
	"net/http"
	"slices"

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
	budgets, err := c.Service.Budgets(ctx, filter)
	budgets = slices.DeleteFunc(budgets, func(b ops.Budget) bool { return b.Limit == nil })
	slices.SortStableFunc(budgets, func(a, b ops.Budget) int { return cmp.Compare(usedPercent(b), usedPercent(a)) })
	return budgetList{top: topOf(budgets, limit), Operator: q.Grant.Operator}, err
}

type budgetsPage struct {
	Filter  ops.AccountFilter
	Budgets budgetList
}

func (c *Console) budgets(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	budgets, err := c.listBudgets(ctx, q, maxRows)
	body := budgetsPage{Filter: q.Account(), Budgets: budgets}
	return &page{Template: "budgets", Title: "Budgets", Section: "budgets", Live: true, Body: body}, err
}
