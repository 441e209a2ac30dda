// Package spans lets a session's fold count the events of traces once each. A span may be sent
// again, one call may be described by several, and they come in any order and through any processor.
// Only the fold sees them all, so what it remembers of them is part of the session's state.
package spans

import (
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
)

// MaxBytes bounds the stored form of a Memory.
const MaxBytes = 56 << 10

// How much a session remembers, beside ids, exports and runs.
const (
	// callBytes is the room for model calls and tool calls together.
	callBytes        = 28 << 10
	keepDescriptions = 8
	keepFailures     = 64
)

// Memory is what one session has seen of its traces. The zero value is empty.
type Memory struct {
	ids     idSet
	exports exports
	runs    runs
	models  []modelCall
	tools   []toolCall
	// failures are the tool spans that a span within has called failed, until their results come.
	failures []uint64
}

// Admit reports whether an event that has a Span tells something new. If it does, its step and ids
// are changed to those of the call that it belongs to.
func (m *Memory) Admit(e *events.Event) bool {
	if !m.exports.admit(e.Span) {
		return false
	}
	if e.Type == events.ToolResult && !e.Span.Quoted { // its call remembers that it has one
		return m.admitResult(e)
	}
	if e.ID != "" && !m.ids.add(xxhash.Sum64String(e.ID)) {
		return false
	}
	m.mendClocks(e.Span)
	switch e.Type {
	case events.Turn:
		return m.admitTurn(e)
	case events.ToolResult:
		return m.admitResult(e)
	}
	defer m.forgetOldCalls()
	// What an earlier turn did is paid for, but it is no part of this turn's streaks.
	earlier := m.runs.isOfEarlierTurn(e.Span)
	switch e.Type {
	case events.Usage:
		return m.admitUsage(e)
	case events.Text:
		// Ten graders that each answer "yes" are not a model that repeats itself.
		isAside := e.Span.NoHistory && !m.runs.beganWith(e.Span)
		return !isAside && m.admitText(e) && (!earlier || !m.runs.excuse(e))
	case events.ToolCall:
		admitted := m.admitCall(e)
		if admitted && earlier && m.runs.excuse(e) {
			e.LoopKey = jsontext.Value("false")
		}
		return admitted
	}
	return true
}

// admitTurn takes a person's turn once for each run, and any other once for each model call.
func (m *Memory) admitTurn(e *events.Event) bool {
	if e.Span.MayOpenRun && !m.runs.hasBegun(e.Span) {
		e.Source = events.Human
	}
	if e.Source.Fresh() {
		return m.runs.admitTurn(e.Span)
	}
	c := callOf(e)
	seen := c.descriptions[0]
	isTwin := slices.ContainsFunc(m.models, func(known modelCall) bool {
		return known.nests(seen) || known.coincides(&c) && !known.hasSource(seen)
	})
	return !isTwin && !m.runs.isOfEarlierTurn(e.Span)
}

// mendClocks moves the calls that lie too far after a span to just before it. No span comes that
// late, so a clock is wrong, and the order in which they came is all that is known.
func (m *Memory) mendClocks(s *events.Span) {
	horizon := s.End.UnixMicro() + mostLate
	var ahead []*call
	var last int64
	note := func(c *call) {
		if c.start > horizon {
			ahead = append(ahead, c)
			last = max(last, c.end)
		}
	}
	for i := range m.models {
		note(&m.models[i].call)
	}
	for i := range m.tools {
		note(&m.tools[i].call)
	}
	shift := last - s.Start.UnixMicro() + 1
	for _, c := range ahead {
		c.start -= shift
		c.end -= shift
	}
}

// forgetOldCalls keeps the calls within their room. The longer list gives way.
func (m *Memory) forgetOldCalls() {
	var ofModels, ofTools int
	for i := range m.models {
		ofModels += m.models[i].size()
	}
	for i := range m.tools {
		ofTools += m.tools[i].size()
	}
	for ofModels+ofTools > callBytes {
		if len(m.models) > len(m.tools) {
			ofModels -= m.models[0].size()
			m.models = m.models[1:]
		} else {
			ofTools -= m.tools[0].size()
			m.tools = m.tools[1:]
		}
	}
}

// push adds an item to a list that keeps its last few.
func push[T any](list []T, item T, keep int) []T {
	return append(slices.Delete(list, 0, max(0, len(list)+1-keep)), item)
}

// hashOf is 0 for what is not known.
func hashOf(text string) uint64 {
	if text == "" {
		return 0
	}
	return xxhash.Sum64String(text)
}
