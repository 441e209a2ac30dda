package session

import "github.com/doomstop/doomstop/state/codec"

// formatVersion covers the walks below, the hash functions whose values they store, and Key.
const formatVersion = 2

// Encode appends the stored form of the state.
func (s *State) Encode(dst []byte) []byte {
	c := codec.Writer(dst)
	s.Walk(c)
	return c.Written()
}

// Decode replaces the state with a stored one, or with a new one if there is no data.
func (s *State) Decode(data []byte) error {
	if len(data) == 0 {
		*s = State{ids: s.ids[:0], settled: s.settled[:0], pending: s.pending[:0], agents: s.agents[:0]}
		return nil
	}
	c := codec.Reader(data)
	if data[0] == 1 {
		*s = State{}
		c.Version("a session's state", 1)
		s.walkVersion1(c)
	} else {
		s.Walk(c)
	}
	return c.End()
}

// StoredExpired is Expired for a stored state, of which it reads only the start.
func StoredExpired(data []byte, clock int64) bool {
	var s State
	c := codec.Reader(data)
	c.Version("a session's state", formatVersion)
	c.Ints(&s.expires)
	return s.Expired(clock)
}

// Walk codes the state.
func (s *State) Walk(c *codec.Codec) {
	c.Version("a session's state", formatVersion)
	s.walkVersion1(c)
	c.Ints(&s.active, &s.afterFirst, &s.afterLast)
	codec.Int(c, &s.catches.action)
	c.Require(s.catches.action <= resume)
	c.Ints(&s.catches.observes, &s.catches.blocks, &s.catches.at)
	codec.String(c, &s.catches.reason)
	codec.String(c, &s.catches.rule)
	codec.String(c, &s.catches.tool)
	c.Bools(&s.catches.shadow)
}

func (s *State) walkVersion1(c *codec.Codec) {
	c.Ints(&s.expires, &s.began, &s.folded, &s.steps, &s.toolCalls, &s.day, (*int64)(&s.granted),
		&s.cost.total, &s.cost.base, &s.cost.last, &s.cost.prior, &s.tokens.total, &s.tokens.base, &s.tokens.last, &s.tokens.prior)
	codec.String(c, &s.keyID)
	c.Byte((*byte)(&s.capWarnings))
	c.Bools(&s.estimated, &s.reportsResults)
	s.ids.walk(c)
	s.subAgents.walk(c)
	s.settled.walk(c)
	for i := range codec.List(c, &s.answers) {
		a := &s.answers[i]
		c.Hashes(&a.id)
		a.walk(c)
		c.Ints(&a.at)
		codec.String(c, &a.policy)
	}
	for i := range codec.List(c, &s.responses) {
		r := &s.responses[i]
		c.Hashes(&r.id)
		c.Ints(&r.cost, &r.byok, &r.tokens)
	}
	for i := range codec.List(c, &s.pending) {
		p := &s.pending[i]
		c.Hashes(&p.id, &p.agent, &p.call)
		codec.String(c, &p.tool)
		c.Ints(&p.step)
		c.Bools(&p.uncounted)
	}
	for i := range codec.List(c, &s.reports) {
		c.Hashes(&s.reports[i].hash)
		c.Ints(&s.reports[i].at)
	}
	walkLatch(c, &s.stop)
	for i := range codec.List(c, &s.agents) {
		s.agents[i].walk(c)
	}
}

func (a *agent) walk(c *codec.Codec) {
	codec.String(c, &a.id)
	c.Ints(&a.ordinal, &a.turnSteps, &a.usageSteps, &a.stepsAfterStop, &a.progressed, &a.stalled, &a.unanswered,
		&a.observed[enforced], &a.observed[shadow], &a.stallBlocked[enforced], &a.stallBlocked[shadow])
	c.Byte((*byte)(&a.capWarnings))
	walkLatch(c, &a.stop)
	a.outcomes.walk(c)
	a.labels.walk(c)
	for i := range codec.List(c, &a.recent) {
		c.Byte((*byte)(&a.recent[i]))
	}
	c.Require(len(a.recent) == a.labels.len())
	for i := range codec.List(c, &a.calls) {
		a.calls[i].walk(c)
	}
	for i := range codec.List(c, &a.errors) {
		e := &a.errors[i]
		c.Hashes(&e.tool, &e.hash)
		c.Ints(&e.steps, &e.step, &e.blocked[enforced], &e.blocked[shadow], &e.blockedAt, &e.retryStep)
	}
}

func (k *call) walk(c *codec.Codec) {
	c.Hashes(&k.hash, &k.tool)
	since := k.at - k.since // nearly always 0
	c.Ints(&k.step, &k.at, &k.streak, &since, &k.failing)
	k.since = k.at - since
	failed, refused := k.failures != failures{}, k.refusals != refusals{}
	if c.Bools(&k.succeeded, &k.waiting, &k.unjudged, &k.retrying, &failed, &refused); failed {
		c.Hashes(&k.errorHash)
		c.Ints(&k.errors, &k.errorStep)
	} else {
		k.failures = failures{}
	}
	if refused {
		c.Hashes(&k.loose, &k.respelled)
		c.Ints(&k.blocked[enforced], &k.blocked[shadow], &k.blockedAt, &k.respelledStep)
	} else {
		k.refusals = refusals{}
	}
}

func walkLatch(c *codec.Codec, l **latch) {
	if codec.Optional(c, l) {
		(*l).walk(c)
		codec.String(c, &(*l).tool)
		c.Ints(&(*l).at)
	}
}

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

func (h *hashes) walk(c *codec.Codec) {
	codec.Copy(c, h)
	c.Require(len(*h)%8 == 0)
}
