package session

import (
	"cmp"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

// Output is what one event caused. It is valid until the Folder's next call.
type Output struct {
	Commands []events.Command

	Repeat  bool // the event's id was seen before, so nothing changed
	Expired bool // the session had been idle too long, and began again
	NewStep bool
	Streak  int // of a tool call

	// What the fleet fold counts.
	Spend, BYOKSpend events.Money // added by this event; BYOKSpend is part of Spend
	Unpriced         bool
	Stopped          bool         // a new stop is in force
	Stop             Stop         // which one
	Cost             events.Money // what the session had cost by then
	Tool             string       // that gave this result, or was blocked
	Succeeded        bool
	Failed           bool
	// NewlyFailing and NewlyLooping are set once per session, tool and alert window.
	NewlyFailing, NewlyLooping bool
}

// A Folder holds only scratch space, so any Folder gives the same result. The zero value is ready.
type Folder struct {
	out       Output
	outcomes  events.Outcomes
	canonical jsontext.Value
	loose     []byte

	// The event at hand.
	policy   *policy.Policy
	settings *policy.Settings
	s        *State
	e        *events.Event
	clock    int64
	at       int64          // the event's time
	identity jsontext.Value // of its call, if known
	verdicts [enforcements]verdict
}

// Fold applies one decoded event to its session. The clock, in Unix milliseconds, drives
// expiry and cost windows and must never go back; the event's own time only paces its calls.
func (f *Folder) Fold(p *policy.Policy, s *State, e *events.Event, clock int64) *Output {
	f.begin(p, s, e, clock)
	id := xxhash.Sum64String(e.ID)
	if e.ID != "" && s.ids.has(id) {
		f.out.Repeat = true
		f.answerAgain(id)
		return &f.out
	}
	f.keepAlive()
	s.folded++
	if e.KeyID != events.Default || s.keyID == "" {
		s.keyID = e.KeyID
	}
	f.fold()
	if e.ID != "" {
		f.remember(id)
	}
	return &f.out
}

func (f *Folder) begin(p *policy.Policy, s *State, e *events.Event, clock int64) {
	f.policy, f.settings, f.s, f.e, f.clock, f.at = p, p.For(e.Tenant), s, e, clock, clock
	f.out, f.identity, f.verdicts = Output{Commands: f.out.Commands[:0]}, nil, [enforcements]verdict{}
	if !e.Time.IsZero() {
		f.at = e.Time.UnixMilli()
	}
	if s.Expired(clock) {
		*s, f.out.Expired = State{}, true
	}
}

func (f *Folder) keepAlive() {
	if f.clock > 0 { // a file may have no times at all
		f.s.active = f.clock
		f.s.began, f.s.expires = cmp.Or(f.s.began, f.clock), f.clock+f.settings.SessionTTL.Milliseconds()
	}
}

func (f *Folder) fold() {
	s, e := f.s, f.e
	f.rollDay()
	a := s.activate(f.agentID())
	f.countAgent(a)

	var current *step
	var ordinal int64
	switch e.Type {
	case events.Turn:
		f.turn(a)
	case events.Usage:
		current, ordinal = f.step(a)
		f.charge()
	case events.ToolCall:
		current, ordinal = f.step(a)
		s.toolCalls++
	case events.ToolResult:
		f.result(a)
	}

	// A stopped sub-agent still spends the session's money, so session caps come first.
	if s.stop == nil {
		f.checkCaps(a)
	}
	if f.verdicts[enforced].action != stop {
		if l := s.stopOn(a); l != nil {
			f.verdicts = [enforcements]verdict{}
			f.stopAgain(l, a, current)
		} else if e.Type == events.ToolCall {
			f.call(a, current, ordinal)
		}
	}
	f.publish(a, current)
}

// agentID is the event's, except that a result belongs to whoever made the call.
func (f *Folder) agentID() string {
	if f.e.Type == events.ToolResult {
		if i := f.findPending(); i >= 0 {
			for j := range f.s.agents {
				if id := f.s.agents[j].id; agentHash(id) == f.s.pending[i].agent {
					return id
				}
			}
		}
	}
	return f.e.AgentID
}

func agentHash(id string) uint64 {
	if id == "" {
		return 0
	}
	return xxhash.Sum64String(id)
}

// step finds or begins the step of the event. It returns nil for the usage of a forgotten one.
func (f *Folder) step(a *agent) (*step, int64) {
	label, usage := xxhash.Sum64String(string(f.e.Step)), f.e.Type == events.Usage
	i := a.labels.index(label)
	if i < 0 {
		// While steps older than the table still lack their usage, an unknown label may be one of them.
		if usage && a.forgottenWithoutUsage() > 0 {
			a.usageSteps++
			return nil, 0
		}
		a.recent = push(a.recent, 0, keepSteps)
		a.labels.push(label, keepSteps)
		a.ordinal++
		a.turnSteps++
		f.s.steps++
		f.out.NewStep = true
		i = len(a.recent) - 1
	}
	current := &a.recent[i]
	if usage && current.mark(hasUsage) {
		a.usageSteps++
	}
	return current, a.ordinal - int64(len(a.recent)-1-i)
}

func (a *agent) forgottenWithoutUsage() int64 {
	lacking := a.turnSteps - a.usageSteps
	for i := range a.recent {
		if !a.recent[i].is(hasUsage) {
			lacking--
		}
	}
	return lacking
}

func (f *Folder) turn(a *agent) {
	s := f.s
	// Labels may start again, so no usage can be matched to an earlier step.
	a.recent, a.labels, a.usageSteps = a.recent[:0], a.labels[:0], a.turnSteps
	if !f.e.Source.Fresh() {
		return
	}
	calls := a.calls
	a.restart()
	if f.settings.Strict {
		a.calls = calls
	}
	own := agentHash(a.id)
	s.pending = slices.DeleteFunc(s.pending, func(p pending) bool { return p.agent == own })
	f.lift(&a.stop, a.id, events.NewTurn)
	if a.id != "" {
		return
	}
	s.capWarnings = 0
	if s.stop != nil && (s.stop.reason == events.DoomLoop || s.stop.reason == events.MaxSteps) {
		f.lift(&s.stop, "", events.NewTurn)
	}
	if f.settings.MaxCostWindow == policy.PerTurn {
		f.newCostWindow(events.NewTurn)
	}
}

// restart forgets an agent's streaks and step count.
func (a *agent) restart() {
	*a = agent{id: a.id, ordinal: a.ordinal, recent: a.recent, labels: a.labels, stop: a.stop, stepsAfterStop: a.stepsAfterStop}
}
