package session

import (
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/rules/table"
)

const (
	keepCauses = 1024

	// rememberedMillis is how long after its expiry a session that sent commands is still known to have.
	rememberedMillis = 90 * dayMillis
)

// naming keeps a session's command ids from repeating. An id derives from the event that caused the
// command, with no time or offset in it, so that a file and a topic give the same ones. But a runtime
// may use an event's id again: after the session has expired, or once the id has been forgotten. A
// new series of ids then begins.
type naming struct {
	series int64        // counted from 0
	used   bool         // a command has been sent in this life or an earlier one
	causes table.Hashes // of this series' commands
}

// claim notes that the event at hand causes commands, and begins a new series if that is needed to
// tell them from earlier ones.
func (f *Folder) claim() {
	n := &f.s.naming
	n.used = true
	if f.claimed || f.e.ID == "" {
		return
	}
	f.claimed = true
	cause := table.Mix(xxhash.Sum64String(f.e.ID), xxhash.Sum64String(string(f.e.Step)))
	if n.causes.Has(cause) || n.causes.Len() == keepCauses {
		n.series++
		n.causes = n.causes[:0]
	}
	n.causes.Push(cause, keepCauses)
}

func (f *Folder) commandID(v *verdict, agentID string, series int64) string {
	e := f.e
	cause := e.ID
	if cause == "" {
		cause = "\xff" + strconv.FormatInt(f.s.folded, 10)
	}
	subject := ""
	if v.action == resume {
		subject = agentID + string(v.reason)
	}
	id := events.DeriveID(e.Tenant, e.SessionID, cause, string(e.Step), string(v.action.wire()), string(v.scope), strconv.FormatBool(v.shadow), subject)
	if series > 0 {
		id += "." + strconv.FormatInt(series+1, 10)
	}
	return id
}

// gone reports whether nothing is left of the session, so that deleting it changes no result.
func (s *State) gone(clock int64) bool {
	return s.Expired(clock) && (!s.naming.used || clock >= s.expires+rememberedMillis)
}

// nextLife returns what replaces an expired session.
func (s *State) nextLife(clock int64) State {
	if s.gone(clock) {
		return State{}
	}
	return State{naming: naming{series: s.naming.series + 1, used: true}}
}
