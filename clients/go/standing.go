package doomstop

import (
	"cmp"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/view"
)

const (
	// freshFor is how long a reply is trusted. An older one means that polling has ended, or that the process was frozen.
	freshFor = 2500 * time.Millisecond
	// An observe comes moments after the event that causes it; an operator's stop may come at any time.
	firstPoll = 50 * time.Millisecond
	lastPoll  = time.Second
	pollFor   = 30 * time.Second
)

// An agent is whom a reply speaks of.
type agent struct{ keyID, sessionID, agentID string }

// A standing is what the server's replies say is in force for one agent. Each reply tells all of
// it, so a stop that a reply lacks is over.
type standing struct {
	agent
	turnID    string // of its latest event
	held      []heldCommand
	unknown   bool // the server could not find out whether it is stopped
	expecting bool // an event is on its way, and its reply will make this fresh
	resting   bool // it has ended, and needs no polls

	activeAt, heardAt, distrustedAt time.Time
}

type heldCommand struct {
	*view.Entry
	cameAt time.Time
}

// update takes in a reply. Requests overlap, so it cannot end a command that came after its request left.
func (s *standing) update(commands []*view.Entry, unknown bool, sentAt time.Time) {
	now := time.Now()
	s.held = slices.DeleteFunc(s.held, func(h heldCommand) bool {
		repeated := slices.ContainsFunc(commands, func(e *view.Entry) bool { return e.ID == h.ID })
		return repeated || h.cameAt.Before(sentAt)
	})
	for _, e := range commands {
		if !e.Shadow && (e.Action == events.Observe || e.Action == events.Pause || e.Action == events.Stop && s.isUnder(e)) {
			s.held = append(s.held, heldCommand{Entry: e, cameAt: now})
		}
	}
	if !sentAt.Before(s.distrustedAt) {
		s.unknown = unknown
		s.expecting = false
		s.heardAt = now
	}
}

func (s *standing) isUnder(stop *view.Entry) bool {
	switch stop.Scope {
	case events.ScopeKey:
		return stop.KeyID == cmp.Or(s.keyID, events.Default)
	case events.ScopeAgent:
		return stop.AgentID == s.agentID
	}
	return true
}

// distrust keeps it stale until the reply to a later request.
func (s *standing) distrust() {
	s.distrustedAt = time.Now()
	s.heardAt = time.Time{}
	s.expecting = false
}

func (s *standing) fresh() bool { return time.Since(s.heardAt) < freshFor }

// pollIsDue makes polls rarer as the latest event grows older.
func (s *standing) pollIsDue() bool {
	interval := min(max(s.heardAt.Sub(s.activeAt), firstPoll), lastPoll)
	return !s.expecting && !s.resting && time.Since(s.heardAt) >= interval
}

// inForce returns what applies to a turn. If its id is empty, all turns' commands do.
func (s *standing) inForce(turnID string) (f view.InForce) {
	for _, h := range s.held {
		e := h.Entry
		ofThisTurn := turnID == "" || e.TurnID == turnID
		outlivesTurn := e.Reason != events.DoomLoop && e.Reason != events.MaxSteps
		expired := !e.Until.IsZero() && !time.Now().Before(e.Until)
		switch {
		case e.Action == events.Stop && !expired && (ofThisTurn || outlivesTurn):
			f.Stops = append(f.Stops, e)
		case e.Action == events.Pause && !expired:
			f.Pauses = append(f.Pauses, e)
		case e.Action == events.Observe && ofThisTurn:
			f.Observe = e
			if e.AgentID == s.agentID && (e.Advice != "" || e.Model != "") {
				f.Advice = append(f.Advice, e)
			}
		}
	}
	widestFirst := []events.Scope{events.ScopeTenant, events.ScopeKey, events.ScopeSession, events.ScopeAgent}
	slices.SortStableFunc(f.Stops, func(a, b *view.Entry) int {
		return slices.Index(widestFirst, a.Scope) - slices.Index(widestFirst, b.Scope)
	})
	f.Unknown = s.unknown || !s.fresh()
	return f
}
