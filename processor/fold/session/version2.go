package session

import "github.com/doomstop/doomstop/state/codec"

// readVersion2 reads what follows the header in a state that version 2 stored. That had no row.
func (s *State) readVersion2(c *codec.Codec) {
	*s = State{expires: s.expires, naming: s.naming, estimated: s.estimated, inherited: s.inherited}
	codec.String(c, &s.keys.latest)
	codec.String(c, &s.models.latest)
	codec.String(c, &s.tool)
	s.readEarlierTotals(c)
	c.Byte((*byte)(&s.capWarnings))
	c.Ints(&s.active, &s.afterFirst, &s.afterLast, &s.escalations)
	s.walkTables(c)
	s.catches.walk(c)
	walkStop(c, &s.stop)
	s.walkAgentsAndSpans(c)
}

// readEarlierTotals reads the totals as versions 1 and 2 stored them.
func (s *State) readEarlierTotals(c *codec.Codec) {
	c.Ints(&s.began, &s.folded, &s.steps, &s.toolCalls, &s.day, (*int64)(&s.granted),
		&s.cost.total, &s.cost.base, &s.cost.last, &s.cost.prior,
		&s.tokens.total, &s.tokens.base, &s.tokens.last, &s.tokens.prior)
}
