package console

import (
	"context"
	"html/template"
	"net/http"
	"strings"

	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/server/access"
	"github.com/doomstop/doomstop/processor/server/operator"
)

// judging is what the forms of a verdict show.
type judging struct {
	Alarm session.Finding
	Stops []session.Stop // that came of it

	Verdict  ops.Verdict
	Proposal *ops.Proposal
}

// judge is the action that says whether an alarm was a loop. Its form names the alarm and the stops that it shows.
func (c *Console) judge(loop bool) action {
	confirm := func(ctx context.Context, q *operator.Request, r *http.Request) (*page, error) {
		form, err := c.confirmSession("judge", "A verdict on")(ctx, q, r)
		if err != nil {
			return nil, err
		}
		body := form.Body.(*confirmPage)
		body.Judging.Alarm, body.Judging.Stops, err = c.Service.Alarm(ctx, body.Session, q.Judgement(loop))
		var ids []string
		for _, stop := range body.Judging.Stops {
			ids = append(ids, stop.ID)
		}
		body.Stops = strings.Join(ids, ",")
		return form, err
	}
	act := func(ctx context.Context, q *operator.Request) (template.URL, error) {
		v, _, err := c.Judge(ctx, q, q.Text("id"), loop)
		if loop {
			return link("verdicts", "done", "verdict"), err
		}
		return link("verdict", "number", v.Number, "done", "verdict"), err
	}
	return action{who: access.Admins, confirm: confirm, act: act}
}

// verdict shows a verdict's proposal, with the form that applies it.
func (c *Console) verdict(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	v, err := c.Verdict(ctx, q, q.Text("number"))
	if err != nil {
		return nil, err
	}
	body := &confirmPage{Back: link("session", "tenant", v.Tenant, "id", v.ID), Why: v.Reason()}
	body.Judging = judging{Verdict: v, Proposal: c.Proposal(ctx, q, v)}
	return &page{Template: "verdict", Title: "The verdict on " + v.ID, Section: "verdicts", Body: body}, nil
}

func (c *Console) applyProposal(ctx context.Context, q *operator.Request) (template.URL, error) {
	_, err := c.ApplyProposal(ctx, q, q.Text("number"))
	return link("verdict", "number", q.Text("number"), "done", "apply-proposal"), err
}

func (c *Console) verdicts(ctx context.Context, q *operator.Request, _ *http.Request) (*page, error) {
	tenant := q.Tenant()
	if q.Err != nil {
		return nil, q.Err
	}
	all, err := c.Service.Verdicts(ctx, tenant)
	return &page{Template: "verdicts", Title: "Verdicts", Section: "verdicts", Live: true, Body: all}, err
}
