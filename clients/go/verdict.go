package doomstop

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/view"
)

// inForce needs the lock, like asking, emit and takePending.
func (s *Session) inForce() view.InForce {
	inForce := s.client.view.InForce(view.Subject{
		Tenant: s.client.config.Tenant, KeyID: s.keyID, SessionID: s.id, AgentID: s.agentID, TurnID: s.turnID,
	}, time.Now())
	inForce.Stops = slices.DeleteFunc(inForce.Stops, func(e *view.Entry) bool { return e.ID == s.lapsed })
	return inForce
}

func (s *Session) asking() bool {
	inForce := s.inForce()
	return inForce.Stop() == nil && (s.client.config.AlwaysAwait || inForce.Observe != nil)
}

// emit leaves e.Await set only if an answer can be expected.
func (s *Session) emit(e *events.Event) {
	e.ID = cmp.Or(e.ID, s.client.newID())
	e.Time = time.Now().UTC()
	e.Tenant = s.client.config.Tenant
	e.KeyID = s.keyID
	e.SessionID = s.id
	e.AgentID = s.agentID
	e.TurnID = s.turnID
	e.Await = e.Await && (s.client.config.FailClosed || s.client.emitter.Failure(s.id) == nil)
	queued := s.client.emit(e)
	e.Await = e.Await && queued
	if e.Await {
		s.pending = e.ID
	}
}

func (s *Session) takePending() string {
	pending := s.pending
	s.pending = ""
	return pending
}

// unknown reports whether the session may be under a stop that this client has missed.
func (s *Session) unknown() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	inForce := s.inForce()
	if !inForce.Unknown {
		s.askedAt = time.Time{}
	}
	return inForce.Unknown && inForce.Stop() == nil
}

// learn waits until the stops in force are known. Each question is waited for once, so a
// processor that is down does not hold up every step.
func (s *Session) learn(ctx context.Context) {
	s.client.started()
	if !s.unknown() {
		return
	}
	s.mu.Lock()
	if time.Since(s.askedAt) > silenceLimit {
		s.askedAt = time.Now()
		pending := s.pending
		s.emit(&events.Event{Type: events.Ping, Await: s.client.direct})
		s.pending = pending
	}
	deadline := s.askedAt.Add(s.client.config.StartTimeout)
	s.mu.Unlock()

	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	s.client.view.Wait(ctx, func() bool { return !s.unknown() || s.client.emitter.Failure(s.id) != nil })
}

// verdict waits for the answer to an event, unless its id is empty, and returns it with the stop to obey.
func (s *Session) verdict(ctx context.Context, eventID string) (answer, stop *view.Entry, err error) {
	if eventID != "" {
		answer = s.await(ctx, eventID)
	}
	stop = s.stop(ctx)
	if ctx.Err() != nil || stop != nil || !s.client.config.FailClosed {
		return answer, stop, ctx.Err()
	}
	if eventID != "" && answer == nil {
		return nil, nil, fmt.Errorf("%w: no answer within %v", ErrUnavailable, s.client.config.AwaitTimeout)
	}
	// One lost connection is no outage, so delivery gets as long to recover as an answer would.
	if s.client.trouble(s.id) != nil {
		grace, cancel := context.WithTimeout(ctx, s.client.config.AwaitTimeout)
		defer cancel()
		_ = s.client.Flush(grace)
	}
	if err := s.client.trouble(s.id); err != nil {
		return nil, nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if s.unknown() {
		return nil, nil, fmt.Errorf("%w: it has not said whether this session is stopped", ErrUnavailable)
	}
	return answer, s.stop(ctx), nil
}

func (s *Session) await(ctx context.Context, eventID string) *view.Entry {
	ctx, cancel := context.WithTimeout(ctx, s.client.config.AwaitTimeout)
	defer cancel()
	answer := s.client.view.Await(ctx, s.client.tenant(), s.id, eventID)
	if answer == nil {
		s.client.unanswered.Add(1)
	}
	return answer
}

// stop returns the stop in force. One from an earlier turn may be over, if the cap is per
// turn or the session has expired, so it is put to the processor once.
func (s *Session) stop(ctx context.Context) *view.Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	stop := s.inForce().Stop()
	if stop == nil || !s.mayHaveLapsed(stop) {
		return stop
	}
	s.confirmed = stop.ID
	ping := &events.Event{Type: events.Ping, Await: true}
	s.emit(ping)
	if ping.Await {
		s.pending = ""
		s.mu.Unlock()
		answer := s.await(ctx, ping.ID)
		s.mu.Lock()
		if answer != nil && answer.Action != events.Stop {
			s.lapsed = stop.ID
		}
	}
	return s.inForce().Stop()
}

func (s *Session) mayHaveLapsed(stop *view.Entry) bool {
	ofAccount := stop.Scope == events.ScopeKey || stop.Scope == events.ScopeTenant
	ofThisTurn := s.turnID != "" && stop.TurnID == s.turnID
	return !ofAccount && !ofThisTurn && !s.working && stop.ID != s.confirmed
}
