package spans

import (
	"slices"
	"strconv"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/rules/table"
	"github.com/doomstop/doomstop/state/codec"
)

type modelCall struct {
	call
	response  uint64
	input     int64
	output    int64
	estimated bool
	// isStep is false of a call that no tool call can follow from, such as one for embeddings.
	// Those are all labelled with their trace.
	isStep  bool
	hasText bool
}

func (m *Memory) admitUsage(e *events.Event) bool {
	c := modelCall{call: callOf(e), response: hashOf(e.ResponseID), estimated: e.Estimated}
	c.isStep = string(e.Step) != e.Span.Trace
	c.input, c.output = e.Tokens()
	if e.Span.MaybeSum && m.addsUp(&c) {
		return false
	}
	// The set of ids remembers a response for longer than its call is kept.
	isNewResponse := c.response == 0 || c.estimated || m.ids.add(c.responseID())
	if known := m.sameModelCall(&c); known != nil {
		known.add(c.descriptions[0])
		if !known.estimated || c.estimated {
			return false
		}
		// The fold counts records with one response id at their largest, so this tops up the guess.
		known.estimated = false
		e.Step = known.step
		e.ResponseID = known.label()
		return true
	}
	if !isNewResponse {
		return false
	}
	// Some relays give every reply the same id.
	reused := c.response != 0 && slices.ContainsFunc(m.models, func(other modelCall) bool { return other.response == c.response })
	if reused || c.estimated {
		e.ResponseID = c.label()
	}
	if c.isStep {
		m.adoptStep(&c)
	}
	e.Step = c.step
	m.models = append(m.models, c)
	return true
}

// addsUp reports whether a span's usage is that of known calls within it. A span beside it from
// the same instrumentation is a parallel call, even if it began later and ended sooner.
func (m *Memory) addsUp(sum *modelCall) bool {
	seen := sum.descriptions[0]
	isBeside := func(other description) bool { return other.parent == seen.parent && other.source == seen.source }
	return slices.ContainsFunc(m.models, func(known modelCall) bool {
		return known.input+known.output > 0 && sum.holds(&known.call) && !known.has(seen, isBeside)
	})
}

// responseID is equal for two reports of one response that have the same counts.
func (c *modelCall) responseID() uint64 {
	return table.Mix(table.Mix(c.response, uint64(c.input)), uint64(c.output))
}

func (c *modelCall) label() string { return strconv.FormatUint(c.descriptions[0].span, 16) }

func (m *Memory) sameModelCall(c *modelCall) *modelCall {
	var nearest *modelCall
	for i := range m.models {
		known := &m.models[i]
		if known.isSame(c) && (nearest == nil || known.distance(&c.call) < nearest.distance(&c.call)) {
			nearest = known
		}
	}
	return nearest
}

// isSame reports whether a new span describes a known call. One instrumentation describes a call
// once, so its parallel calls stay apart even if their counts are equal.
func (c *modelCall) isSame(other *modelCall) bool {
	seen := other.descriptions[0]
	switch {
	case c.isStep != other.isStep:
		return false
	case c.nests(seen):
		return true
	case c.response != 0 && other.response != 0:
		equal := c.input == other.input && c.output == other.output
		return c.response == other.response && (equal || c.coincides(&other.call))
	}
	alike := c.output == other.output || c.estimated || other.estimated
	return alike && c.coincides(&other.call) && !c.hasSource(seen)
}

// adoptStep gives a model call the step of a tool call that followed it but came first.
func (m *Memory) adoptStep(c *modelCall) {
	var next *toolCall
	for i := range m.tools {
		tool := &m.tools[i]
		if tool.agent == c.agent && tool.start > c.start && (next == nil || tool.start < next.start) {
			next = tool
		}
	}
	if next == nil || !next.leadsStep {
		return
	}
	if between := m.modelBefore(&next.call); between == nil || between.start < c.start {
		next.leadsStep = false
		c.step = next.step
	}
}

// modelBefore returns the last model call that began before a call of the same agent, or nil.
func (m *Memory) modelBefore(c *call) *modelCall {
	var last *modelCall
	for i := range m.models {
		model := &m.models[i]
		precedes := model.isStep && model.agent == c.agent && model.start <= c.start
		if precedes && (last == nil || model.start >= last.start) {
			last = model
		}
	}
	return last
}

// modelOf returns the call that a model's span describes, or nil.
func (m *Memory) modelOf(s *events.Span) *modelCall {
	seen := descriptionOf(s)
	seen.quoted = false
	for i := len(m.models) - 1; i >= 0; i-- {
		if m.models[i].hasSpan(seen) {
			return &m.models[i]
		}
	}
	return nil
}

func (m *Memory) admitText(e *events.Event) bool {
	model := m.modelOf(e.Span)
	if model == nil {
		return true
	}
	first := !model.hasText
	model.hasText = true
	e.Step = model.step
	return first
}

func (c *modelCall) size() int { return c.call.size() + 20 }

func (c *modelCall) walk(coder *codec.Codec) {
	c.call.walk(coder)
	coder.Hashes(&c.response)
	coder.Ints(&c.input, &c.output)
	coder.Bools(&c.estimated, &c.isStep, &c.hasText)
}
