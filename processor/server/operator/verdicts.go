package operator

import (
	"context"
	"net/http"
	"strconv"

	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/ops"
)

// Judgement returns the alarm and the stops that a request names.
func (q *Request) Judgement(loop bool) ops.Judgement {
	return ops.Judgement{Finding: session.Finding{Loop: loop, Rule: q.Text("rule"), Tool: q.Text("tool")}, Stops: q.NamedStops()}
}

// Judge records whether a session's alarm was a loop.
func (c Config) Judge(ctx context.Context, q *Request, id string, loop bool) (ops.Verdict, *ops.Session, error) {
	actor := q.Actor()
	tenant := q.Tenant()
	judgement := q.Judgement(loop)
	if q.Err != nil {
		return ops.Verdict{}, nil, q.Err
	}
	return c.Service.Judge(ctx, actor, tenant, id, judgement)
}

// Number reads the number of an action.
func (q *Request) Number(text string) int64 {
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		q.fail(http.StatusBadRequest, "the number must be that of an action, such as 12")
	}
	return number
}

// Verdict returns the verdict that has a number, if the caller may see it.
func (c Config) Verdict(ctx context.Context, q *Request, number string) (ops.Verdict, error) {
	tenant := q.Tenant()
	n := q.Number(number)
	if q.Err != nil {
		return ops.Verdict{}, q.Err
	}
	return c.Service.Verdict(ctx, tenant, n)
}

// Proposal returns a verdict's proposal, without the arguments in it for a caller who may see none.
// The verdict stands whatever happens here, so a failure must not lead the caller to repeat it.
func (c Config) Proposal(ctx context.Context, q *Request, v ops.Verdict) *ops.Proposal {
	proposal, err := c.Service.Propose(ctx, v)
	if err != nil {
		c.Log.Warn("cannot work out a verdict's proposal", "verdict", v.Number, "error", err)
		return &ops.Proposal{State: ops.NoProposal, Summary: "The history could not be read in time. Ask for this verdict again."}
	}
	if !q.Grant.Content {
		proposal.Adds = ""
	}
	return proposal
}

// ApplyProposal puts a verdict's proposal in force, and returns the new policy's digest.
func (c Config) ApplyProposal(ctx context.Context, q *Request, number string) (string, error) {
	actor := q.Actor()
	id := q.Text("proposal")
	v, err := c.Verdict(ctx, q, number)
	if err != nil {
		return "", err
	}
	return c.Service.ApplyProposal(ctx, actor, v, id)
}

type verdictReply struct {
	Verdict  ops.Verdict   `json:"verdict"`
	Session  *ops.Session  `json:"session,omitzero"`
	Proposal *ops.Proposal `json:"proposal"`
}

func (c Config) judgeSession(ctx context.Context, q *Request, r *http.Request) (any, error) {
	q.Only("tenant", "why", "loop", "rule", "tool", "stops")
	if !q.given("loop") {
		q.fail(http.StatusBadRequest, "loop is missing; send false for a false alarm, or true if it was a loop")
	}
	v, after, err := c.Judge(ctx, q, r.PathValue("id"), q.Bool("loop"))
	if err != nil {
		return nil, err
	}
	return verdictReply{Verdict: v, Session: after, Proposal: c.Proposal(ctx, q, v)}, nil
}

func (c Config) listVerdicts(ctx context.Context, q *Request, _ *http.Request) (any, error) {
	tenant := q.Tenant()
	if q.Err != nil {
		return nil, q.Err
	}
	return c.Service.Verdicts(ctx, tenant)
}

func (c Config) getVerdict(ctx context.Context, q *Request, r *http.Request) (any, error) {
	v, err := c.Verdict(ctx, q, r.PathValue("number"))
	if err != nil {
		return nil, err
	}
	return verdictReply{Verdict: v, Proposal: c.Proposal(ctx, q, v)}, nil
}

func (c Config) applyProposal(ctx context.Context, q *Request, r *http.Request) (any, error) {
	q.Only("proposal", "why")
	digest, err := c.ApplyProposal(ctx, q, r.PathValue("number"))
	return map[string]string{"policy": digest}, err
}
