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
	// Advice are the agent's latest observes that carry advice or a model. Act on each one once.
	Advice []*Entry
	// Pauses are those of the tenant's tools.
	Pauses []*Entry
	// Unknown means that the subject may be under a stop which the view has dropped, or which
	// is older than what it has read. Ask: await any event of the subject but a usage. The view
	// learns from the answer, so a healthy session is asked about once.
	Unknown bool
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
	var sessionStop, agentStop *Entry
	for _, e := range v.sessions.of(tenant, s.SessionID) {
		own := e.AgentID == s.AgentID
		switch {
		case s.TurnID != "" && e.TurnID != s.TurnID && !outlivesTurn(e):
		case stopsOrResumes(e) && e.Scope == events.ScopeSession:
			sessionStop = e
		case stopsOrResumes(e) && own:
			agentStop = e
		case e.Action == events.Block && own:
			f.Blocks = append(f.Blocks, e)
		case e.Action == events.Observe:
			if f.Observe == nil || f.Observe.Offset < e.Offset {
				f.Observe = e
			}
			if own && (e.Advice != "" || e.Model != "") {
				f.Advice = append(f.Advice, e)
			}
		}
	}
	tenantStop := v.accounts[accountKey{tenant, ""}]
	keyStop := v.accounts[accountKey{tenant, cmp.Or(s.KeyID, events.Default)}]
	for _, e := range []*Entry{tenantStop, keyStop, sessionStop, agentStop} {
		if stopping(e, now) {
			f.Stops = append(f.Stops, e)
		}
	}
	f.Pauses = append(v.pausesOf("", now), v.pausesOf(tenant, now)...)
	f.Unknown = !stopping(sessionStop, now) && !v.known.has(tenant, s.SessionID, s.AgentID)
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
