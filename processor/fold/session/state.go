// Package session owns the session fold: (policy, state, event) → (state, commands).
// It has no clock, I/O or randomness, so the live processor and replay cannot disagree.
package session

import (
	"bytes"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/rules/table"
	"github.com/doomstop/doomstop/processor/fold/spans"
)

// Every table forgets its oldest entry when full. Those that all agents share grow with their number.
const (
	keepIDs       = 64
	keepResponses = 64
	keepAnswers   = 64
	keepSettled   = 8
	keepReports   = 8
	// All of a key's requests outside any run share one session, so a retried batch is longer there.
	keepUnattachedIDs = 1024

	idsPerSubAgent       = 8
	responsesPerSubAgent = 2
	answersPerSubAgent   = 1

	// MaxStateBytes bounds an encoded State, and MaxSingleAgentBytes one with no sub-agents.
	MaxStateBytes       = 24 << 20
	MaxSingleAgentBytes = 128 << 10
)

// State is all that the fold remembers of one session. The zero value is a new session.
type State struct {
	expires int64 // fixed when the session is touched, so that a later policy cannot revive it
	naming  naming

	began  int64 // the clock at its first event
	active int64 // and at its latest
	keys   usedNames
	models usedNames
	tool   string // the latest

	// One past the offsets of its first and latest event, or 0.
	afterFirst int64
	afterLast  int64
	inherited  bool // from version 1, which noted no offsets

	folded  int64 // events, not counting repeats
	ids     table.Hashes
	answers []answer // to those of ids that were awaited

	steps     int64
	toolCalls int64
	cost      meter
	tokens    meter
	granted   events.Money
	day       int64 // of the latest event
	estimated bool
	responses responses
	spending  spending
	subAgents table.Hashes // counted toward max_agents

	ways               ways
	subAgentProgressed int64 // the count of events at the latest progress of any

	settled table.Hashes // call ids whose result has come
	reports []report

	unattended unattended
	costWarned bool // that the session's cap is getting near

	ended       bool // it has said so, and has begun no turn or step since
	blocks      blocks
	catches     catches
	escalations int64
	capWarnings capSet // given in this turn
	stop        *stopInForce
	// agentStops repeats the stops of the sub-agents, for the row. It is right only while that is coded.
	agentStops []agentStop
	roster     roster
	spans      *spans.Memory // nil unless it has events from traces
}

// meter is a running total, and what projects it one step ahead.
type meter struct {
	total       int64
	base        int64 // the total when the cap's window began
	last, prior int64 // the two latest steps
}

// keep is the size of a table that all agents share.
func (s *State) keep(size, perSubAgent int) int {
	return size + perSubAgent*s.roster.subAgents()
}

// blank reports whether nothing has happened to the session, so that there is nothing to store.
func (s *State) blank() bool { return s.folded == 0 && !s.naming.used && s.spans == nil }

// Expired reports whether the next event would find the session forgotten.
func (s *State) Expired(clock int64) bool { return s.expires != 0 && clock >= s.expires }

// Key is where a session is stored. Tenants with equal session ids share nothing.
func Key(dst []byte, tenant, sessionID string) []byte {
	dst = append(dst, tenant...)
	dst = append(dst, keySeparator...)
	return append(dst, sessionID...)
}

// keySeparator is not valid UTF-8, so no identifier holds it.
const keySeparator = "\xff"

// SplitKey undoes Key.
func SplitKey(key string) (tenant, sessionID string) {
	tenant, sessionID, _ = strings.Cut(key, keySeparator)
	return tenant, sessionID
}

// CompareTenants orders two tenants as their keys are ordered.
func CompareTenants(a, b string) int {
	if strings.HasPrefix(a, b) || strings.HasPrefix(b, a) {
		return len(b) - len(a) // the separator is above any byte of a name
	}
	return strings.Compare(a, b)
}

// KeyHasID reports whether a key is that of a session with an id, in any tenant.
func KeyHasID(key []byte, sessionID string) bool {
	_, id, _ := bytes.Cut(key, []byte(keySeparator))
	return string(id) == sessionID
}
