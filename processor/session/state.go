// Package session owns the session fold: (policy, state, event) → (state, commands).
// It has no clock, I/O or randomness, so the live processor and replay cannot disagree.
package session

import (
	"math/bits"
	"slices"
	"strings"

	"github.com/doomstop/doomstop/events"
)

// Every table forgets its oldest entry when full. A forgotten call or outcome looks new,
// so forgetting can hide a loop but cannot invent one.
const (
	keepIDs       = 64
	keepResponses = 64
	keepPending   = 128
	keepSettled   = 8
	keepReports   = 8
	keepAgents    = 64

	// For each agent.
	keepSteps    = 16
	keepCalls    = 32
	keepOutcomes = 128
	keepErrors   = 16

	// MaxStateBytes bounds an encoded State, and MaxSingleAgentBytes one with no sub-agents.
	MaxStateBytes       = 512 << 10
	MaxSingleAgentBytes = 96 << 10
)

// State is all that the fold remembers of one session. The zero value is a new session.
type State struct {
	expires int64 // fixed when the session is touched, so that a later policy cannot revive it
	began   int64 // the clock at its first event
	active  int64 // and at its latest
	keyID   string

	afterFirst, afterLast int64 // one past the offsets of its first and latest event, or 0
	catches               catches

	folded  int64 // events, not counting repeats
	ids     hashes
	answers []answer // to those of ids that were awaited

	steps, toolCalls int64
	cost, tokens     meter
	granted          events.Money
	day              int64 // of the latest event
	estimated        bool
	responses        []response
	subAgents        hashes

	reportsResults bool
	pending        []pending
	settled        hashes // call ids whose result has come
	reports        []report

	capWarnings capSet // given in this turn
	stop        *latch
	agents      []agent // least recently active first
}

// meter is a running total, and what projects it one step ahead.
type meter struct {
	total       int64
	base        int64 // the total when the cap's window began
	last, prior int64 // the two latest steps
}

// agent is the root of a session, whose id is "", or a sub-agent.
type agent struct {
	id      string
	ordinal int64  // of the latest step; ordinals never start again
	recent  []step // the latest steps, ending at ordinal
	labels  hashes // theirs

	turnSteps, usageSteps int64
	capWarnings           capSet
	stepsAfterStop        int64
	stop                  *latch

	observed     marks // in this turn
	progressed   int64 // the step of the latest progress
	stalled      int64 // tool steps since then
	unanswered   int64 // tool steps since any result
	stallBlocked marks
	calls        []call
	outcomes     hashes
	errors       []toolError
}

// step says what has been done about one model response.
type step byte

const (
	hasUsage step = 1 << iota
	hasCall
	stalling
	finalStep
	toldToStop
	warned // shifted by the enforcement
)

func (f step) is(flag step) bool { return f&flag != 0 }

// mark sets a flag, and reports whether it was clear.
func (f *step) mark(flag step) bool {
	was := *f
	*f |= flag
	return was != *f
}

// marks holds the step at which a rung was first reached, or 0, for each enforcement.
type marks [enforcements]int64

func (m *marks) set(l enforcement, step int64) {
	if m[l] == 0 {
		m[l] = step
	}
}

func (m *marks) before(l enforcement, step int64) bool { return m[l] != 0 && m[l] < step }

// push adds to a table of at most limit entries.
func push[T any](table []T, entry T, limit int) []T {
	if len(table) >= limit {
		table = slices.Delete(table, 0, len(table)-limit+1)
	}
	return append(table, entry)
}

// touch moves an entry to the end of its table, where it is forgotten last.
func touch[T any](table []T, i int) *T {
	if last := len(table) - 1; i != last {
		entry := table[i]
		copy(table[i:], table[i+1:])
		table[last] = entry
	}
	return &table[len(table)-1]
}

func mix(a, b uint64) uint64 { return (bits.RotateLeft64(a, 29) ^ b) * 0x9e3779b97f4a7c15 }

func (s *State) findAgent(id string) int {
	for i := len(s.agents) - 1; i >= 0; i-- {
		if s.agents[i].id == id {
			return i
		}
	}
	return -1
}

// activate returns the agent, which stays valid until the next call.
func (s *State) activate(id string) *agent {
	if i := s.findAgent(id); i >= 0 {
		return touch(s.agents, i)
	}
	if len(s.agents) == keepAgents {
		i := slices.IndexFunc(s.agents, func(a agent) bool { return a.id != "" && a.stop == nil })
		if i < 0 {
			i = slices.IndexFunc(s.agents, func(a agent) bool { return a.id != "" })
		}
		s.agents = slices.Delete(s.agents, i, i+1)
	}
	s.agents = append(s.agents, agent{id: id})
	return &s.agents[len(s.agents)-1]
}

// Expired reports whether the next event would find the session forgotten.
func (s *State) Expired(clock int64) bool { return s.expires != 0 && clock >= s.expires }

// Key is where a session is stored. Tenants with equal session ids share nothing.
func Key(dst []byte, tenant, sessionID string) []byte {
	return append(append(append(dst, tenant...), keySeparator...), sessionID...)
}

// keySeparator is not valid UTF-8, so no identifier holds it.
const keySeparator = "\xff"

// SplitKey undoes Key.
func SplitKey(key string) (tenant, sessionID string) {
	tenant, sessionID, _ = strings.Cut(key, keySeparator)
	return tenant, sessionID
}
