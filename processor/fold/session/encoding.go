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
			responses: responses{s.responses.ids[:0], s.responses.amounts[:0]},
			roster:    roster{ids: s.roster.ids[:0], seats: s.roster.seats[:0]},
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

// remnantOf reads only the start of a stored state, which is all that outlives its expiry.
func remnantOf(data []byte) State {
	var s State
	c := codec.Reader(data)
	if isVersion1(data) {
		s.readVersion1Remnant(c)
	} else {
		s.walkRemnant(c)
	}
	return s
}

// StoredExpired reports whether a stored state may be deleted. That is later than Expired for a
// session that has sent commands.
func StoredExpired(data []byte, clock int64) bool {
	s := remnantOf(data)
	return s.gone(clock)
}

// Shrink returns what must be kept of a stored state: all of it, or a few bytes once it has expired.
// It changes no result.
func Shrink(data []byte, clock int64) []byte {
	s := remnantOf(data)
	if !s.Expired(clock) || len(data) <= mostRemnantBytes {
		return data
	}
	return s.Encode(nil)
}

const mostRemnantBytes = 64

// StoredKeyID returns the key id of a stored state, without reading the rest. It aliases data.
func StoredKeyID(data []byte) []byte {
	var s State
	c := codec.Reader(data)
	if isVersion1(data) {
		s.readVersion1Remnant(c)
		s.walkTotals(c)
	} else {
		s.walkRemnant(c)
	}
	var keyID []byte
	c.Bytes(&keyID)
	return keyID
}

func (s *State) walkRemnant(c *codec.Codec) (version int) {
	version = c.Version(formatName, formatVersion)
	c.Ints(&s.expires, &s.naming.series)
	c.Bools(&s.naming.used, &s.estimated, &s.inherited)
	return version
}

// Walk codes the state.
func (s *State) Walk(c *codec.Codec) {
	version := s.walkRemnant(c)
	codec.String(c, &s.keyID)
	codec.String(c, &s.model)
	codec.String(c, &s.tool)
	s.walkTotals(c)
	c.Byte((*byte)(&s.capWarnings))
	c.Ints(&s.active, &s.afterFirst, &s.afterLast, &s.escalations)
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
	s.catches.walk(c)
	walkLatch(c, &s.stop)
	s.roster.walk(c)
	if version >= 3 {
		s.ways.walk(c)
		c.Ints(&s.subAgentProgressed)
	} else {
		s.ways = ways{}
		s.subAgentProgressed = 0
	}
	if codec.Optional(c, &s.spans) {
		s.spans.Walk(c)
	}
}

func (s *State) walkTotals(c *codec.Codec) {
	c.Ints(&s.began, &s.folded, &s.steps, &s.toolCalls, &s.day, (*int64)(&s.granted),
		&s.cost.total, &s.cost.base, &s.cost.last, &s.cost.prior,
		&s.tokens.total, &s.tokens.base, &s.tokens.last, &s.tokens.prior)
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
	walkLatch(c, &a.stop)
	a.walkSteps(c)
	for i := range codec.List(c, &a.pending) {
		p := &a.pending[i]
		c.Hashes(&p.id)
		codec.String(c, &p.tool)
		p.Walk(c)
	}
	sinceVersion3 := true // an agent stays encoded until it is needed, so it may be older than its session
	c.Bools(&a.interrupted, &sinceVersion3)
	if sinceVersion3 {
		a.coverage.Walk(c)
		c.Ints(&a.progressed)
	} else {
		a.progressed = 0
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

func walkLatch(c *codec.Codec, l **latch) {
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
