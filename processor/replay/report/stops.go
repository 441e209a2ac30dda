package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/doomstop/doomstop/events"
)

// Stop is one stop of a session or of a sub-agent, and what became of it.
type Stop struct {
	Command *events.Command
	// Ended says how the stop ended. It is empty while the stop is in force.
	Ended string
}

// Place says whom the stop was for, and at which step.
func (s *Stop) Place() string {
	c := s.Command
	place := "the session"
	if c.Scope == events.ScopeAgent {
		place = "sub-agent " + c.AgentID
	}
	if c.Step != "" {
		place += " at step " + string(c.Step)
	}
	return place
}

// State says whether the stop still holds.
func (s *Stop) State() string { return cmp.Or(s.Ended, "in force") }

// sameTarget reports whether a command is about what the stop stopped.
func (s *Stop) sameTarget(c *events.Command) bool {
	return s.Command.Scope == c.Scope && (c.Scope == events.ScopeSession || s.Command.AgentID == c.AgentID)
}

// noteStops follows the stops through an effect's commands. A stop is told again at each step, and
// is still one stop.
func (t *Timeline) noteStops(m *Effect) {
	if m.Expired {
		t.endStops("expired with the session", func(*Stop) bool { return true })
	}
	for _, c := range m.Commands {
		targeted := func(s *Stop) bool { return s.sameTarget(c) }
		switch c.Action {
		case events.Resume:
			t.endStops(lifted(c), targeted)
		case events.Stop:
			known := slices.ContainsFunc(t.Stops, func(s *Stop) bool {
				return s.Ended == "" && targeted(s) && s.Command.Reason == c.Reason
			})
			if !known {
				t.endStops("replaced by a later stop", targeted)
				t.makeRoomForStop()
				t.Stops = append(t.Stops, &Stop{Command: c})
			}
		}
	}
}

// maxStops is more than can be in force at once.
const maxStops = 2000

// makeRoomForStop drops the earliest stop that has ended, from a list that is full.
func (t *Timeline) makeRoomForStop() {
	i := slices.IndexFunc(t.Stops, func(s *Stop) bool { return s.Ended != "" })
	if len(t.Stops) >= maxStops && i >= 0 {
		t.Stops = slices.Delete(t.Stops, i, i+1)
	}
}

func (t *Timeline) endStops(how string, match func(*Stop) bool) {
	for _, s := range t.Stops {
		if s.Ended == "" && match(s) {
			s.Ended = how
		}
	}
}

func lifted(resume *events.Command) string {
	switch resume.Reason {
	case events.Operator:
		return fmt.Sprintf("resumed by %s: %s", cmp.Or(resume.By, "an operator"), resume.Why)
	case events.NewTurn:
		return "lifted by a new turn"
	case events.NewWindow:
		return "lifted by a new day"
	}
	return "lifted"
}
