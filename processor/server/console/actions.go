package console

import (
	"context"
	"errors"
	"html/template"
	"net/http"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/server/access"
	"github.com/doomstop/doomstop/processor/server/operator"
)

// An action has a page that says what it will do and asks why. Its form posts to the same address.
type action struct {
	who     access.Who
	confirm handler
	// act returns the page that shows the result.
	act func(ctx context.Context, q *operator.Request) (template.URL, error)
}

func (c *Console) actions() map[string]action {
	return map[string]action{
		"stop":        {who: access.Admins, confirm: c.confirmSession("stop", "Stop"), act: c.stop},
		"resume":      {who: access.Admins, confirm: c.confirmSession("resume", "Resume"), act: c.resume},
		"resume-tool": {who: access.Admins, confirm: c.confirmResumeTool, act: c.resumeTool},
		"pause":       {who: access.Admins, confirm: c.confirmPauses("pause", "Pause a tool"), act: c.pauseTool},
		"unpause":     {who: access.Admins, confirm: c.confirmPauses("unpause", "Resume a tool"), act: c.unpauseTool},
		"grant":       {who: access.Admins, confirm: c.confirmGrant, act: c.grant},
		"take-back":   {who: access.Admins, confirm: c.confirmTakeBack, act: c.takeBack},

		"not-a-loop":     c.judge(false),
		"was-a-loop":     c.judge(true),
		"apply-proposal": {who: access.Operators, confirm: c.verdict, act: c.applyProposal},
	}
}

type confirmPage struct {
	Back    template.URL
	Session *ops.Session
	Tool    string
	Table   sessionTable
	Account events.Account
	Budgets budgetList
	Grants  []ops.Grant
	// AsksAgain says that the person must confirm the account's name.
	AsksAgain bool
	// Stops has the ids of the stops that the form lifts, and Unlisted counts the sessions that did not fit.
	Stops    string
	Unlisted int64
	Judging  judging

	// What was typed, and what is wrong with it.
	Why, Amount, Problem string
}

var errSentBefore = errors.New("this form was sent before with other values, and that has been carried out. Send it again only if you mean both")

// submit shows the form again, as it would be now, for a fault that the person can mend.
func (c *Console) submit(a action) handler {
	return func(ctx context.Context, q *operator.Request, r *http.Request) (*page, error) {
		next, err := a.act(ctx, q)
		status := http.StatusBadRequest
		switch {
		case errors.Is(err, ops.ErrKeyReused):
			status = http.StatusUnprocessableEntity
			err = errSentBefore
		case errors.Is(err, ops.ErrConflict) || errors.Is(err, errNeverSpent):
			status = http.StatusConflict
		case !errors.Is(err, ops.ErrInvalid):
			return &page{Redirect: next}, err
		}
		q.Err = nil
		form, formErr := a.confirm(ctx, q, r)
		if formErr != nil {
			return nil, formErr
		}
		body := form.Body.(*confirmPage)
		body.Why = q.Text("why")
		body.Amount = q.Text("add_usd") + q.Text("amount_usd")
		body.AsksAgain = errors.Is(err, errNeverSpent) || q.Bool("sure")
		body.Problem = sentence(err.Error())
		form.Status = status
		return form, nil
	}
}

func (c *Console) confirmSession(name, title string) handler {
	return func(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
		tenant := q.Tenant()
		id := q.Text("id")
		if q.Err != nil {
			return nil, q.Err
		}
		found, err := c.Service.Session(ctx, tenant, id)
		if err != nil {
			return nil, err
		}
		body := &confirmPage{Back: link("session", "tenant", tenant, "id", id), Session: found, Stops: strings.Join(found.StopIDs(), ",")}
		return &page{Template: name, Title: title + " " + id, Section: "sessions", Body: body}, nil
	}
}

func (c *Console) stop(ctx context.Context, q *operator.Request) (template.URL, error) {
	id := q.Text("id")
	_, err := c.Stop(ctx, q, id)
	return link("session", "tenant", q.Tenant(), "id", id, "done", "stop"), err
}
