package session

import (
	"github.com/doomstop/doomstop/processor/fold/rules"
	"github.com/doomstop/doomstop/state/codec"
)

func isVersion1(data []byte) bool { return len(data) > 0 && data[0] == 1 }

func (s *State) readVersion1Header(c *codec.Codec) {
	c.Version(formatName, 1)
	c.Ints(&s.expires)
	s.naming.used = true // it may have been
}

// readVersion1 replaces the state with one that version 1 stored. That kept the pending calls, and
// whether results come, for the session as a whole.
func (s *State) readVersion1(c *codec.Codec) {
	*s = State{inherited: true}
	var reportsResults bool
	s.readVersion1Header(c)
	s.readEarlierTotals(c)
	codec.String(c, &s.keys.latest)
	c.Byte((*byte)(&s.capWarnings))
	c.Bools(&s.estimated, &reportsResults)
	s.ids.Walk(c)
	s.subAgents.Walk(c)
	s.settled.Walk(c)
	for i := range codec.List(c, &s.answers) {
		s.answers[i].walkVersion1(c)
	}
	s.responses.readVersion1(c)

	var calls []pending
	callsOf := map[uint64][]pending{}
	for _, p := range codec.List(c, &calls) {
		var caller uint64
		c.Hashes(&p.id, &caller, &p.Call)
		codec.String(c, &p.tool)
		p.ReadVersion1(c)
		callsOf[caller] = append(callsOf[caller], p)
	}
	s.walkReports(c)
	walkStop(c, &s.stop)

	var members []member // least recently active first
	for i := range codec.List(c, &members) {
		old := &members[i]
		a := &old.agent
		a.readVersion1(c, &old.memory, reportsResults)
		a.pending = callsOf[agentHash(a.id)]
		old.active = int64(i)
		*s.roster.activate(a.id, old.active) = *old
		if a.stop != nil {
			s.catches.add(&a.stop.verdict, a.id, a.stop.tool, a.stop.at)
		}
	}
	if s.stop != nil {
		s.catches.add(&s.stop.verdict, "", s.stop.tool, s.stop.at)
	}
}

func (a *agent) readVersion1(c *codec.Codec, memory *rules.Memory, reportsResults bool) {
	old := rules.Version1{ReportsResults: reportsResults}
	codec.String(c, &a.id)
	c.Ints(&a.ordinal, &a.turnSteps, &a.usageSteps, &a.stepsAfterStop, &old.ProgressStep, &old.Stalled, &old.Unanswered,
		&a.observed[rules.Enforced], &a.observed[rules.Shadow], &old.StallBlocked[rules.Enforced], &old.StallBlocked[rules.Shadow])
	c.Byte((*byte)(&a.capWarnings))
	walkStop(c, &a.stop)
	old.Outcomes.Walk(c)
	a.walkSteps(c)

	// These two flags of a step have another meaning now.
	const hasCall, stalling step = 1 << 1, 1 << 2
	for i := range a.recent {
		ordinal := a.ordinal - int64(len(a.recent)-1-i)
		if a.recent[i].is(hasCall) {
			old.LatestCallStep = ordinal
		}
		if a.recent[i].is(stalling) {
			old.LatestStalled = ordinal
		}
		a.recent[i] &^= hasCall | stalling
	}
	memory.ReadVersion1(c, old)
}
