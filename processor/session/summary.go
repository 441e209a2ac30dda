package session

import (
	"time"

	"github.com/doomstop/doomstop/events"
)

// Summary is a session as people and reports see it.
type Summary struct {
	KeyID     string       `json:"key_id,omitzero"`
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
	Latest   Catch `json:"latest,omitzero"`
}

// Stop is a stop in force, on the session or on one of its sub-agents.
type Stop struct {
	Scope   events.Scope  `json:"scope"`
	AgentID string        `json:"agent_id,omitzero"`
	Reason  events.Reason `json:"reason"`
	Rule    string        `json:"rule,omitzero"`
	Tool    string        `json:"tool,omitzero"`
	By      string        `json:"by,omitzero"`
	Why     string        `json:"why,omitzero"`
	Time    time.Time     `json:"time,omitzero"`
}

// Catch is an observe, a block or a new stop. With Shadow, Action is what would have been done.
type Catch struct {
	Action events.Action `json:"action"`
	Reason events.Reason `json:"reason"`
	Rule   string        `json:"rule,omitzero"`
	Tool   string        `json:"tool,omitzero"`
	Time   time.Time     `json:"time,omitzero"`
	Shadow bool          `json:"shadow,omitzero"`
}

// catches is the stored form of what the session has been told.
type catches struct {
	observes int64
	blocks   int64

	// The latest.
	action action
	reason events.Reason
	rule   string
	tool   string
	at     int64
	shadow bool
}

func (c *catches) add(v *verdict, tool string, at int64) {
	switch {
	case v.action == observe || v.shadow:
		c.observes++
	case v.action == block:
		c.blocks++
	}
	c.action = v.action
	c.reason = v.reason
	c.rule = v.rule
	c.tool = tool
	c.at = at
	c.shadow = v.shadow
}

// Place is where a session's events lie in its home partition.
type Place struct {
	// First is the offset of its first event, and Last that of its latest.
	First, Last int64
}

// UnknownOffset stands for an offset that was never noted, as in state stored by version 1.
const UnknownOffset = -1

// NoteOffset records the offset of the event that was just folded.
func (s *State) NoteOffset(offset int64) {
	if s.folded == 1 && s.afterFirst == 0 && s.afterLast == 0 {
		s.afterFirst = offset + 1
	}
	s.afterLast = offset + 1
}

// Place returns what NoteOffset has recorded since the session began or last expired.
func (s *State) Place() Place { return Place{First: s.afterFirst - 1, Last: s.afterLast - 1} }

// Summary returns the session's totals and its stops in force.
func (s *State) Summary() Summary {
	sum := Summary{
		KeyID:      s.keyID,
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
		Latest: Catch{
			Action: s.catches.action.wire(),
			Reason: s.catches.reason,
			Rule:   s.catches.rule,
			Tool:   s.catches.tool,
			Time:   timeOf(s.catches.at),
			Shadow: s.catches.shadow,
		},
	}
	if s.stop != nil {
		sum.Stops = append(sum.Stops, s.stop.describe(""))
	}
	for i := range s.agents {
		if a := &s.agents[i]; a.stop != nil {
			sum.Stops = append(sum.Stops, a.stop.describe(a.id))
		}
	}
	return sum
}

func (l *latch) describe(agentID string) Stop {
	return Stop{
		Scope:   l.scope,
		AgentID: agentID,
		Reason:  l.reason,
		Rule:    l.rule,
		Tool:    l.tool,
		By:      l.by,
		Why:     l.why,
		Time:    timeOf(l.at),
	}
}

func timeOf(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}
