package doomstop

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/view"
)

// inForce needs the lock, like asking, emit and takePending.
func (s *Session) inForce() view.InForce {
	inForce := s.client.way.inForce(s.agent, s.turnID)
	inForce.Stops = slices.DeleteFunc(inForce.Stops, func(e *view.Entry) bool { return e.ID == s.lapsed })
	return inForce
}

func (s *Session) asking() bool {
	inForce := s.inForce()
	return inForce.Stop() == nil && (s.client.config.AlwaysAwait || inForce.Observe != nil)
}

// emit reports whether the event was queued. It leaves e.Await set only if an answer can be expected.
func (s *Session) emit(e *events.Event) bool {
	e.ID = cmp.Or(e.ID, s.newID())
	e.Time = time.Now().UTC()
	e.Tenant = s.client.config.Tenant
	e.KeyID = s.keyID
	e.SessionID = s.sessionID
	e.AgentID = s.agentID
	e.TurnID = s.turnID
	e.Await = e.Await && (s.client.config.FailClosed || !s.client.down(s.sessionID))
	s.client.way.sending(s.agent, e)
	queued := s.client.emit(e)
	e.Await = e.Await && queued
	if e.Await {
		s.pending = e.ID
	}
	return queued
}

func (s *Session) newID() string {
	return s.idPrefix + strconv.FormatInt(s.client.serial.Add(1), 36)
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
	return inForce.Unknown && inForce.Stop() == nil
}

// ping asks what is in force, and reports whether it could. No step waits for its answer.
func (s *Session) ping(await bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	pending := s.pending
	queued := s.emit(&events.Event{Type: events.Ping, Await: await})
	s.pending = pending
	return queued
}

// learn waits until the stops in force are known. One that is known already may have been lifted since.
func (s *Session) learn(ctx context.Context) {
	s.mu.Lock()
	if s.inForce().Stop() != nil {
		s.client.way.distrust(s.agent)
	}
	s.mu.Unlock()
	s.client.way.learn(ctx, s)
}

// verdict waits for the answer to an event, unless its id is empty, and returns it with the stop to obey.
func (s *Session) verdict(ctx context.Context, eventID string) (answer, stop *view.Entry, err error) {
	if eventID != "" {
		answer = s.await(ctx, eventID)
	}
	stop = s.stop(ctx)
	s.tell(stop)
	if ctx.Err() != nil || stop != nil || !s.client.config.FailClosed {
		return answer, stop, ctx.Err()
	}
	if eventID != "" && answer == nil {
		return nil, nil, fmt.Errorf("%w: no answer within %v", ErrUnavailable, s.client.config.AwaitTimeout)
	}
	// One lost connection is no outage, so delivery gets as long to recover as an answer would.
	if s.client.trouble(s.sessionID) != nil {
		grace, cancel := context.WithTimeout(ctx, s.client.config.AwaitTimeout)
		defer cancel()
		_ = s.client.Flush(grace)
	}
	if err := s.client.trouble(s.sessionID); err != nil {
		return nil, nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if s.unknown() {
		return nil, nil, fmt.Errorf("%w: it has not said whether this session is stopped", ErrUnavailable)
	}
	return answer, s.stop(ctx), nil
}

// tell logs the notice of a stop, or else of a warning, once a turn. A stopped run can end as if it had finished.
func (s *Session) tell(stop *view.Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := cmp.Or(stop, s.inForce().Observe)
	if e == nil {
		return
	}
	subject := string(e.Action) + " " + cmp.Or(e.Rule, string(e.Reason))
	if slices.Contains(s.told, subject) {
		return
	}
	s.told = append(s.told, subject)
	if text := noticeOf(&e.Command); text != "" {
		s.client.config.Log.Warn(text)
	}
}

func (s *Session) await(ctx context.Context, eventID string) *view.Entry {
	ctx, cancel := context.WithTimeout(ctx, s.client.config.AwaitTimeout)
	defer cancel()
	answer := s.client.view.Await(ctx, s.client.tenant(), s.sessionID, eventID)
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
