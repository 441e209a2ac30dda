package session

import (
	"slices"
	"strconv"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

// A Selection narrows a resume to some of a session's stops. The zero value picks none.
type Selection struct {
	// Stops picks stops by their ids, and Tool every stop for looping on that tool.
	Stops []string `json:"stops,omitempty"`
	Tool  string   `json:"tool,omitzero"`
}

// Picks reports whether the selection has a stop whose ID is set.
func (sel *Selection) Picks(stop Stop) bool {
	return sel.Tool != "" && stop.Tool == sel.Tool || slices.Contains(sel.Stops, stop.ID)
}

// Named returns the stop with its ID, which no other stop of this session or another has.
func (s Stop) Named(tenant, sessionID string) Stop {
	at := strconv.FormatInt(s.Time.UnixMilli(), 10)
	s.ID = events.DeriveID(tenant, sessionID, s.AgentID, string(s.Reason), s.Rule, s.Tool, s.By, s.Why, at)[:16]
	return s
}

// A Finding is a person's verdict on a block or a stop that a rule gave.
type Finding struct {
	// Loop is false for a false alarm.
	Loop bool   `json:"loop"`
	Rule string `json:"rule"`
	Tool string `json:"tool,omitzero"`
}

// Resume lifts the stops that the order selects or, if it has no selection, every stop, and starts
// the counts behind them again. The session's cost stands, so a stop for cost needs a grant.
func (f *Folder) Resume(p *policy.Policy, s *State, o Order, clock int64) *Output {
	if o.Unpaused != "" {
		return f.endPause(p, s, o, clock)
	}
	if o.Only != nil && (s.Expired(clock) || !s.concerns(&o)) {
		f.begin(p, s, &events.Event{}, clock)
		return f.finish()
	}
	f.beginOrder(p, s, o, clock)
	f.rollDay()
	if o.Only == nil {
		f.resumeAll()
	} else {
		f.resumeSelected(&o)
	}
	s.catches.resumed.by = o.By
	s.catches.resumed.why = o.Why
	s.catches.recovered = true
	s.grant(o.Grant)
	for i := range f.out.Commands {
		f.out.Commands[i].By = o.By
		f.out.Commands[i].Why = o.Why
	}
	return f.finish()
}

// concerns reports whether an order with a selection has anything to do in the session.
func (s *State) concerns(o *Order) bool {
	return o.lifts(s.stop, "") || slices.ContainsFunc(s.roster.members, func(m member) bool {
		return o.lifts(m.agent.stop, m.agent.id) || s.clears(o, &m.agent)
	})
}

func (o *Order) lifts(l *stopInForce, agentID string) bool {
	return l != nil && o.Only.Picks(l.describe(agentID).Named(o.Tenant, o.SessionID))
}

// clears reports whether an order calls a catch a false alarm, and that left this agent
// blocked but not stopped. Its streaks must begin again, or the next call would be blocked too.
func (s *State) clears(o *Order, a *agent) bool {
	falseAlarm := o.Finding != nil && !o.Finding.Loop
	if !falseAlarm || s.stopOn(a) != nil {
		return false
	}
	isMeant := func(c catch) bool {
		return c.verdict.reason == events.DoomLoop && c.agent == agentHash(a.id) && c.tool == o.Finding.Tool
	}
	isLatest := isMeant(s.catches.catch) && !s.catches.recovered
	return isLatest || slices.ContainsFunc(s.blocks, func(b standingBlock) bool { return isMeant(b.catch) })
}

func (f *Folder) resumeAll() {
	s := f.s
	s.stop = nil
	s.blocks = nil
	f.resume(events.ScopeSession, "", events.Operator)
	for i := range s.roster.members {
		a := &s.roster.members[i].agent
		f.lift(&a.stop, a.id, events.Operator)
	}
	s.restartCounts()
}

func (f *Folder) resumeSelected(o *Order) {
	s := f.s
	for i := range s.roster.members {
		member := &s.roster.members[i]
		a := &member.agent
		switch {
		case o.lifts(a.stop, a.id):
			f.lift(&a.stop, a.id, events.Operator)
			member.restart(false)
		case s.clears(o, a):
			f.resume(a.scope(), a.id, events.Operator)
			s.blocks.dropAgent(agentHash(a.id))
			member.restart(false)
		}
	}
	if !o.lifts(s.stop, "") {
		return
	}
	reason := s.stop.reason
	f.lift(&s.stop, "", events.Operator)
	if reason != events.DoomLoop {
		s.restartCounts()
		return
	}
	// The root looped. That is no reason to give the session more tokens or sub-agents.
	if root := s.roster.ids.Index(agentHash("")); root >= 0 {
		s.roster.members[root].restart(false)
	}
}

// restartCounts starts again the session's counts of tokens and agents, and the streaks and steps of
// each agent that is not stopped.
func (s *State) restartCounts() {
	for i := range s.roster.members {
		if member := &s.roster.members[i]; !member.isStopped() {
			member.restart(false)
		}
	}
	s.roster.retired = nil
	s.roster.returns = 0
	s.roster.lost = false
	s.tokens.base = s.tokens.total
	s.subAgents = nil
	s.capWarnings = 0
}
