package doomstop

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/view"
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
	agent
	idPrefix string // of its events

	// The rest is guarded by turn.mu.
	step       int
	stepped    bool      // Step or Usage marks the steps; otherwise each call is one
	open       bool      // Step began a step that has no usage yet
	responseID string    // of the step's usage
	pending    string    // the latest awaited event that nobody has waited for
	askedAt    time.Time // through Kafka, whether it is stopped; zero unless that question is open
	guidance   Guidance
	advisedTo  int64 // past the offset of the latest observe whose advice was handed out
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
	told      []string // the action and the cause of each notice that has been logged
	// confirmed and lapsed are stops of earlier turns that the processor has been asked about.
	confirmed, lapsed string
}

// Guidance is what a policy's steer and escalate rungs ask of one step. It is usually empty.
type Guidance struct {
	// Advice is a message for the model. Add it to the history, after the tool results.
	Advice string
	// Model replaces the usual one, for this step only.
	Model string
}

// Session opens a session and begins a turn. It never waits.
func (c *Client) Session(options SessionOptions) *Session {
	s := &Session{
		client: c,
		turn:   new(turn),
		agent: agent{
			keyID:     fit(cmp.Or(options.KeyID, c.config.KeyID)),
			sessionID: fit(cmp.Or(options.ID, c.newID())),
			agentID:   fit(options.AgentID),
		},
	}
	s.begin(options.Source, options.ID == "")
	return s
}

// Agent begins a sub-agent's turn. It has its own streaks and steps, and shares the session's cost.
func (s *Session) Agent(id string) *Session {
	child := &Session{client: s.client, turn: s.turn, agent: s.agent}
	child.agentID = fit(cmp.Or(id, s.client.newID()))
	s.mu.Lock()
	known := !s.inForce().Unknown
	s.mu.Unlock()
	child.begin(events.Agent, known && id == "")
	return child
}

// begin starts the first turn. Nobody can have stopped an agent that is brand new.
func (s *Session) begin(source events.Source, brandNew bool) {
	if brandNew {
		s.client.view.Vouch(view.Subject{Tenant: s.client.config.Tenant, SessionID: s.sessionID, AgentID: s.agentID})
	}
	s.idPrefix = s.client.newID() + "-"
	s.Turn(source)
}

// ID is the session's id.
func (s *Session) ID() string { return s.sessionID }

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
	s.client.way.distrust(s.agent)
	s.emit(&events.Event{Type: events.Turn, Source: source, Await: s.asking()})
}

// Step is called before each model request. If final is true, make the request with the tool
// choice none, and Stopped says why. The error is a *StoppedError, ErrUnavailable or ctx's.
func (s *Session) Step(ctx context.Context) (final bool, err error) {
	s.learn(ctx)
	s.mu.Lock()
	pending := s.takePending()
	s.mu.Unlock()
	_, stop, err := s.verdict(ctx, pending)
	if err != nil {
		return false, err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = stop
	s.guidance = Guidance{}
	if stop != nil && (!stop.FinalResponse() || !s.working || s.wrappedUp) {
		return false, newStoppedError(stop.Command)
	}
	s.nextStep()
	s.stepped = true
	s.open = true
	s.wrappedUp = stop != nil
	if stop == nil {
		s.guidance = s.takeGuidance()
	}
	return stop != nil, nil
}

func (s *Session) nextStep() {
	s.step++
	s.working = true
	s.responseID = ""
}

// takeGuidance uses each observe once, and none that another Session drew.
func (s *Session) takeGuidance() (guidance Guidance) {
	var advice []string
	from := s.advisedTo
	for _, observe := range s.inForce().Advice {
		if observe.Offset < from || !strings.HasPrefix(observe.EventID, s.idPrefix) {
			continue
		}
		s.advisedTo = max(s.advisedTo, observe.Offset+1)
		if observe.Advice != "" && !slices.Contains(advice, observe.Advice) {
			advice = append(advice, observe.Advice)
		}
		guidance.Model = cmp.Or(observe.Model, guidance.Model)
	}
	guidance.Advice = strings.Join(advice, "\n\n")
	return guidance
}

// Guidance returns what is asked of the step that Step has just begun.
func (s *Session) Guidance() Guidance {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.guidance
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
	return newStoppedError(s.stopped.Command)
}

// Observed reports whether the processor has told this turn to ask before it acts.
func (s *Session) Observed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inForce().Observe != nil
}
