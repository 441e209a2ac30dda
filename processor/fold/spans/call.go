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
	// The first description is the one that was counted.
	descriptions []description
}

// A description is what one span tells of a call.
type description struct {
	span   uint64
	parent uint64
	source uint64
	quoted bool
}

func callOf(e *events.Event) call {
	return call{
		agent:        hashOf(e.AgentID),
		start:        e.Span.Start.UnixMicro(),
		end:          e.Span.End.UnixMicro(),
		step:         e.Step,
		descriptions: []description{descriptionOf(e.Span)},
	}
}

func descriptionOf(s *events.Span) description {
	return description{span: hashOf(s.Trace + s.ID), parent: hashOf(s.Trace + s.Parent), source: hashOf(s.Source), quoted: s.Quoted}
}

func (c *call) add(s description) {
	if len(c.descriptions) == keepDescriptions {
		c.descriptions = slices.Delete(c.descriptions, 1, 2)
	}
	c.descriptions = append(c.descriptions, s)
}

// has reports whether any description of the same sort as s, quoted or not, passes a test.
func (c *call) has(s description, test func(description) bool) bool {
	for _, seen := range c.descriptions {
		if seen.quoted == s.quoted && test(seen) {
			return true
		}
	}
	return false
}

func (c *call) hasSpan(s description) bool {
	return c.has(s, func(seen description) bool { return seen.span == s.span })
}

func (c *call) hasSource(s description) bool {
	return c.has(s, func(seen description) bool { return seen.source == s.source })
}

// nests reports whether a span is the parent or the child of one that describes the call.
func (c *call) nests(s description) bool {
	return c.has(s, func(seen description) bool { return seen.span == s.parent || seen.parent == s.span })
}

func (c *call) overlaps(other *call) bool { return c.start < other.end && other.start < c.end }

// coincides is overlaps, but also true of spans that have one time and no length.
func (c *call) coincides(other *call) bool { return c.overlaps(other) || c.start == other.start }

func (c *call) distance(other *call) int64 { return max(c.start-other.start, other.start-c.start) }

// size is no less than what is stored of the call.
func (c *call) size() int { return 30 + len(c.step) + 25*len(c.descriptions) }

// holds reports whether another call lies within this one in time.
func (c *call) holds(other *call) bool { return c.start <= other.start && other.end <= c.end }

func (c *call) walk(coder *codec.Codec) {
	coder.Hashes(&c.agent)
	coder.Ints(&c.start, &c.end)
	codec.String(coder, &c.step)
	for i := range codec.List(coder, &c.descriptions) {
		s := &c.descriptions[i]
		coder.Hashes(&s.span, &s.parent, &s.source)
		coder.Bools(&s.quoted)
	}
	coder.Require(len(c.descriptions) > 0)
}
