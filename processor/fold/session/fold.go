package session

import (
	"cmp"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/coverage"
	"github.com/doomstop/doomstop/processor/fold/rules"
	"github.com/doomstop/doomstop/processor/fold/spans"
	"github.com/doomstop/doomstop/processor/policy"
)

// Output is what one event caused. It is valid until the Folder's next call.
type Output struct {
	Commands []events.Command

	Repeat  bool // the event was seen before, so it counts for nothing
	Expired bool // the session had been idle too long, and began again
	NewStep bool
	// StepNumber counts the steps of the event's agent, through the event's own. It is 0 outside a step.
	StepNumber int64
	Streak     int // of a tool call
	// Counts has each rule's count at this event, by the rule's index, whatever its rungs.
	Counts [rules.Number]int64

	// What the fleet fold counts.
	Spend     events.Money // added by this event
	BYOKSpend events.Money // part of Spend
	Tokens    policy.TokenCounts
	// Spend is Estimated if it is Unpriced, for want of a price of UnpricedModel, or Unreported.
	Estimated     bool
	Unpriced      bool
	UnpricedModel string
	Unreported    bool
	// OtherModels are the shares of Spend at other models than the event's.
	OtherModels []policy.Share

	// Coverage is what the event shows and lacks, of the traffic of the key KeyID.
	Coverage coverage.Counts
	KeyID    string

	// The session after this event: its whole cost, and its latest model and tool.
	Cost        events.Money
	Model       string
	SessionTool string

	// Caught is the strongest new observe, block or stop, or what shadow mode would have done.
	Caught  events.Action
	Stopped bool // a new stop is in force
	Stop    Stop // which one

	Tool      string // that gave this result, or was blocked
	Succeeded bool
	Failed    bool
	// NewlyFailing and NewlyLooping are set once per session, tool and alert window.
	NewlyFailing bool
	NewlyLooping bool

	Circuit CircuitCall
}

// A Folder holds only scratch space, so any Folder gives the same result. The zero value is ready.
type Folder struct {
	out          Output
	watcher      rules.Watcher
	canonical    jsontext.Value
	canonicalKey jsontext.Value
	traced       events.Event // the event at hand, as its session's spans have placed it
	spendLine    []byte
	atHand
}

// atHand is the event being folded, and what has been worked out about it.
type atHand struct {
	policy     *policy.Policy
	settings   *policy.Settings
	s          *State
	e          *events.Event
	clock      int64
	at         int64 // the event's time
	idleMillis int64 // since the session's previous event

	pauses    []Pause // of its tool
	member    *member
	agent     *agent
	watching  bool           // the watcher has begun on it
	step      *step          // nil if it belongs to none
	ordinal   int64          // of that step
	arguments jsontext.Value // of its call, in canonical form
	identity  jsontext.Value // of its call, if known
	verdicts  [2]verdict     // for each enforcement
	claimed   bool           // it is noted as a cause of commands
}

// Fold applies one decoded event to its session. The clock, in Unix milliseconds, drives
// expiry and cost windows and must never go back; the event's own time only paces its calls.
func (f *Folder) Fold(p *policy.Policy, s *State, e *events.Event, clock int64) *Output {
	return f.FoldUnder(nil, p, s, e, clock)
}

// FoldUnder is Fold for an event whose tool may be paused.
func (f *Folder) FoldUnder(pauses []Pause, p *policy.Policy, s *State, e *events.Event, clock int64) *Output {
	f.begin(p, s, e, clock)
	f.pauses = pauses
	if e.Type == events.Ping {
		f.cover()
		f.answerPing()
		return &f.out
	}
	f.expire()
	id := xxhash.Sum64String(e.ID)
	if e.ID != "" && s.ids.Has(id) {
		f.out.Repeat = true
		f.answerAgain(id)
		return f.finish()
	}
	f.keepAlive()
	if e.Span != nil && !f.admitSpan() {
		f.out.Repeat = true
		return f.finish()
	}
	if f.seenByAnotherWay() {
		f.out.Repeat = true
		f.answerPing()
		return f.finish()
	}
	s.folded++
	if e.KeyID != events.Default || s.keys.latest == "" {
		s.keys.use(e.KeyID)
	}
	if strings.HasPrefix(e.SessionID, events.Unattached) {
		f.foldUnattached(id)
		f.cover()
		return f.finish()
	}
	f.fold()
	f.cover()
	f.noteSpending()
	if e.ID != "" {
		f.remember(id)
	}
	return f.finish()
}

func (f *Folder) begin(p *policy.Policy, s *State, e *events.Event, clock int64) {
	f.out = Output{Commands: f.out.Commands[:0]}
	f.atHand = atHand{policy: p, settings: p.For(e.Tenant), s: s, e: e, clock: clock, at: clock}
	if !e.Time.IsZero() {
		f.at = e.Time.UnixMilli()
	}
}

func (f *Folder) finish() *Output {
	f.out.Cost = events.Money(f.s.cost.total)
	f.out.Model = f.s.models.latest
	f.out.SessionTool = f.s.tool
	return &f.out
}

func (f *Folder) expire() {
	if f.s.Expired(f.clock) {
		*f.s = f.s.nextLife(f.clock)
		f.out.Expired = true
	}
}

// admitSpan reports whether an event from a trace tells something new.
func (f *Folder) admitSpan() bool {
	if f.s.spans == nil {
		f.s.spans = new(spans.Memory)
	}
	f.traced = *f.e
	f.e = &f.traced
	return f.s.spans.Admit(f.e)
}

func (f *Folder) foldUnattached(id uint64) {
	if f.e.Type == events.Usage {
		f.charge()
	}
	if f.e.ID != "" {
		f.s.ids.Push(id, keepUnattachedIDs)
	}
}

func (f *Folder) keepAlive() {
	if f.clock > 0 { // a file may have no times at all
		f.s.began = cmp.Or(f.s.began, f.clock)
		f.idleMillis = f.clock - cmp.Or(f.s.active, f.clock)
		f.s.active = f.clock
		f.s.blocks.dropOld(f.clock)
		f.s.expires = f.clock + f.settings.SessionTTL.Milliseconds()
	}
}

// ForgetTimes undoes what the clock has done to the session, for a caller whose clock proves to have
// been wrong. The next event dates it afresh.
func (s *State) ForgetTimes() {
	s.began = 0
	s.active = 0
	s.expires = 0
	s.day = 0
}

func (f *Folder) fold() {
	s := f.s
	f.rollDay()
	f.member = s.roster.activate(f.agentID(), s.folded)
	f.agent = &f.member.agent
	f.countAgent()

	switch f.e.Type {
	case events.Turn:
		f.turn()
	case events.Usage:
		f.findStep()
		f.charge()
	case events.Text:
		f.findStep()
	case events.ToolCall:
		f.findStep()
		s.toolCalls++
		s.tool = f.e.Tool
	case events.ToolResult:
		f.result()
	case events.SessionEnd:
		f.noteEnd()
	case events.Compaction:
		if !f.settings.Strict {
			f.agent.interrupted = true
			f.watch().Compaction()
		}
	}

	f.out.StepNumber = f.ordinal
	if f.out.NewStep || f.e.Type == events.Turn {
		s.ended = false
	}

	// A stopped sub-agent still spends the session's money, so session caps come first.
	if s.stop == nil {
		f.checkCaps()
	}
	if f.verdicts[rules.Enforced].action != stop {
		if l := s.stopOn(f.agent); l != nil {
			f.stopAgain(l)
		} else if f.step != nil {
			f.applyRules()
		}
	}
	if f.watching && f.watcher.Progressed {
		f.noteProgress()
	}
	f.publish()
}

func (f *Folder) noteProgress() {
	s, a := f.s, f.agent
	s.noteRecovery(a, events.DoomLoop)
	s.noteRecovery(a, events.ToolPaused)
	a.progressed = s.folded
	if a.id != "" && !f.watcher.Helped { // or two that wait for each other would do so for ever
		s.subAgentProgressed = s.folded
	}
}

// help says whether a sub-agent has made progress since the agent at hand did.
func (f *Folder) help() rules.Help {
	switch {
	case f.s.subAgentProgressed <= f.agent.progressed:
		return rules.NoHelp
	case f.agent.id == "":
		return rules.ChildProgressed
	}
	return rules.PeerProgressed
}

// watch returns the watcher of the agent's rules.
func (f *Folder) watch() *rules.Watcher {
	if !f.watching {
		f.watching = true
		f.watcher.Begin(&f.member.memory, f.at, f.s.roster.crowded())
	}
	return &f.watcher
}

// applyRules judges an event that is part of a step.
func (f *Folder) applyRules() {
	if f.out.NewStep && f.agent.interrupted && !f.settings.Strict {
		f.agent.interrupted = false
		f.watch().Resume(f.ordinal)
	}
	if f.e.Type == events.Text && !f.settings.Strict {
		f.watch().Text(f.e, f.ordinal)
	}
	if f.e.Type == events.ToolCall {
		f.call()
	} else if f.watching {
		f.judge(f.settings.AnyTool())
	}
}
