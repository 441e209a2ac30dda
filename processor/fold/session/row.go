package session

import "github.com/doomstop/doomstop/state/codec"

// A Row is what a list needs of a session. It is the start of the stored state, and a small part of it.
type Row struct{ state State }

type agentStop struct {
	agentID string
	stop    *stopInForce
}

// RowOf returns the stored row of a stored state. It may alias data.
func RowOf(data []byte) ([]byte, error) {
	var s State
	if data[0] < formatVersion {
		err := s.Decode(data)
		return s.EncodeRow(nil), err
	}
	c := codec.Reader(data)
	s.walkHeader(c)
	var row []byte
	c.Bytes(&row)
	rest, err := c.Rest()
	return data[:len(data)-len(rest)], err
}

// EncodeRow appends the start of what Encode would.
func (s *State) EncodeRow(dst []byte) []byte {
	if s.blank() {
		return dst
	}
	c := codec.Writer(dst)
	s.walkHeader(c)
	s.walkRow(c)
	return c.Written()
}

// Decode replaces the row with a stored one.
func (r *Row) Decode(data []byte) error {
	c := codec.Reader(data)
	c.Require(r.state.walkHeader(c) == formatVersion)
	r.state.walkRow(c)
	return c.End()
}

func (s *State) walkRow(c *codec.Codec) {
	s.listAgentStops()
	c.Require(c.Part(func() {
		s.keys.walk(c)
		s.models.walk(c)
		c.Ints(&s.began, &s.active, &s.afterFirst, &s.afterLast, &s.steps, &s.toolCalls, &s.cost.total, &s.tokens.total, (*int64)(&s.granted))
		s.catches.walk(c)
		s.blocks.walk(c)
		c.Bools(&s.ended)
		codec.Copy(c, &s.spending)
		walkStop(c, &s.stop)
		for i := range codec.List(c, &s.agentStops) {
			listed := &s.agentStops[i]
			codec.String(c, &listed.agentID)
			walkStop(c, &listed.stop)
			c.Require(listed.stop != nil)
		}
	}))
}

func (s *State) listAgentStops() {
	s.agentStops = s.agentStops[:0]
	for i := range s.roster.members {
		if a := &s.roster.members[i].agent; a.stop != nil {
			s.agentStops = append(s.agentStops, agentStop{agentID: a.id, stop: a.stop})
		}
	}
}

// Summary returns the session's totals and its stops in force.
func (r *Row) Summary() Summary { return r.state.summary() }

// Place returns where the session's events lie.
func (r *Row) Place() Place { return r.state.Place() }

// Expired reports whether an event at this clock would find the session forgotten.
func (r *Row) Expired(clock int64) bool { return r.state.Expired(clock) }

// Caught reports whether the session has ever been observed, blocked or stopped.
func (r *Row) Caught() bool { return r.state.Caught() }

// KeyID returns the latest key that the session used.
func (r *Row) KeyID() string { return r.state.keys.latest }

// UsedKey reports whether the session has used a key, and UsedModel a model.
func (r *Row) UsedKey(keyID string) bool   { return r.state.keys.has(keyID) }
func (r *Row) UsedModel(model string) bool { return r.state.models.has(model) }
