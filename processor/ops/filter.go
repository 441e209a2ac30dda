package ops

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
)

// SessionFilter picks sessions. An empty field picks all.
type SessionFilter struct {
	// Without States, the list has every session that is held or was ever caught.
	States []State `json:"states,omitempty"`
	Tenant string  `json:"tenant,omitzero"`
	ID     string  `json:"session_id,omitzero"`
	// KeyID and Model are any that the session has used.
	KeyID string `json:"key_id,omitzero"`
	Model string `json:"model,omitzero"`
	// OnlyKey leaves out the sessions that have used any key but KeyID.
	OnlyKey bool `json:"only_key,omitzero"`
	// Tool is one that the session was caught looping on.
	Tool string `json:"tool,omitzero"`
	// Search is part of a session's id, tenant, key, tool or rule. A whole id finds one that was never caught too.
	Search string `json:"search,omitzero"`
	// Shadow picks those whose latest catch would have been a block or a stop.
	Shadow bool `json:"shadow,omitzero"`
	// WithStop picks those that have a stop in force: for looping on Tool, if that is set, and from Since on.
	WithStop bool      `json:"with_stop,omitzero"`
	Since    time.Time `json:"since,omitzero"`
}

func (f *SessionFilter) check() error {
	for _, state := range f.States {
		if !slices.Contains(States(), state) {
			return refuse(ErrInvalid, "there is no state %q; use one of %v", state, States())
		}
	}
	return checkNames(f.Tenant, f.ID, f.KeyID, f.Model, f.Tool, f.Search)
}

// keyPrefix begins the key of each session that the filter can pick.
func (f *SessionFilter) keyPrefix() []byte {
	if f.Tenant == "" {
		return nil
	}
	return session.Key(nil, f.Tenant, f.ID)
}

// picksRow is the part of the filter that is cheap. It rules out most of a large fleet.
func (f *SessionFilter) picksRow(tenant, id string, row *session.Row, holds Holds) bool {
	if f.KeyID != "" && !row.UsedKey(f.KeyID) || f.Model != "" && !row.UsedModel(f.Model) {
		return false
	}
	if f.OnlyKey && row.OnlyKey() != f.KeyID {
		return false
	}
	if f.ID == "" && strings.HasPrefix(id, events.Unattached) {
		return false
	}
	named := len(f.States) == 0 && id == f.Search
	if named || row.Caught() || slices.Contains(f.States, Running) {
		return true
	}
	return holds.On(tenant, cmp.Or(row.KeyID(), events.Default)) != nil
}

// picks is the rest of the filter.
func (f *SessionFilter) picks(s *Session) bool {
	wouldInterrupt := s.Latest.Shadow && s.Latest.Action != events.Observe
	switch {
	case len(f.States) > 0 && !slices.Contains(f.States, s.State):
		return false
	case f.Tool != "" && !s.loopedOn(f.Tool):
		return false
	case f.Shadow && !wouldInterrupt:
		return false
	case f.WithStop && !s.stoppedBy(f.Tool, f.Since):
		return false
	}
	return f.Search == "" || s.mentions(strings.ToLower(f.Search))
}

func (s *Session) loopedOn(tool string) bool {
	return s.Latest.Reason == events.DoomLoop && s.Latest.Tool == tool || s.stoppedBy(tool, time.Time{})
}

// stoppedBy reports whether a stop is in force that came from a time on and, unless tool is empty, for looping on it.
func (s *Session) stoppedBy(tool string, since time.Time) bool {
	return slices.ContainsFunc(s.Stops, func(stop session.Stop) bool { return picksStop(stop, tool, since) })
}

func picksStop(stop session.Stop, tool string, since time.Time) bool {
	return (tool == "" || stop.Tool == tool) && !stop.Time.Before(since)
}

func (s *Session) mentions(lowerCase string) bool {
	for _, text := range [...]string{s.ID, s.Tenant, s.KeyID, s.Tool(), s.Latest.Rule} {
		if strings.Contains(strings.ToLower(text), lowerCase) {
			return true
		}
	}
	return false
}
