package replay

import (
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/session"
	"github.com/doomstop/doomstop/sinks/report"
)

// run is one session under one line of policies: the fold's state, and the totals of its
// whole history, which outlive the state's expiry.
type run struct {
	State   session.State
	Session report.Session
	Holds   []hold
	// Looped is whether a loop rule blocked or stopped the session, or an operator stopped it.
	Looped bool
}

// hold is a stop in force, or one that would be but for shadow mode.
type hold struct {
	Scope  events.Scope
	Reason events.Reason
	Shadow bool
	// Agent and Step are where it was given. That step was paid for before the stop, even if
	// its usage comes later.
	Agent string
	Step  events.Step
}

const maxHolds = 64

func (r *run) fold(f *session.Folder, p *policy.Policy, e *Entry, clock int64) *session.Output {
	var out *session.Output
	switch {
	case e.Event != nil:
		out = f.Fold(p, &r.State, e.Event, clock)
	case e.Resume:
		out, r.Holds = f.Resume(p, &r.State, *e.Order, clock), nil
	default:
		out = f.Stop(p, &r.State, *e.Order, clock)
	}
	if out.Repeat {
		return out
	}
	if out.Expired {
		r.Holds = nil
	}
	for i := range out.Commands {
		if c := &out.Commands[i]; c.Action == events.Resume {
			r.lift(func(h hold) bool {
				return !h.Shadow && h.Scope == c.Scope && (h.Scope == events.ScopeSession || h.Agent == c.AgentID)
			})
		}
	}
	if e.Event != nil {
		r.count(e.Event, out, p)
	}
	for i := range out.Commands {
		r.note(&out.Commands[i])
	}
	return out
}

func (r *run) lift(match func(hold) bool) { r.Holds = slices.DeleteFunc(r.Holds, match) }

func (r *run) count(e *events.Event, out *session.Output, p *policy.Policy) {
	s := &r.Session
	if e.Type == events.Turn && e.Source.Fresh() { // a shadow stop gets no resume
		perTurn := e.AgentID == "" && p.For(e.Tenant).MaxCostWindow == policy.PerTurn
		r.lift(func(h hold) bool {
			return h.Shadow && (h.Agent == e.AgentID && (h.Reason == events.DoomLoop || h.Reason == events.MaxSteps) || perTurn && h.Reason == events.MaxCost)
		})
	}
	held := false
	for i := range r.Holds {
		h := &r.Holds[i]
		if out.NewStep && h.Agent == e.AgentID {
			h.Step = ""
		}
		held = held || (h.Scope == events.ScopeSession || h.Agent == e.AgentID) && (h.Agent != e.AgentID || h.Step != e.Step)
	}
	if out.NewStep {
		if s.Steps++; held {
			s.StepsAfterStop++
		}
	}
	if e.Type == events.ToolCall {
		s.ToolCalls++
	}
	if s.Cost = events.Sum(s.Cost, out.Spend); held {
		s.CostAfterStop = events.Sum(s.CostAfterStop, out.Spend)
	}
	s.Estimated = s.Estimated || out.Unpriced
}

func (r *run) note(c *events.Command) {
	s, intent := &r.Session, report.Intent(c)
	if report.Strength(intent) > report.Strength(s.Worst) || intent == s.Worst && s.Shadow && !c.Shadow {
		s.Worst, s.Shadow, s.Rule, s.At = intent, c.Shadow, report.Cause(c), c.Step
	}
	if refuses(c) && (c.Reason == events.DoomLoop || c.Reason == events.Operator) {
		r.Looped = true
	}
	held := slices.ContainsFunc(r.Holds, func(h hold) bool {
		return h.Shadow == c.Shadow && h.Scope == c.Scope && (h.Agent == c.AgentID || h.Scope == events.ScopeSession && (!h.Shadow || h.Reason == c.Reason))
	})
	if intent == events.Stop && !held && len(r.Holds) < maxHolds {
		r.Holds = append(r.Holds, hold{Scope: c.Scope, Reason: c.Reason, Shadow: c.Shadow, Agent: c.AgentID, Step: c.Step})
	}
}

func refuses(c *events.Command) bool {
	return report.Strength(report.Intent(c)) >= report.Strength(events.Block)
}

// summary returns the session's totals at the end of its history.
func (r *run) summary() report.Session {
	s := r.Session
	s.Stopped = r.State.Summary().Stopped
	return s
}
