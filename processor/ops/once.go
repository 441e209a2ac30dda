package ops

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy/admin"
)

// submit records an action. It applies to every event that is published afterwards.
func (s *Service) submit(ctx context.Context, actor Actor, entry admin.Entry) error {
	_, err := s.record(ctx, actor, entry)
	return err
}

// record is submit that returns the entry. If the actor has a key that is in the log already, it
// records nothing, and returns the entry that has it.
func (s *Service) record(ctx context.Context, actor Actor, entry admin.Entry) (*admin.Entry, error) {
	if err := actor.check(); err != nil {
		return nil, err
	}
	// A caller that hangs up must not leave an entry without its markers.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeWait)
	defer cancel()
	if first, err := s.repeated(ctx, actor); first != nil || err != nil {
		return first, err
	}
	entry.By = actor.By
	entry.Why = actor.Why
	entry.Once = actor.Once
	recorded, err := s.admin.Record(ctx, entry)
	return recorded, refuseConflict(err)
}

// repeated returns the entry that an earlier request with the actor's key recorded, or nil. That
// request may have been cut short, or still be on its way, so this one writes the markers too.
func (s *Service) repeated(ctx context.Context, actor Actor) (*admin.Entry, error) {
	if actor.Once.Key == "" {
		return nil, nil
	}
	if err := s.admin.Sync(ctx); err != nil {
		return nil, err
	}
	first, err := s.admin.Recorded(actor.Once)
	if first == nil {
		return nil, refuseConflict(err)
	}
	return first, s.admin.Mark(ctx, first)
}

// unlessRepeated answers a refusal with the earlier entry, if there is one: an action that has been
// carried out often leaves nothing for its repeat to act on.
func (s *Service) unlessRepeated(ctx context.Context, actor Actor, refused error) (*admin.Entry, error) {
	if first, err := s.repeated(ctx, actor); first != nil || err != nil {
		return first, err
	}
	return nil, refused
}

func refuseConflict(err error) error {
	switch {
	case errors.Is(err, admin.ErrKeyReused):
		return refuse(ErrKeyReused, "another request has been carried out under this idempotency key; use a new key for each action")
	case errors.Is(err, admin.ErrOvertaken):
		return errPolicyChanged
	case errors.Is(err, admin.ErrNotUpgraded):
		return refuse(ErrUnanswered, "%v", err)
	}
	return err
}

var errPolicyChanged = refuse(ErrConflict, "the policy has changed since this was proposed; look at the proposal again")

// order records a stop or a resume, in as many entries as it takes, and returns the sessions in them.
// A repeat takes the entries that are there already, and adds only those that are missing.
func (s *Service) order(ctx context.Context, actor Actor, template admin.Entry, pending []admin.Session) (ordered []admin.Session, err error) {
	if err := actor.check(); err != nil {
		return nil, err
	}
	key := actor.Once.Key
	for part := 0; ; part++ {
		if key != "" && part > 0 {
			actor.Once.Key = key + "\xff" + strconv.Itoa(part)
		}
		entry := template
		entry.Sessions = pending[:fitInEntry(pending)]
		entry.Continued = len(entry.Sessions) < len(pending)
		var recorded *admin.Entry
		if len(pending) > 0 {
			recorded, err = s.record(ctx, actor, entry)
		} else {
			recorded, err = s.repeated(ctx, actor)
		}
		if recorded == nil || err != nil {
			return ordered, err
		}
		ordered = append(ordered, recorded.Sessions...)
		if !recorded.Continued {
			return ordered, nil
		}
		pending = without(pending, recorded.Sessions)
	}
}

// fitInEntry returns how many of the sessions, from the first, one entry can hold.
func fitInEntry(sessions []admin.Session) int {
	stops := 0
	for i, named := range sessions {
		if named.Only != nil {
			stops += len(named.Only.Stops)
		}
		if i == admin.MaxSessions || i > 0 && stops > admin.MaxStops {
			return i
		}
	}
	return len(sessions)
}

func without(pending, done []admin.Session) []admin.Session {
	key := func(s admin.Session) string { return string(session.Key(nil, s.Tenant, s.ID)) }
	same := func(a, b admin.Session) bool { return a.Tenant == b.Tenant && a.ID == b.ID }
	if len(done) <= len(pending) && slices.EqualFunc(pending[:len(done)], done, same) {
		return pending[len(done):]
	}
	isDone := map[string]bool{}
	for _, s := range done {
		isDone[key(s)] = true
	}
	return slices.DeleteFunc(slices.Clone(pending), func(s admin.Session) bool { return isDone[key(s)] })
}
