package doomstop

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
	"github.com/doomstop/doomstop/events/view"
)

// SessionOptions are all optional.
type SessionOptions struct {
	// ID continues a session, with its cost. The default is a new one.
	ID string
	// KeyID replaces the client's.
	KeyID string
	// AgentID opens the session as a sub-agent whose root runs in another process.
	AgentID string
	// Source is who began this turn: by default events.Human, or events.Agent for a sub-agent.
	// Say events.Retry when running failed work again, which keeps its streaks.
	Source events.Source
}

// A Session is one agent's part in a session. Its tools may be called concurrently.
type Session struct {
	client *Client
	*turn
	id, keyID, agentID string

	// The rest is guarded by turn.mu.
	step       int
	stepped    bool   // Step or Usage marks the steps; otherwise each call is one
	open       bool   // Step began a step that has no usage yet
	responseID string // of the step's usage
	pending    string // the latest awaited event that nobody has waited for
	progress
}

// A turn is shared by a session's agents in this process.
type turn struct {
	mu sync.Mutex
	// turnID changes with each fresh turn. It is empty if that began elsewhere, and then all turns' commands apply.
	turnID string
}

// progress is what a fresh turn clears.
type progress struct {
	repeats   repeats
	working   bool // the agent has taken a step, and so has something to wrap up
	wrappedUp bool
	stopped   *view.Entry
	// confirmed and lapsed are stops of earlier turns that the processor has been asked about.
	confirmed, lapsed string
}

// Session opens a session and begins a turn. It never waits.
func (c *Client) Session(options SessionOptions) *Session {
	s := &Session{
		client: c, turn: new(turn), id: fit(cmp.Or(options.ID, c.newID())),
		keyID: fit(cmp.Or(options.KeyID, c.config.KeyID)), agentID: fit(options.AgentID),
	}
	s.Turn(options.Source)
	return s
}

// Agent begins a sub-agent's turn. It has its own streaks and steps, and shares the session's cost.
func (s *Session) Agent(id string) *Session {
	agent := &Session{client: s.client, turn: s.turn, id: s.id, keyID: s.keyID, agentID: fit(cmp.Or(id, s.client.newID()))}
	agent.Turn(events.Agent)
	return agent
}

// ID is the session's id.
func (s *Session) ID() string { return s.id }

// Turn begins another turn. One from events.Human or events.Schedule clears the agent's
// streaks, its step count, and a stop for either.
func (s *Session) Turn(source events.Source) {
	if source == "" && s.agentID == "" {
		source = events.Human
	} else if !source.Fresh() && source != events.Retry {
		source = events.Agent
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if source.Fresh() {
		s.progress = progress{}
		if s.agentID == "" {
			s.turnID = s.client.newID()
		}
	}
	s.emit(&events.Event{Type: events.Turn, Source: source, Await: s.asking()})
}

// Step is called before each model request. If final is true, make the request with tools
// off, and Stopped says why. The error is a *StoppedError, ErrUnavailable or ctx's.
func (s *Session) Step(ctx context.Context) (final bool, err error) {
	s.client.started()
	s.mu.Lock()
	pending := s.pending
	s.pending = ""
	s.mu.Unlock()
	_, stop, err := s.verdict(ctx, pending)
	if err != nil {
		return false, err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = stop
	if stop != nil && (!stop.FinalResponse() || !s.working || s.wrappedUp) {
		return false, &StoppedError{stop.Command}
	}
	s.nextStep()
	s.stepped, s.open, s.wrappedUp = true, true, stop != nil
	return stop != nil, nil
}

func (s *Session) nextStep() {
	s.step++
	s.working, s.responseID = true, ""
}

// Usage records a provider's reply: its JSON, or an SDK's value that encodes to it. For a
// stream, pass the chunk that holds the usage. A reply without any still counts as a step.
func (s *Session) Usage(reply any) {
	if raw, ok := reply.(interface{ RawJSON() string }); ok && raw.RawJSON() != "" {
		reply = raw.RawJSON()
	}
	var body []byte
	switch reply := reply.(type) {
	case []byte:
		body = reply
	case string:
		body = []byte(reply)
	default:
		body = encode(reply)
	}
	event, found := provider.Read(body)
	if !found {
		s.client.config.Log.Warn("a reply holds no usage, so its cost is not counted; streams need stream_options.include_usage")
	}
	s.Spend(event)
}

// Spend is Usage for figures that you have yourself: the model, token and cost fields of an event.
func (s *Session) Spend(event events.Event) {
	event.Type, event.Model, event.ResponseID = events.Usage, fit(event.Model), fit(event.ResponseID)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.open && (event.ResponseID == "" || event.ResponseID != s.responseID) {
		s.nextStep()
	}
	s.stepped, s.open, s.responseID = true, false, event.ResponseID
	event.Step, event.Await = events.StepNumber(s.step), s.asking()
	s.emit(&event)
}

// ProviderError records a provider's refusal, such as a 402, for alerts.
func (s *Session) ProviderError(status int, limitSource string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.emit(&events.Event{Type: events.ProviderError, Status: events.Status(fmt.Sprint(status)), LimitSource: fit(limitSource)})
}

// End says that the session is over. Its cost is kept.
func (s *Session) End() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.agentID == "" {
		s.emit(&events.Event{Type: events.SessionEnd})
	}
}

// Stopped returns the stop that this turn has obeyed, or nil.
func (s *Session) Stopped() *StoppedError {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped == nil {
		return nil
	}
	return &StoppedError{s.stopped.Command}
}

// Observed reports whether the processor has told this turn to ask before it acts.
func (s *Session) Observed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inForce().Observe != nil
}

// inForce needs the lock, like asking and emit.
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
	e.Time, e.Tenant, e.KeyID = time.Now().UTC(), s.client.config.Tenant, s.keyID
	e.SessionID, e.AgentID, e.TurnID = s.id, s.agentID, s.turnID
	e.Await = e.Await && (s.client.config.FailClosed || s.client.emitter.Failure(s.id) == nil)
	if e.Await = s.client.emit(e) && e.Await; e.Await {
		s.pending = e.ID
	}
}

// verdict waits for the answer to an event, unless its id is empty, and returns it with the stop to obey.
func (s *Session) verdict(ctx context.Context, eventID string) (answer, stop *view.Entry, err error) {
	if eventID != "" {
		answer = s.await(ctx, eventID)
	}
	if stop = s.stop(ctx); ctx.Err() != nil || stop != nil || !s.client.config.FailClosed {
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
	return answer, nil, nil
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
// turn or the session has expired, so it is put to the processor once, with a turn that clears nothing.
func (s *Session) stop(ctx context.Context) *view.Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	stop := s.inForce().Stop()
	if stop == nil || stop.SessionID != s.id || s.working || stop.ID == s.confirmed ||
		stop.Scope == events.ScopeKey || stop.Scope == events.ScopeTenant || s.turnID != "" && stop.TurnID == s.turnID {
		return stop
	}
	s.confirmed = stop.ID
	probe := &events.Event{Type: events.Turn, Source: events.Retry, Await: true}
	if s.emit(probe); probe.Await {
		s.pending = ""
		s.mu.Unlock()
		answer := s.await(ctx, probe.ID)
		s.mu.Lock()
		if answer != nil && answer.Action != events.Stop {
			s.lapsed = stop.ID
		}
	}
	return s.inForce().Stop()
}
