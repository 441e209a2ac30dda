package spans

import (
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/state/codec"
)

// A call is something that happened once, however many spans describe it.
type call struct {
	agent uint64
	start int64
	end   int64
	step  events.Step
	// The first sighting is the one that was counted.
	sightings []sighting
}

// A sighting is one span's description of a call.
type sighting struct {
	span   uint64
	parent uint64
	source uint64
	quoted bool
}

func callOf(e *events.Event) call {
	return call{
		agent:     hashOf(e.AgentID),
		start:     e.Span.Start.UnixMicro(),
		end:       e.Span.End.UnixMicro(),
		step:      e.Step,
		sightings: []sighting{sightingOf(e.Span)},
	}
}

func sightingOf(s *events.Span) sighting {
	return sighting{span: hashOf(s.Trace + s.ID), parent: hashOf(s.Trace + s.Parent), source: hashOf(s.Source), quoted: s.Quoted}
}

func (c *call) add(s sighting) {
	if len(c.sightings) == keepSightings {
		c.sightings = slices.Delete(c.sightings, 1, 2)
	}
	c.sightings = append(c.sightings, s)
}

// has reports whether any sighting of the same sort as s, quoted or not, passes a test.
func (c *call) has(s sighting, test func(sighting) bool) bool {
	for _, seen := range c.sightings {
		if seen.quoted == s.quoted && test(seen) {
			return true
		}
	}
	return false
}

func (c *call) hasSpan(s sighting) bool {
	return c.has(s, func(seen sighting) bool { return seen.span == s.span })
}

func (c *call) hasSource(s sighting) bool {
	return c.has(s, func(seen sighting) bool { return seen.source == s.source })
}

// nests reports whether a span is the parent or the child of one that describes the call.
func (c *call) nests(s sighting) bool {
	return c.has(s, func(seen sighting) bool { return seen.span == s.parent || seen.parent == s.span })
}

func (c *call) overlaps(other *call) bool { return c.start < other.end && other.start < c.end }

// coincides is overlaps, but also true of spans that have one time and no length.
func (c *call) coincides(other *call) bool { return c.overlaps(other) || c.start == other.start }

func (c *call) distance(other *call) int64 { return max(c.start-other.start, other.start-c.start) }

// size is no less than what is stored of the call.
func (c *call) size() int { return 30 + len(c.step) + 25*len(c.sightings) }

// holds reports whether another call lies within this one in time.
func (c *call) holds(other *call) bool { return c.start <= other.start && other.end <= c.end }

func (c *call) walk(coder *codec.Codec) {
	coder.Hashes(&c.agent)
	coder.Ints(&c.start, &c.end)
	codec.String(coder, &c.step)
	for i := range codec.List(coder, &c.sightings) {
		s := &c.sightings[i]
		coder.Hashes(&s.span, &s.parent, &s.source)
		coder.Bools(&s.quoted)
	}
	coder.Require(len(c.sightings) > 0)
}
