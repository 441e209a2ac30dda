package replay

import (
	"fmt"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/replay/report"
)

// simulation is one session under one line of policies: the fold's state, and the totals of its
// whole history, which outlive the state's expiry.
type simulation struct {
	State   session.State
	Session report.Session
	Holds   []hold
	// Looped is whether a loop rule blocked or stopped the session, or an operator stopped it.
	Looped bool
	// BlockedAt is the session's count of steps at its first block. BlockTrail is a hash of where each was.
	BlockedAt  int64
	BlockTrail uint64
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

// maxHolds leaves room for a stop of each sub-agent, enforced and in shadow.
const maxHolds = 4 * policy.MaxAgentsLimit

// maxRefusedTools bounds the tools that a session's totals name.
const maxRefusedTools = 8

// fold folds an entry under p. If asRecorded, the entry's own commands stand in for the fold's.
func (r *simulation) fold(f *session.Folder, p *policy.Policy, e *Entry, clock int64, asRecorded bool) *session.Output {
	var out *session.Output
	switch {
	case e.Event != nil:
		out = f.FoldUnder(e.Pauses, p, &r.State, e.Event, clock)
	case e.Resume:
		out = r.resume(f, p, e, clock)
	default:
		out = f.Stop(p, &r.State, *e.Order, clock)
	}
	if asRecorded {
		recorded := *out
		recorded.Commands = e.Recorded
		out = &recorded
		r.Session.AsRecorded = true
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
		c := &out.Commands[i]
		r.note(c, stepLabel(e.Event, out, c.Step))
	}
	return out
}

func (r *simulation) resume(f *session.Folder, p *policy.Policy, e *Entry, clock int64) *session.Output {
	order := *e.Order
	// Another policy gives other stops than those that were named. The operator let the session go on.
	onTrial := e.Policy != nil && e.Policy.Digest != p.Digest
	if onTrial && order.Only != nil && len(order.Only.Stops) > 0 {
		order.Only = nil
	}
	if order.Only == nil && order.Unpaused == "" {
		r.Holds = nil
	}
	if order.Finding != nil && !order.Finding.Loop { // a shadow stop gets no resume
		r.lift(func(h hold) bool { return h.Shadow && h.Reason == events.DoomLoop })
	}
	return f.Resume(p, &r.State, order, clock)
}

func (r *simulation) lift(match func(hold) bool) { r.Holds = slices.DeleteFunc(r.Holds, match) }

func (r *simulation) count(e *events.Event, out *session.Output, p *policy.Policy) {
	s := &r.Session
	if e.Type == events.Turn && e.Source.Fresh() { // a shadow stop gets no resume
		perTurn := e.AgentID == "" && p.For(e.Tenant).MaxCostWindow == policy.PerTurn
		r.lift(func(h hold) bool {
			endsWithTurn := h.Agent == e.AgentID && (h.Reason == events.DoomLoop || h.Reason == events.MaxSteps)
			return h.Shadow && (endsWithTurn || perTurn && h.Reason == events.MaxCost)
		})
	}
	held := false
	for i := range r.Holds {
		h := &r.Holds[i]
		if out.NewStep && h.Agent == e.AgentID {
			h.Step = ""
		}
		covers := h.Scope == events.ScopeSession || h.Agent == e.AgentID
		ownStep := h.Agent == e.AgentID && h.Step == e.Step
		held = held || covers && !ownStep
	}
	if out.NewStep {
		s.Steps++
		if held {
			s.StepsAfterStop++
		}
	}
	if e.Type == events.ToolCall {
		s.ToolCalls++
	}
	s.Cost = events.Sum(s.Cost, out.Spend)
	if held {
		s.CostAfterStop = events.Sum(s.CostAfterStop, out.Spend)
	}
	s.Estimated = s.Estimated || out.Estimated
}

// note takes a command, and what people call its step.
func (r *simulation) note(c *events.Command, step events.Step) {
	s, intent := &r.Session, report.Intent(c)
	fate := report.Session{Worst: intent}
	if intent == events.Stop && c.Scope == events.ScopeAgent {
		fate.StoppedAgent = c.AgentID
	}
	if fate.Severity() > s.Severity() || fate.Severity() == s.Severity() && s.Shadow && !c.Shadow {
		s.Worst = intent
		s.StoppedAgent = fate.StoppedAgent
		s.Shadow = c.Shadow
		s.Rule = report.Cause(c)
		s.At = step
		s.Reached = s.Steps
		s.Tool = c.Tool
	}
	if intent == events.Block {
		r.noteBlock(c, step)
	}
	if refusesCall(c) && len(s.RefusedTools) < maxRefusedTools && !slices.Contains(s.RefusedTools, c.Tool) {
		s.RefusedTools = append(s.RefusedTools, c.Tool)
	}
	if refuses(c) && (c.Reason == events.DoomLoop || c.Reason == events.Operator) {
		r.Looped = true
	}
	held := slices.ContainsFunc(r.Holds, func(h hold) bool {
		holdsSession := h.Scope == events.ScopeSession && (!h.Shadow || h.Reason == c.Reason)
		return h.Shadow == c.Shadow && h.Scope == c.Scope && (h.Agent == c.AgentID || holdsSession)
	})
	if intent == events.Stop && !held && len(r.Holds) < maxHolds {
		r.Holds = append(r.Holds, hold{Scope: c.Scope, Reason: c.Reason, Shadow: c.Shadow, Agent: c.AgentID, Step: c.Step})
	}
}

func (r *simulation) noteBlock(c *events.Command, step events.Step) {
	s := &r.Session
	if s.Blocks == 0 {
		s.FirstBlock = step
		r.BlockedAt = s.Steps
	}
	s.Blocks++
	r.BlockTrail = xxhash.Sum64(fmt.Append(nil, r.BlockTrail, s.ToolCalls, c.Shadow))
}

// firstBlock orders sessions by when they were first blocked. One that never was comes last.
func (r *simulation) firstBlock() int64 {
	if r.Session.Blocks == 0 {
		return math.MaxInt64
	}
	return r.BlockedAt
}

func refuses(c *events.Command) bool {
	return report.Strength(report.Intent(c)) >= report.Strength(events.Block)
}

// refusesCall is false for a call under an earlier stop, which is refused whatever its tool and has
// no fingerprint.
func refusesCall(c *events.Command) bool { return refuses(c) && c.Fingerprint != "" }

// everStopped reports whether the fold may have stopped following calls.
func (r *simulation) everStopped() bool {
	return r.Session.Worst == events.Stop || r.Session.AsRecorded
}

// stopped reports whether a stop of the whole session is in force.
func (r *simulation) stopped() bool {
	return slices.ContainsFunc(r.Holds, func(h hold) bool { return !h.Shadow && h.Scope == events.ScopeSession })
}
