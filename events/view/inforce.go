package view

import (
	"cmp"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
)

// A Subject is who is asking. An empty Tenant or KeyID is the default one, and an empty
// AgentID the root agent. With a TurnID, other turns' commands are left out, but for the
// stops that outlive a turn.
type Subject struct{ Tenant, KeyID, SessionID, AgentID, TurnID string }

// InForce is what applies to a subject now. It holds no shadow commands.
type InForce struct {
	// Stops is ordered from the widest scope: tenant, key, session, agent.
	Stops []*Entry
	// Observe is the latest observe in the session: ask before you act.
	Observe *Entry
	// Blocks are the agent's latest refused calls, one for each call id.
	Blocks []*Entry
}

// Stop returns the stop to obey, or nil: one that allows no final response, or else the widest.
func (f InForce) Stop() *Entry {
	if len(f.Stops) == 0 {
		return nil
	}
	return f.Stops[max(0, slices.IndexFunc(f.Stops, func(e *Entry) bool { return !e.FinalResponse() }))]
}

// Block returns the command that refused a call, or nil.
func (f InForce) Block(callID string) *Entry {
	if i := slices.IndexFunc(f.Blocks, func(e *Entry) bool { return e.CallID == callID }); i >= 0 {
		return f.Blocks[i]
	}
	return nil
}

// InForce returns what applies to a subject at a time.
func (v *View) InForce(s Subject, now time.Time) (f InForce) {
	tenant := cmp.Or(s.Tenant, events.Default)
	v.mu.Lock()
	defer v.mu.Unlock()
	stops := [...]*Entry{v.accounts[accountKey{tenant, ""}], v.accounts[accountKey{tenant, cmp.Or(s.KeyID, events.Default)}], nil, nil}
	entries, _ := v.sessions.Get(sessionKey{tenant, s.SessionID})
	for _, e := range entries {
		switch {
		case s.TurnID != "" && e.TurnID != s.TurnID && !outlivesTurn(e):
		case latches(e) && e.Scope == events.ScopeSession:
			stops[2] = e
		case latches(e) && e.AgentID == s.AgentID:
			stops[3] = e
		case e.Action == events.Observe && (f.Observe == nil || f.Observe.Offset < e.Offset):
			f.Observe = e
		case e.Action == events.Block && e.AgentID == s.AgentID:
			f.Blocks = append(f.Blocks, e)
		}
	}
	for _, e := range stops {
		if stopping(e, now) {
			f.Stops = append(f.Stops, e)
		}
	}
	return f
}

// AccountStops returns every key and tenant stop in force, in no order.
func (v *View) AccountStops(now time.Time) (stops []*Entry) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, e := range v.accounts {
		if stopping(e, now) {
			stops = append(stops, e)
		}
	}
	return stops
}

func stopping(e *Entry, now time.Time) bool {
	return e != nil && e.Action == events.Stop && (e.Until.IsZero() || now.Before(e.Until))
}

func outlivesTurn(e *Entry) bool {
	return e.Action == events.Stop && e.Reason != events.DoomLoop && e.Reason != events.MaxSteps
}
