package ops

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/summaries"
)

// listWait is how long an action waits for the lists to show it.
const listWait = 3 * time.Second

// Stop stops a session until it is resumed. With a tenant, the session need not have begun.
func (s *Service) Stop(ctx context.Context, actor Actor, tenant, id string) (*Session, error) {
	if err := errors.Join(actor.check(), checkNames(tenant, id)); err != nil {
		return nil, err
	}
	if id == "" {
		return nil, refuse(ErrInvalid, "the session's id is empty")
	}
	target := &Session{Tenant: tenant, ID: id, State: Stopped}
	if tenant == "" {
		var err error
		target, err = s.Session(ctx, "", id)
		if err != nil {
			return nil, err
		}
	}
	if err := s.order(ctx, actor, admin.Entry{Kind: admin.Stop}, []Session{*target}); err != nil {
		return nil, err
	}
	return s.after(ctx, target), nil
}

// Resume lifts every stop on a session, and raises its cost cap by an amount.
func (s *Service) Resume(ctx context.Context, actor Actor, tenant, id string, add events.Money) (*Session, error) {
	if err := actor.check(); err != nil {
		return nil, err
	}
	target, err := s.Session(ctx, tenant, id)
	if err != nil {
		return nil, err
	}
	if err := s.ResumeAll(ctx, actor, []Session{*target}, add); err != nil {
		return nil, err
	}
	return s.after(ctx, target), nil
}

// after returns a session once an action on it is recorded. The action stands whether or not the
// session can be read, so a failure must not lead the caller to repeat it.
func (s *Service) after(ctx context.Context, before *Session) *Session {
	found, err := s.Session(ctx, before.Tenant, before.ID)
	if err != nil {
		s.log.Warn("the action is recorded, but its result cannot be read yet", "error", err)
		return before
	}
	return found
}

// StopFilter picks stops in force. An empty field picks all.
type StopFilter struct {
	Tenant, KeyID string
	// Tool is the one that the session was stopped for looping on.
	Tool  string
	Since time.Time
}

// StoppedSessions returns the sessions that have a stop which the filter picks, by tenant and id.
func (s *Service) StoppedSessions(ctx context.Context, f StopFilter) ([]Session, error) {
	// A held session may have a stopped sub-agent, but none that lacks a summary does.
	found, err := s.AllSessions(ctx, SessionFilter{Tenant: f.Tenant, KeyID: f.KeyID, Tool: f.Tool, caughtOnly: true})
	return slices.DeleteFunc(found, func(candidate Session) bool { return !candidate.stoppedBy(f.Tool, f.Since) }), err
}

// ResumeAll is Resume for sessions that have been found.
func (s *Service) ResumeAll(ctx context.Context, actor Actor, sessions []Session, add events.Money) error {
	if err := actor.check(); err != nil {
		return err
	}
	return s.order(ctx, actor, admin.Entry{Kind: admin.Resume, Amount: add}, sessions)
}

// order records a stop or a resume, in as many entries as it takes, and gives the lists a moment to show it.
func (s *Service) order(ctx context.Context, actor Actor, template admin.Entry, sessions []Session) error {
	ends, err := s.homeEnds(ctx, sessions)
	if err != nil {
		return err
	}
	for chunk := range slices.Chunk(sessions, admin.MaxSessions) {
		entry := template
		for _, named := range chunk {
			entry.Sessions = append(entry.Sessions, admin.Session{Tenant: named.Tenant, ID: named.ID})
		}
		if err := s.submit(ctx, actor, entry); err != nil {
			return err
		}
	}
	shown := func(table *summaries.Table, named *Session) bool {
		r := table.Get(named.Tenant, named.ID)
		if r == nil {
			return template.Kind == admin.Resume // of a session that was never caught
		}
		return r.AsOf.Next > ends[s.home(named.ID)]
	}
	awaitShown(ctx, func(ctx context.Context) bool {
		err := consult(ctx, s, s.cluster.Topics.Summaries, func(table *summaries.Table) {
			for len(sessions) > 0 && shown(table, &sessions[0]) {
				sessions = sessions[1:]
			}
		})
		return err == nil && len(sessions) == 0
	})
	return nil
}

// awaitShown waits a moment for an action to show. If the processors are behind, it shows later.
func awaitShown(ctx context.Context, shown func(context.Context) bool) {
	ctx, cancel := context.WithTimeout(ctx, listWait)
	defer cancel()
	_ = backoff.Retry(func() error {
		if !shown(ctx) {
			return errors.New("not shown yet")
		}
		return nil
	}, backoff.WithContext(backoff.NewConstantBackOff(20*time.Millisecond), ctx))
}

// GrantAndShow is Grant that returns the account's budgets, once they have the credit.
func (s *Service) GrantAndShow(ctx context.Context, actor Actor, account events.Account, amount events.Money) ([]Budget, error) {
	before, err := s.OwnBudgets(ctx, account)
	if err != nil {
		return nil, err
	}
	if err := s.Grant(ctx, actor, account.Tenant, account.KeyID, amount); err != nil {
		return nil, err
	}
	after := before
	awaitShown(ctx, func(ctx context.Context) bool {
		now, err := s.OwnBudgets(ctx, account)
		if err != nil || len(now) == 0 {
			return false
		}
		after = now
		return len(before) == 0 || *now[0].Limit != *before[0].Limit
	})
	return after, nil
}

func (s *Service) home(id string) int { return stream.Home(id, len(s.admin.Installation().Events)) }

// homeEnds returns where the home partition of each session ends now.
func (s *Service) homeEnds(ctx context.Context, sessions []Session) (map[int]int64, error) {
	ends := map[int]int64{}
	for i := range sessions {
		home := s.home(sessions[i].ID)
		if _, known := ends[home]; known {
			continue
		}
		_, end, err := s.bounds(ctx, s.cluster.Topics.Events, home)
		if err != nil {
			return nil, err
		}
		ends[home] = end
	}
	return ends, nil
}
