// Package spans lets a session's fold count the events of traces once each. A span may be sent
// again, one call may be described by several, and they come in any order and through any processor.
// Only the fold sees them all, so what it remembers of them is part of the session's state.
package spans

import (
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/state/codec"
)

// How much a session remembers.
const (
	// keepIDs is more than the largest request holds for one session.
	keepIDs       = 32768
	keepCalls     = 512
	keepSightings = 8
)

// Memory is what one session has seen of its traces. The zero value is empty.
type Memory struct {
	ids    []uint64
	models []modelCall
	tools  []toolCall
	// newest is when the latest span began. Like all times here, it is in Unix microseconds.
	newest int64
	// turnTrace and turnStart are of the turn in progress.
	turnTrace uint64
	turnStart int64
}

// Admit reports whether an event that has a Span tells something new. If it does, its step and ids
// are changed to those of the call that it belongs to.
func (m *Memory) Admit(e *events.Event) bool {
	if e.Type == events.ToolResult { // its call remembers that it has one
		return m.admitResult(e)
	}
	if e.ID != "" {
		id := xxhash.Sum64String(e.ID)
		if slices.Contains(m.ids, id) {
			return false
		}
		m.ids = push(m.ids, id, keepIDs)
	}
	start := e.Span.Start.UnixMicro()
	trace := xxhash.Sum64String(e.Span.Trace)
	if e.Type == events.Turn {
		return m.admitTurn(trace, start)
	}
	m.newest = max(m.newest, start)
	// What an earlier turn did is paid for, but it is no part of this turn's streaks.
	earlier := trace != m.turnTrace && start < m.turnStart
	switch e.Type {
	case events.Usage:
		return m.admitUsage(e)
	case events.Text:
		return m.admitText(e) && !earlier
	case events.ToolCall:
		admitted := m.admitCall(e)
		if earlier {
			e.LoopKey = jsontext.Value("false")
		}
		return admitted
	}
	return true
}

// admitTurn refuses a turn that comes after its own calls or later ones, whose streaks and stops it
// would clear.
func (m *Memory) admitTurn(trace uint64, start int64) bool {
	if start < m.newest {
		return false
	}
	m.turnTrace = trace
	m.turnStart = start
	return true
}

// push adds an item to a list that keeps its last few.
func push[T any](list []T, item T, keep int) []T {
	return append(list[max(0, len(list)+1-keep):], item)
}

// hashOf is 0 for what is not known.
func hashOf(text string) uint64 {
	if text == "" {
		return 0
	}
	return xxhash.Sum64String(text)
}

// Walk codes the memory. The session's format version covers it.
func (m *Memory) Walk(c *codec.Codec) {
	c.Ints(&m.newest, &m.turnStart)
	c.Hashes(&m.turnTrace)
	for i := range codec.List(c, &m.ids) {
		c.Hashes(&m.ids[i])
	}
	for i := range codec.List(c, &m.models) {
		m.models[i].walk(c)
	}
	for i := range codec.List(c, &m.tools) {
		m.tools[i].walk(c)
	}
}
