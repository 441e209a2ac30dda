package ops

import (
	"context"
	"errors"
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy/admin"
)

// A Resumption says which stops a resume lifts, and what it adds to the cost cap of their sessions.
type Resumption struct {
	// Stops are the ids of the only stops to lift. Nil sets no such limit.
	Stops []string
	Add   events.Money
}

func (r Resumption) check() error {
	switch {
	case r.Add > MaxGrant:
		return refuse(ErrInvalid, "a cap can be raised by at most %s at a time", dollars(MaxGrant))
	case len(r.Stops) > admin.MaxStops:
		return refuse(ErrInvalid, "a resume can name at most %d stops", admin.MaxStops)
	}
	return checkNames(r.Stops...)
}

var errStopsGone = refuse(ErrConflict, "no stop that was named is still in force, so nothing was changed; look at what is in force now")

// Resume lifts a session's stops: those that are named, or else all.
func (s *Service) Resume(ctx context.Context, actor Actor, tenant, id string, r Resumption) (*Session, error) {
	if err := errors.Join(actor.check(), r.check()); err != nil {
		return nil, err
	}
	target, err := s.Target(ctx, tenant, id)
	if err != nil {
		return nil, err
	}
	named := admin.Session{Tenant: target.Tenant, ID: target.ID}
	if r.Stops != nil {
		named.Only = &session.Selection{Stops: r.Stops}
	}
	answered := target.State != ""
	if answered && named.Only != nil && !slices.ContainsFunc(target.Stops, named.Only.Picks) {
		_, err = s.unlessRepeated(ctx, actor, errStopsGone)
	} else {
		_, err = s.order(ctx, actor, admin.Entry{Kind: admin.Resume, Amount: r.Add}, []admin.Session{named})
	}
	if err != nil {
		return nil, err
	}
	target.State = Running
	return s.after(ctx, target), nil
}

// Stopped lists the sessions that a filter picks, each with only the stops that it picks: those for
// looping on its tool, and from its time on. Unless named is nil, they must also be among those.
func (s *Service) Stopped(ctx context.Context, f SessionFilter, named []string) ([]Session, error) {
	f.WithStop = true
	found, err := s.AllSessions(ctx, f)
	return f.KeepStops(found, named), err
}

// KeepStops is the part of Stopped that narrows sessions which have been found.
func (f SessionFilter) KeepStops(found []Session, named []string) []Session {
	isNamed := map[string]bool{}
	for _, id := range named {
		isNamed[id] = true
	}
	for i := range found {
		found[i].Stops = slices.DeleteFunc(found[i].Stops, func(stop session.Stop) bool {
			return !picksStop(stop, f.Tool, f.Since) || named != nil && !isNamed[stop.ID]
		})
	}
	return slices.DeleteFunc(found, func(s Session) bool { return len(s.Stops) == 0 })
}

// StopIDs returns the ids of the session's stops.
func (s *Session) StopIDs() []string {
	ids := make([]string, len(s.Stops))
	for i, stop := range s.Stops {
		ids[i] = stop.ID
	}
	return ids
}

// ResumeListed lifts exactly the stops in a list from Stopped, and so leaves any that came later. The
// tool is for the record. It returns the sessions that it resumed or, for a repeat, that the first did.
func (s *Service) ResumeListed(ctx context.Context, actor Actor, sessions []Session, tool string, add events.Money) ([]admin.Session, error) {
	if err := (Resumption{Add: add}).check(); err != nil {
		return nil, err
	}
	named := make([]admin.Session, len(sessions))
	for i := range sessions {
		listed := &sessions[i]
		named[i] = admin.Session{Tenant: listed.Tenant, ID: listed.ID, Only: &session.Selection{Stops: listed.StopIDs()}}
	}
	return s.order(ctx, actor, admin.Entry{Kind: admin.Resume, Tool: tool, Amount: add}, named)
}
