package session

import (
	"time"

	"github.com/doomstop/doomstop/events"
)

// Summary is a session as people and reports see it.
type Summary struct {
	KeyID     string       `json:"key_id,omitzero"` // the latest
	Model     string       `json:"model,omitzero"`  // the latest
	Steps     int64        `json:"steps"`
	ToolCalls int64        `json:"tool_calls"`
	Tokens    int64        `json:"tokens"`
	Cost      events.Money `json:"cost_usd"`
	Estimated bool         `json:"estimated,omitzero"` // some of the cost is an estimate
	Granted   events.Money `json:"granted_usd,omitzero"`
	Stopped   bool         `json:"stopped"`
	Stops     []Stop       `json:"stops,omitempty"`

	// These times are on the fold's clock. Version 1 did not store LastActive.
	Began      time.Time `json:"began,omitzero"`
	LastActive time.Time `json:"last_active,omitzero"`
	Expires    time.Time `json:"expires,omitzero"`

	// Observes and Blocks count the commands sent. What shadow mode would have done is an observe.
	Observes int64 `json:"observes"`
	Blocks   int64 `json:"blocks"`
	// Latest is the last block that an agent has not got past, or else the last catch.
	Latest Catch `json:"latest,omitzero"`
	// Ended says that the session has reported its end, and has not gone on since.
	Ended bool `json:"ended,omitzero"`
	// Recovered says that the agent has since made progress or begun a fresh turn, or was resumed.
	Recovered bool `json:"recovered,omitzero"`
	// Resumed is the latest resume, if nothing has been caught since.
	Resumed Resumption `json:"resumed,omitzero"`
}

// Stop is a stop in force, on the session or on one of its sub-agents.
type Stop struct {
	// ID is how a resume names it. It is set by Named.
	ID       string        `json:"id,omitzero"`
	Scope    events.Scope  `json:"scope"`
	AgentID  string        `json:"agent_id,omitzero"`
	Reason   events.Reason `json:"reason"`
	Rule     string        `json:"rule,omitzero"`
	Tool     string        `json:"tool,omitzero"`
	By       string        `json:"by,omitzero"`
	Why      string        `json:"why,omitzero"`
	Time     time.Time     `json:"time,omitzero"`
	Until    time.Time     `json:"until,omitzero"`
	Evidence string        `json:"evidence,omitzero"`
}

// Catch is an observe, a block or a new stop. With Shadow, Action is what would have been done.
type Catch struct {
	Action   events.Action `json:"action"`
	Reason   events.Reason `json:"reason"`
	Rule     string        `json:"rule,omitzero"`
	Tool     string        `json:"tool,omitzero"`
	Time     time.Time     `json:"time,omitzero"`
	Shadow   bool          `json:"shadow,omitzero"`
	Evidence string        `json:"evidence,omitzero"`
}

// Resumption is the lifting of a stop: by an operator, a new turn or a new window.
type Resumption struct {
	Reason events.Reason `json:"reason"`
	By     string        `json:"by,omitzero"`
	Why    string        `json:"why,omitzero"`
	Time   time.Time     `json:"time,omitzero"`
}

// Place is where a session's events lie in its home partition.
type Place struct {
	// First is the offset of its first event, and Last that of its latest.
	First, Last int64
}

// UnknownOffset stands for an offset that was never noted, as in state stored by version 1.
const UnknownOffset = -1

// NoteOffset records the offset of the event or order that was just folded. UnknownOffset forgets
// both offsets.
func (s *State) NoteOffset(offset int64) {
	if s.blank() {
		return
	}
	if s.afterFirst == 0 && !s.inherited || offset == UnknownOffset {
		s.afterFirst = offset + 1
	}
	s.afterLast = offset + 1
}

// DependsOn follows NoteOffset, for an event whose commands depend on an earlier record of the partition.
func (s *State) DependsOn(offset int64) { s.afterFirst = min(s.afterFirst, offset+1) }

// Place returns what NoteOffset has recorded since the session began or last expired.
func (s *State) Place() Place { return Place{First: s.afterFirst - 1, Last: s.afterLast - 1} }

// Summary returns the session's totals and its stops in force.
func (s *State) Summary() Summary {
	s.listAgentStops()
	return s.summary()
}

func (s *State) summary() Summary {
	sum := Summary{
		KeyID:      s.keys.latest,
		Steps:      s.steps,
		ToolCalls:  s.toolCalls,
		Tokens:     s.tokens.total,
		Cost:       events.Money(s.cost.total),
		Estimated:  s.estimated,
		Granted:    s.granted,
		Stopped:    s.stop != nil,
		Began:      timeOf(s.began),
		LastActive: timeOf(s.active),
		Expires:    timeOf(s.expires),
		Observes:   s.catches.observes,
		Blocks:     s.catches.blocks,
		Model:      s.models.latest,
		Latest:     s.catches.describe(),
		Recovered:  s.catches.recovered,
		Resumed:    s.catches.resumed.describe(),
	}
	sum.Ended = s.ended
	if len(s.blocks) > 0 && s.stop == nil {
		sum.Latest = s.blocks[len(s.blocks)-1].describe()
		sum.Recovered = false
		sum.Resumed = Resumption{}
	}
	if s.stop != nil {
		sum.Stops = append(sum.Stops, s.stop.describe(""))
	}
	for _, listed := range s.agentStops {
		sum.Stops = append(sum.Stops, listed.stop.describe(listed.agentID))
	}
	return sum
}

func (l *stopInForce) describe(agentID string) Stop {
	return Stop{
		Scope:    l.scope,
		AgentID:  agentID,
		Reason:   l.reason,
		Rule:     l.rule,
		Tool:     l.tool,
		By:       l.by,
		Why:      l.why,
		Time:     timeOf(l.at),
		Until:    timeOf(l.until),
		Evidence: l.evidence(),
	}
}

func timeOf(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}
