package console

import (
	"context"
	"errors"
	"html/template"
	"net/http"
	"slices"

	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/server/operator"
)

// errNeverSpent makes the form ask again. Any name fits a budget for each key, so a misspelt one would get the credit.
var errNeverSpent = errors.New("nothing has ever been spent under this name, so it may be misspelt. No credit has been granted yet")

func (c *Console) confirmGrant(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	body := &confirmPage{Account: q.Grantee()}
	if q.Err != nil {
		return nil, q.Err
	}
	budgets, err := c.Service.OwnBudgets(ctx, body.Account)
	if err != nil {
		return nil, err
	}
	body.Back = link("budgets", "tenant", body.Account.Tenant)
	body.Budgets.Shown = budgets
	grants, err := c.Service.Grants(ctx, body.Account)
	grants = slices.DeleteFunc(grants, func(g ops.Grant) bool { return g.KeyID != body.Account.KeyID || g.Model != body.Account.Model })
	body.Grants = grants[:min(len(grants), headOthers)]
	return &page{Template: "grant", Title: "Grant credit", Section: "budgets", Body: body}, err
}

func (c *Console) grant(ctx context.Context, q *operator.Request) (template.URL, error) {
	account := q.Grantee()
	if unchecked := !q.Bool("sure") && q.Money("amount_usd") > 0; unchecked && q.Err == nil {
		c.Service.CatchUp(ctx)
		spent, err := c.Service.HasSpent(ctx, account)
		if err != nil {
			return "", err
		}
		if !spent {
			return "", errNeverSpent
		}
	}
	_, err := c.Grant(ctx, q)
	return link("budgets", "tenant", q.Tenant(), "done", "grant"), err
}

func (c *Console) confirmTakeBack(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	grant, err := c.FindGrant(ctx, q, q.Text("number"))
	if err != nil {
		return nil, err
	}
	body := &confirmPage{Back: link("budgets", "tenant", grant.Tenant), Account: grant.Account, Grants: []ops.Grant{grant}}
	body.Budgets.Shown, err = c.Service.OwnBudgets(ctx, grant.Account)
	return &page{Template: "take-back", Title: "Take back a grant", Section: "budgets", Body: body}, err
}

func (c *Console) takeBack(ctx context.Context, q *operator.Request) (template.URL, error) {
	grant, err := c.TakeBack(ctx, q, q.Text("number"))
	return link("budgets", "tenant", grant.Tenant, "done", "take-back"), err
}
