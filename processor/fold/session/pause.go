package session

import (
	"cmp"
	"math/bits"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/rules"
	"github.com/doomstop/doomstop/processor/policy"
)

// A Pause is what the session fold needs to know of a circuit that is paused.
type Pause struct {
	events.Circuit
	// An automatic pause lets probes through from RetryAt, and lapses at Until. Both are Unix milliseconds.
	RetryAt  int64  `json:"retry_at,omitzero"`
	Until    int64  `json:"until,omitzero"`
	Shadow   bool   `json:"shadow,omitzero"`
	Evidence string `json:"evidence"`
	By       string `json:"by,omitzero"`
}

// CircuitCall is what a call or a result means to the circuit that it is in. The zero value is none.
type CircuitCall struct {
	events.Circuit
	// Spared says that the pause refused the call, or in shadow mode would have.
	Spared bool
	// Probe says that the pause let it through, to learn whether the tool works again.
	Probe bool
	// Looping says that a rule caught the call, so the session has a streak or a stop to be rid of
	// when a pause ends.
	Looping bool
	// NewlyFailing is set once for each session and window.
	NewlyFailing bool
}

// Sessions become free to probe in turns, each with twice as many as the one before. The fleet fold
// begins the next rest as soon as it has heard of a few probes, so that is about how many there are,
// in a fleet of any size, though no session knows of another.
const (
	probeTurns      = 12
	probeRampMillis = 3000
)

// mayProbe reports whether a session's turn has come.
func (p *Pause) mayProbe(sessionID string, clock int64) bool {
	if p.ByHand() {
		return false
	}
	lot := xxhash.Sum64String(strconv.FormatInt(p.RetryAt, 10) + sessionID)
	turn := int64(max(0, probeTurns-bits.LeadingZeros64(lot)))
	ramp := min(probeRampMillis, (p.Until-p.RetryAt)/2)
	return clock >= p.RetryAt+ramp*turn/probeTurns
}

// pauseOn returns the pause that the call at hand is under, or nil. An operator's comes first.
func (f *Folder) pauseOn(tool *policy.Tool) (found *Pause) {
	for i := range f.pauses {
		switch p := &f.pauses[i]; {
		case p.ByHand():
			return p
		case tool.Pause != nil && p.Calls == tool.Pause.Calls && f.clock < p.Until:
			found = p
		}
	}
	return found
}

// applyPauses follows the rules' verdict on a call.
func (f *Folder) applyPauses(tool *policy.Tool) {
	call := &f.out.Circuit
	pause := f.pauseOn(tool)
	switch {
	case pause != nil:
		call.Circuit = pause.Circuit
	case tool.Pause != nil:
		call.Circuit = events.Circuit{Tenant: f.e.Tenant, Tool: f.e.Tool, Calls: tool.Pause.Calls}
	default:
		return
	}
	call.Looping = f.verdicts[rules.Enforced].reason == events.DoomLoop
	if pause == nil {
		return
	}
	v := verdict{action: block, scope: events.ScopeCall, reason: events.ToolPaused, why: pause.Evidence}
	if pause.ByHand() {
		v.by = cmp.Or(pause.By, "an operator")
	} else {
		v.shadow = pause.Shadow || !f.settings.Enforce
	}
	ladder := &f.verdicts[v.enforcement()]
	switch {
	case ladder.action == stop:
	case pause.mayProbe(f.e.SessionID, f.clock):
		call.Probe = true
		// Or a tool on which every session has begun to loop could never be seen to recover.
		if ladder.action == block && !ladder.findRule().BeyondCalls {
			ladder.action = observe
		}
	case !f.e.Await && !v.shadow:
		// The call runs whatever is said. An observe makes even a runtime that knows no pauses ask next time.
		v.action = observe
		f.propose(v)
	default:
		call.Spared = true
		if ladder.reason == events.DoomLoop { // this block is its warning, so the ladder goes on to a stop
			f.agent.observed.Set(v.enforcement(), f.ordinal)
		}
		*ladder = v
	}
}

// noteCircuitResult says which circuit a call's result counts in.
func (f *Folder) noteCircuitResult(p *pending) {
	if p.circuit == 0 {
		return
	}
	pause := f.settings.Tool(p.tool).FindPause(p.circuit)
	if pause == nil {
		return
	}
	f.out.Circuit = CircuitCall{
		Circuit:      events.Circuit{Tenant: f.e.Tenant, Tool: p.tool, Calls: pause.Calls},
		NewlyFailing: f.out.Failed && f.isNewWithin(p.tool, uint64(pause.ID)<<1, pause.Window),
	}
}

// endPause lifts a session's stops for looping on a tool whose pause has ended, and ends its streaks
// of that tool, so that it can be called again. No cap begins again.
func (f *Folder) endPause(p *policy.Policy, s *State, o Order, clock int64) *Output {
	if s.blank() || s.Expired(clock) {
		f.begin(p, s, &events.Event{}, clock)
		return f.finish()
	}
	f.beginOrder(p, s, o, clock)
	onlyForTool := func(l *stopInForce) bool { return l != nil && l.tool == o.Unpaused && !l.findRule().BeyondCalls }
	for i := range s.roster.members {
		member := &s.roster.members[i]
		a := &member.agent
		l := &a.stop
		if a.id == "" {
			l = &s.stop
		}
		if onlyForTool(*l) {
			f.lift(l, a.id, events.PauseEnded)
		} else if !member.memory.HasStreakOf(o.Unpaused) {
			continue
		}
		a.observed = rules.Marks{}
		member.memory.Restart(false)
	}
	s.blocks.drop(func(c catch) bool { return c.tool == o.Unpaused })
	if s.catches.tool == o.Unpaused && s.stop == nil {
		s.catches.recovered = true
	}
	return f.finish()
}

// pauseMessage is written for the model.
func (v *verdict) pauseMessage() string {
	cause := "The tool is down for everyone, so it has been paused."
	if v.by != "" {
		cause = "An operator has paused the tool for everyone."
	}
	advice := cause + " Retrying now will not help. Do other work that does not need it, or report the problem to the user."
	if v.action == block {
		return "This call was not run. " + advice
	}
	return advice
}
