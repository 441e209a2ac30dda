package session

import (
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

// A stopInForce stays until a resume, a turn or a new window lifts it.
type stopInForce struct {
	verdict
	tool string
	at   int64
}

func (s *State) stopOn(a *agent) *stopInForce {
	if s.stop != nil {
		return s.stop
	}
	return a.stop
}

// putInForce puts a new stop in force. Each agent under it may still take its final step.
func (f *Folder) putInForce(v *verdict) {
	v.final = f.settings.AllowFinalResponse
	l := &stopInForce{verdict: *v, at: f.at}
	if v.reason == events.DoomLoop {
		l.tool = f.e.Tool
	}
	f.out.Stopped = true
	if v.scope == events.ScopeAgent {
		f.agent.stop = l
		f.agent.stepsAfterStop = 0
		f.out.Stop = l.describe(f.agent.id)
		return
	}
	f.s.stop = l
	for i := range f.s.roster.members {
		f.s.roster.members[i].agent.stepsAfterStop = 0
	}
	f.out.Stop = l.describe("")
}

// stopAgain answers an event under a stop: once for each step or turn, and whenever asked.
func (f *Folder) stopAgain(l *stopInForce) {
	a := f.agent
	f.verdicts = [2]verdict{}
	if f.out.NewStep {
		a.stepsAfterStop++
		if l.final && a.stepsAfterStop == 1 {
			f.step.mark(finalStep)
		}
	}
	due := f.e.Await
	switch f.e.Type {
	case events.Turn:
		due = true
	case events.ToolCall:
		due = due || !f.step.is(toldToStop)
	case events.Usage, events.Text:
		due = (due || f.out.NewStep) && (f.step == nil || !f.step.is(finalStep))
	}
	if due {
		f.propose(l.reminder(a))
	}
}

// reminder is the stop as an agent under it is told again.
func (l *stopInForce) reminder(a *agent) verdict {
	v := l.verdict
	v.final = l.final && a.stepsAfterStop == 0
	v.again = true
	return v
}

// lift ends a stop, if there is one, and says so.
func (f *Folder) lift(l **stopInForce, agentID string, reason events.Reason) {
	if *l == nil {
		return
	}
	scope := (*l).scope
	*l = nil
	f.resume(scope, agentID, reason)
}

func (f *Folder) resume(scope events.Scope, agentID string, reason events.Reason) {
	c := f.send(&verdict{action: resume, scope: scope, reason: reason}, agentID)
	f.s.catches.resumed = resumption{reason: reason, at: f.at}
	c.EventID = "" // it is not the answer that an awaited event asked for
}

// Order is an operator's action on one session.
type Order struct {
	ID                string // unique; the ids of its commands derive from it
	Tenant, SessionID string
	By, Why           string
	Grant             events.Money // added to the session's cost cap by a resume
	// Only narrows a resume. One that selects no stop in force changes nothing, and grants nothing.
	Only    *Selection
	Finding *Finding
	// Unpaused makes it the resume that follows the end of this tool's pause.
	Unpaused string
}

func (f *Folder) beginOrder(p *policy.Policy, s *State, o Order, clock int64) {
	f.begin(p, s, &events.Event{ID: o.ID, Tenant: o.Tenant, SessionID: o.SessionID, KeyID: s.keys.latest}, clock)
	f.expire()
	f.keepAlive()
}

// Stop stops a session until an operator resumes it.
func (f *Folder) Stop(p *policy.Policy, s *State, o Order, clock int64) *Output {
	f.beginOrder(p, s, o, clock)
	v := verdict{action: stop, scope: events.ScopeSession, reason: events.Operator, by: o.By, why: o.Why}
	f.putInForce(&v)
	f.noteCatch(&v, "")
	f.send(&v, "").EventID = ""
	return f.finish()
}
