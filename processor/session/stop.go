package session

import (
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

// latch is a stop in force.
type latch struct {
	verdict
	tool string
	at   int64
}

func (s *State) stopOn(a *agent) *latch {
	if s.stop != nil {
		return s.stop
	}
	return a.stop
}

// agentScope is the scope of a stop for a loop or for steps.
func (f *Folder) agentScope() events.Scope {
	if f.s.agents[len(f.s.agents)-1].id != "" {
		return events.ScopeAgent
	}
	return events.ScopeSession
}

// latch puts a new stop in force. Each agent under it may still take its final step.
func (f *Folder) latch(v *verdict, a *agent) {
	v.final = f.settings.AllowFinalResponse
	l := &latch{verdict: *v, at: f.at}
	if v.reason == events.DoomLoop {
		l.tool = f.e.Tool
	}
	if v.scope == events.ScopeAgent {
		a.stop, a.stepsAfterStop = l, 0
	} else {
		f.s.stop = l
		for i := range f.s.agents {
			f.s.agents[i].stepsAfterStop = 0
		}
	}
	f.out.Stopped = true
	f.out.Cost = events.Money(f.s.cost.total)
	f.out.Stop = l.describe("")
	if v.scope == events.ScopeAgent {
		f.out.Stop.AgentID = a.id
	}
}

// stopAgain answers an event under a stop: once for each step or turn, and whenever asked.
func (f *Folder) stopAgain(l *latch, a *agent, current *step) {
	if f.out.NewStep {
		a.stepsAfterStop++
		if l.final && a.stepsAfterStop == 1 {
			current.mark(finalStep)
		}
	}
	due := f.e.Await
	switch f.e.Type {
	case events.Turn:
		due = true
	case events.ToolCall:
		due = due || !current.is(toldToStop)
	case events.Usage:
		due = (due || f.out.NewStep) && (current == nil || !current.is(finalStep))
	}
	if due {
		v := l.verdict
		v.final, v.again = l.final && a.stepsAfterStop == 0, true
		f.propose(v)
	}
}

// lift ends a stop, if there is one, and says so.
func (f *Folder) lift(l **latch, agentID string, reason events.Reason) {
	if *l == nil {
		return
	}
	scope := (*l).scope
	*l = nil
	f.resume(scope, agentID, reason)
}

func (f *Folder) resume(scope events.Scope, agentID string, reason events.Reason) {
	c := f.command(&verdict{action: resume, scope: scope, reason: reason}, agentID)
	c.EventID = "" // it is not the answer that an awaited event asked for
	f.out.Commands = append(f.out.Commands, c)
}

// Order is an operator's action on one session.
type Order struct {
	ID                string // unique; the ids of its commands derive from it
	Tenant, SessionID string
	By, Why           string
	Grant             events.Money // added to the session's cost cap by a resume
}

func (f *Folder) beginOrder(p *policy.Policy, s *State, o Order, clock int64) {
	f.begin(p, s, &events.Event{ID: o.ID, Tenant: o.Tenant, SessionID: o.SessionID, KeyID: s.keyID}, clock)
	f.keepAlive()
}

// Stop stops a session until an operator resumes it.
func (f *Folder) Stop(p *policy.Policy, s *State, o Order, clock int64) *Output {
	f.beginOrder(p, s, o, clock)
	v := verdict{action: stop, scope: events.ScopeSession, reason: events.Operator, by: o.By, why: o.Why}
	f.latch(&v, nil)
	s.catches.add(&v, "", f.at)
	c := f.command(&v, "")
	c.EventID = ""
	f.out.Commands = append(f.out.Commands, c)
	return &f.out
}

// Resume lifts every stop on a session and starts its streaks and its counts of steps,
// tokens and agents again. Its cost stands, so a stop for cost needs a grant.
func (f *Folder) Resume(p *policy.Policy, s *State, o Order, clock int64) *Output {
	f.beginOrder(p, s, o, clock)
	f.rollDay()
	s.stop = nil
	f.resume(events.ScopeSession, "", events.Operator)
	for i := range s.agents {
		a := &s.agents[i]
		f.lift(&a.stop, a.id, events.Operator)
		a.restart()
	}
	s.granted, s.tokens.base, s.subAgents, s.capWarnings = events.Sum(s.granted, o.Grant), s.tokens.total, nil, 0
	for i := range f.out.Commands {
		f.out.Commands[i].By, f.out.Commands[i].Why = o.By, o.Why
	}
	return &f.out
}

// answer is what an awaited event was told, kept so that a repeat is told the same.
type answer struct {
	id uint64
	verdict
	at     int64
	policy string
}

func (f *Folder) remember(id uint64) {
	s := f.s
	if s.ids.len() == keepIDs && len(s.answers) > 0 && s.answers[0].id == s.ids.first() {
		s.answers = slices.Delete(s.answers, 0, 1)
	}
	s.ids.push(id, keepIDs)
	if f.e.Await {
		v := f.verdicts[enforced]
		if v.action == none {
			v = f.verdicts[shadow]
		}
		v.why = "" // up to 1 KiB, 64 times over; the stop in force has it
		s.answers = append(s.answers, answer{id, v, f.at, f.policy.Digest})
	}
}

func (f *Folder) answerAgain(id uint64) {
	if !f.e.Await {
		return
	}
	// A first copy that was not awaited left no answer. It still must not pass a stop.
	given := answer{verdict: verdict{action: allow, scope: f.allowScope()}, at: f.at, policy: f.policy.Digest}
	stop := f.s.stop
	if i := f.s.findAgent(f.e.AgentID); i >= 0 {
		stop = f.s.stopOn(&f.s.agents[i])
	}
	if i := slices.IndexFunc(f.s.answers, func(a answer) bool { return a.id == id }); i >= 0 {
		given = f.s.answers[i]
	} else if stop != nil {
		given.verdict = stop.verdict
	}
	if stop != nil && given.by != "" {
		given.why = stop.why
	}
	if f.e.Type == events.ToolCall {
		f.identify(nil, nil, 0)
	}
	c := f.command(&given.verdict, f.e.AgentID)
	c.Time, c.Policy = timeOf(given.at), given.policy
	f.out.Commands = append(f.out.Commands, c)
}
