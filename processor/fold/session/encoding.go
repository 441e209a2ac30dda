package session

import (
	"github.com/doomstop/doomstop/processor/fold/coverage"
	"github.com/doomstop/doomstop/processor/fold/rules"
	"github.com/doomstop/doomstop/state/codec"
)

// formatVersion covers the walks here and in package rules, the hash functions whose values they
// store, and Key.
const formatVersion = 3

const formatName = "a session's state"

// Encode appends the stored form of the state, which is nothing for a new one.
func (s *State) Encode(dst []byte) []byte {
	if s.blank() {
		return dst
	}
	c := codec.Writer(dst)
	s.Walk(c)
	return c.Written()
}

// Decode replaces the state with a stored one, or with a new one if there is no data.
func (s *State) Decode(data []byte) error {
	if len(data) == 0 {
		*s = State{
			ids:       s.ids[:0],
			settled:   s.settled[:0],
			spending:  s.spending[:0],
			responses: responses{s.responses.ids[:0], s.responses.amounts[:0]},
			roster:    roster{ids: s.roster.ids[:0], members: s.roster.members[:0]},
		}
		return nil
	}
	c := codec.Reader(data)
	if isVersion1(data) {
		s.readVersion1(c)
	} else {
		s.Walk(c)
	}
	return c.End()
}

// headerOf reads only the header of a stored state, which is all that outlives its expiry.
func headerOf(data []byte) State {
	var s State
	c := codec.Reader(data)
	if isVersion1(data) {
		s.readVersion1Header(c)
	} else {
		s.walkHeader(c)
	}
	return s
}

// StoredExpired reports whether a stored state may be deleted. That is later than Expired for a
// session that has sent commands.
func StoredExpired(data []byte, clock int64) bool {
	s := headerOf(data)
	return s.gone(clock)
}

// Shrink returns what must be kept of a stored state: all of it, or a few bytes once it has expired.
// It changes no result.
func Shrink(data []byte, clock int64) []byte {
	s := headerOf(data)
	if !s.Expired(clock) || len(data) <= mostExpiredBytes {
		return data
	}
	return s.Encode(nil)
}

const mostExpiredBytes = 80

func (s *State) walkHeader(c *codec.Codec) (version int) {
	version = c.Version(formatName, formatVersion)
	c.Ints(&s.expires, &s.naming.series)
	c.Bools(&s.naming.used, &s.estimated, &s.inherited)
	return version
}

// Walk codes the state.
func (s *State) Walk(c *codec.Codec) {
	if s.walkHeader(c) == 2 {
		s.readVersion2(c)
		return
	}
	s.walkRow(c)
	codec.String(c, &s.tool)
	c.Ints(&s.folded, &s.day, &s.escalations, &s.subAgentProgressed,
		&s.cost.base, &s.cost.last, &s.cost.prior, &s.tokens.base, &s.tokens.last, &s.tokens.prior)
	c.Byte((*byte)(&s.capWarnings))
	s.walkTables(c)
	s.ways.walk(c)
	s.unattended.walk(c)
	c.Bools(&s.costWarned)
	s.walkAgentsAndSpans(c)
}

func (s *State) walkTables(c *codec.Codec) {
	s.ids.Walk(c)
	s.subAgents.Walk(c)
	s.settled.Walk(c)
	s.naming.causes.Walk(c)
	for i := range codec.List(c, &s.answers) {
		a := &s.answers[i]
		a.walkVersion1(c)
		c.Ints(&a.series)
		codec.Int(c, &a.help)
		codec.String(c, &a.model)
	}
	s.responses.walk(c)
	s.walkReports(c)
}

func (s *State) walkAgentsAndSpans(c *codec.Codec) {
	s.roster.walk(c)
	if codec.Optional(c, &s.spans) {
		s.spans.Walk(c)
	}
}

func (s *State) walkReports(c *codec.Codec) {
	for i := range codec.List(c, &s.reports) {
		c.Hashes(&s.reports[i].hash)
		c.Ints(&s.reports[i].at)
	}
}

// walkVersion1 codes the fields that an answer has had since version 1.
func (a *answer) walkVersion1(c *codec.Codec) {
	c.Hashes(&a.id)
	a.walk(c)
	c.Ints(&a.at)
	codec.String(c, &a.policy)
}

// Walk codes the agent.
func (a *agent) Walk(c *codec.Codec) {
	codec.String(c, &a.id)
	c.Ints(&a.ordinal, &a.turnSteps, &a.usageSteps, &a.stepsAfterStop, &a.observed[rules.Enforced], &a.observed[rules.Shadow])
	c.Byte((*byte)(&a.capWarnings))
	walkStop(c, &a.stop)
	a.walkSteps(c)
	for i := range codec.List(c, &a.pending) {
		p := &a.pending[i]
		c.Hashes(&p.id)
		codec.String(c, &p.tool)
		p.Walk(c)
	}
	sinceVersion3 := true // version 2 left this flag clear
	c.Bools(&a.interrupted, &sinceVersion3)
	if sinceVersion3 {
		a.coverage.Walk(c)
		c.Ints(&a.progressed)
		for i := range a.pending {
			c.Ints(&a.pending[i].circuit)
		}
	} else {
		a.progressed = 0
		for i := range a.pending {
			a.pending[i].circuit = 0
		}
		a.coverage = coverage.Memory{}
	}
}

func (a *agent) walkSteps(c *codec.Codec) {
	a.labels.Walk(c)
	for i := range codec.List(c, &a.recent) {
		c.Byte((*byte)(&a.recent[i]))
	}
	c.Require(len(a.recent) == a.labels.Len())
}

func walkStop(c *codec.Codec, l **stopInForce) {
	if codec.Optional(c, l) {
		(*l).walk(c)
		codec.String(c, &(*l).tool)
		c.Ints(&(*l).at)
	}
}

// walk leaves out what only an observe has.
func (v *verdict) walk(c *codec.Codec) {
	codec.Int(c, &v.action)
	c.Require(v.action <= resume)
	codec.String(c, &v.scope)
	codec.String(c, &v.reason)
	codec.String(c, &v.rule)
	c.Ints(&v.limit, &v.total, &v.until)
	c.Bools(&v.shadow, &v.final, &v.again)
	codec.String(c, &v.by)
	codec.String(c, &v.why)
}
