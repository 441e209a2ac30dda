package session

import (
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/state/codec"
)

// unattended is what a session has spent since a person's last prompt. It counts only while the
// policy caps it, so a session that is older than the cap is not stopped for what it spent before.
type unattended struct {
	cost        events.Money
	granted     events.Money // by operators, since that prompt
	warned      bool         // that the cap is getting near
	capWarnings capSet       // given in this turn
}

func (u *unattended) walk(c *codec.Codec) {
	c.Ints((*int64)(&u.cost), (*int64)(&u.granted))
	c.Bools(&u.warned)
	c.Byte((*byte)(&u.capWarnings))
}

// attend takes a person's prompt to the root agent. A schedule, a retry or another agent could
// repeat for ever, and so could a message that may be a tool's result.
func (f *Folder) attend() {
	s := f.s
	if f.e.Source != events.Human || f.agent.id != "" {
		return
	}
	s.unattended = unattended{}
	if s.catches.verdict.rule == events.UnattendedCost {
		s.catches.recovered = true
	}
	if s.stop != nil && s.stop.rule == events.UnattendedCost {
		f.lift(&s.stop, "", events.NewTurn)
	}
}

// grant raises both caps on cost.
func (s *State) grant(amount events.Money) {
	if amount == 0 {
		return
	}
	s.granted = events.Sum(s.granted, amount)
	s.costWarned = false
	s.unattended.granted = events.Sum(s.unattended.granted, amount)
	s.unattended.warned = false
	s.unattended.capWarnings = 0
}
