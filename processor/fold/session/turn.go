package session

import (
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

// A stop leaves a final reply with no action in it, to which a framework answers at once, with a long
// complaint that is new. What a person sends is short, or takes a while.
const (
	typedBytes   = 200
	typingMillis = 10_000
)

func (f *Folder) turn() {
	a, source := f.agent, f.e.Source
	a.forgetLabels()
	f.attend()
	// Strict mode reads no results, so it has no use for a message that may be one.
	if source.Fresh() || source == events.Unknown && f.settings.Strict {
		f.member.restart(f.settings.Strict)
		a.pending = a.pending[:0]
		f.endStops(events.DoomLoop, events.MaxSteps)
		f.restartSessionCaps()
		return
	}
	a.interrupted = true
	if source == events.Unknown {
		f.unknownTurn()
		return
	}
	subAgents := 0
	if a.id == "" {
		subAgents = f.s.roster.subAgents()
	}
	f.watch().Turn(source, subAgents)
	if hasMessage := len(f.e.Output) > 0 || f.e.OutputHash != ""; hasMessage && !f.settings.Strict {
		f.readMessage()
	}
}

// unknownTurn takes a message that may be a person's or a result. It starts the caps again, as a
// person's would, and is left to the rules, as a result would be.
func (f *Folder) unknownTurn() {
	f.agent.restartSteps()
	isNew, size := f.readMessage()
	likeAPersons := size <= typedBytes || f.idleMillis >= typingMillis
	if isNew && likeAPersons {
		f.endStops(events.DoomLoop)
	}
	f.endStops(events.MaxSteps)
	f.restartSessionCaps()
}

// readMessage shows the rules the message that began the turn, and returns its size and whether it is new.
// If calls of the latest step still have no result, it is theirs.
func (f *Folder) readMessage() (isNew bool, size int) {
	a := f.agent
	result := *f.e
	result.Status = events.OK // a failure cannot be told from a success
	isResult := false
	a.pending = slices.DeleteFunc(a.pending, func(p pending) bool {
		if p.Step != a.ordinal {
			return false
		}
		isResult = true
		f.watch().Result(&result, p.tool, p.Ticket, f.help())
		return true
	})
	return f.watch().Message(f.e, a.ordinal, isResult)
}

// endStops lifts the agent's stop if it has one of these reasons, and likewise the root's on the session.
func (f *Folder) endStops(reasons ...events.Reason) {
	s, a := f.s, f.agent
	for _, reason := range reasons {
		s.noteRecovery(a, reason)
	}
	if a.stop != nil && slices.Contains(reasons, a.stop.reason) {
		f.lift(&a.stop, a.id, events.NewTurn)
	}
	if a.id == "" && s.stop != nil && slices.Contains(reasons, s.stop.reason) {
		f.lift(&s.stop, "", events.NewTurn)
	}
}

func (f *Folder) restartSessionCaps() {
	if f.agent.id != "" {
		return
	}
	f.s.capWarnings = 0
	f.s.unattended.capWarnings = 0
	f.s.roster.returns = 0
	if f.settings.MaxCostWindow == policy.PerTurn {
		f.newCostWindow(events.NewTurn)
	}
}
