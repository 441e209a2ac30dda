package api

import (
	"errors"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/view"
	"github.com/doomstop/doomstop/processor/server/access"
)

var errOtherKey = errors.New("key_id: the key is bound to another key id; leave the field out")

// ofOtherKey reports whether a command is about a key that the grant does not see.
func ofOtherKey(grant access.Grant, e *view.Entry) bool {
	return e.KeyID != "" && !grant.SeesKey(e.KeyID)
}

// shownTo returns a command as a sender may see it. One that another key caused in a session holds for
// all who send to that session, so it keeps what is needed to obey it, and nothing of what happened.
func shownTo(grant access.Grant, e *view.Entry) *view.Entry {
	if e.SessionID == "" || !ofOtherKey(grant, e) {
		return e
	}
	bare := events.Command{
		Kind: e.Kind, ID: e.ID, Action: e.Action, Scope: e.Scope, Reason: e.Reason, Shadow: e.Shadow,
		Tenant: e.Tenant, SessionID: e.SessionID, AgentID: e.AgentID, TurnID: e.TurnID,
		Step: e.Step, CallID: e.CallID, EventID: e.EventID,
		AllowFinalResponse: e.AllowFinalResponse, Until: e.Until, Time: e.Time,
	}
	switch e.Action {
	case events.Stop:
		bare.Message = "This run has been stopped. Retrying will not help. Call no more tools: report what was done and what is left."
	case events.Block:
		bare.Message = "This call was refused. Try something else."
	}
	return &view.Entry{Command: bare, Offset: e.Offset}
}

// forUnnamedKey addresses a key's stop as the sender knows the key. A client obeys only the stops of
// the key id that it names, and one that names none takes that to be the default.
func forUnnamedKey(e *view.Entry) *view.Entry {
	if e.Scope != events.ScopeKey || e.KeyID == events.Default {
		return e
	}
	addressed := *e
	addressed.KeyID = events.Default
	addressed.ID = events.DeriveID(e.ID, events.Default)
	return &addressed
}

// concerns reports whether a stream's key has any use for a command. Of another key's, it has only for
// the stops and resumes of the one session that it follows.
func (f *feed) concerns(e *view.Entry) bool {
	if !ofOtherKey(f.grant, e) {
		return true
	}
	followed := f.session != "" && e.SessionID == f.session
	return followed && (e.Action == events.Stop || e.Action == events.Resume)
}
