package ops

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy/admin"
)

// Stop stops a session until it is resumed. With a tenant, the session need not have begun.
func (s *Service) Stop(ctx context.Context, actor Actor, tenant, id string) (*Session, error) {
	if err := errors.Join(actor.check(), checkNames(tenant, id)); err != nil {
		return nil, err
	}
	if id == "" {
		return nil, refuse(ErrInvalid, "the session's id is empty")
	}
	target := &Session{Tenant: tenant, ID: id}
	if tenant == "" {
		var err error
		if target, err = s.Target(ctx, "", id); err != nil {
			return nil, err
		}
	}
	if _, err := s.order(ctx, actor, admin.Entry{Kind: admin.Stop}, []admin.Session{{Tenant: target.Tenant, ID: target.ID}}); err != nil {
		return nil, err
	}
	target.State = Stopped
	return s.after(ctx, target), nil
}

// Target is Session for an action, which must not depend on a processor. If none answers, the session
// has only its tenant and id.
func (s *Service) Target(ctx context.Context, tenant, id string) (*Session, error) {
	found, err := s.Session(ctx, tenant, id)
	if errors.Is(err, ErrNotFound) && s.CatchUp(ctx) { // its events may have been on their way to their home
		found, err = s.Session(ctx, tenant, id)
	}
	if !errors.Is(err, ErrUnanswered) {
		return found, err
	}
	if tenant == "" {
		s.log.Warn("no processor answers, so the session's tenant is looked for among the events; --tenant is quicker")
		if tenant, err = s.tenantInEvents(ctx, id); err != nil {
			return nil, err
		}
	}
	return &Session{Tenant: tenant, ID: id}, nil
}

// tenantInEvents reads a session's home partition, for the one tenant that has used its id.
func (s *Service) tenantInEvents(ctx context.Context, id string) (string, error) {
	tenants := map[string]bool{}
	err := s.cluster.ReadToEnd(ctx, s.cluster.Topics.Events, s.home(id), 0, func(record *stream.Record) error {
		if string(events.SessionOf(record.Value)) != id {
			return nil
		}
		if e, err := events.Decode(record.Value); err == nil { // any other is a dead letter
			tenants[e.Tenant] = true
		}
		return nil
	})
	switch {
	case err != nil:
		return "", err
	case len(tenants) == 0:
		return "", NoSuchSession(id)
	case len(tenants) > 1:
		return "", ambiguous(len(tenants), id)
	}
	return slices.Collect(maps.Keys(tenants))[0], nil
}

// after returns a session once an action on it is recorded. The action stands whether or not the
// session can be read, so a failure must not lead the caller to repeat it.
func (s *Service) after(ctx context.Context, expected *Session) *Session {
	found, err := s.Session(ctx, expected.Tenant, expected.ID)
	if err != nil {
		s.log.Warn("the action is recorded, and applies once a processor has folded it", "cause", err)
		return expected
	}
	return found
}
