package hook

import (
	"slices"

	"github.com/doomstop/doomstop/events"
)

// keptSteps is how many of a log's steps keep their labels.
const keptSteps = 32

// steps labels an agent's replies. Hooks are not told which reply a call belongs to, and the log
// that knows may be ahead of them or behind, so whichever hears of a step first gives the label.
type steps struct {
	Last int `json:"last"` // label given
	// Current is the step of the latest call that a hook was told of.
	Current  int  `json:"current"`
	Answered bool `json:"answered"` // one of its calls has ended
	Ended    bool `json:"ended"`
	// Waiting is a step that so far only the log has, and whose calls may be still to come.
	Waiting int          `json:"waiting"`
	Logged  []loggedStep `json:"logged"`
}

type loggedStep struct {
	InLog events.Step `json:"in_log"`
	Label int         `json:"label"`
}

// ofUnloggedCall returns the step of a call that the log does not have yet. Unless hooks mark
// the ends of steps, a call that comes after a result is taken for the next step's.
func (s *steps) ofUnloggedCall(marked bool) int {
	switch {
	case s.Waiting > s.Current:
		return s.Waiting
	case s.Current == 0 || s.Ended || s.Answered && !marked:
		s.Last++
		return s.Last
	}
	return s.Current
}

func (s *steps) enter(label int) {
	if label != s.Current {
		s.Current = label
		s.Answered = false
		s.Ended = false
	}
}

func (s *steps) endStep() {
	s.Ended = true
	s.Waiting = 0
}

// ofLogged returns the label of a log's step. One that has none takes the suggested label, or
// a new one if that is 0.
func (s *steps) ofLogged(inLog events.Step, suggested int) int {
	if i := slices.IndexFunc(s.Logged, func(l loggedStep) bool { return l.InLog == inLog }); i >= 0 {
		return s.Logged[i].Label
	}
	label := suggested
	if label == 0 {
		s.Last++
		label = s.Last
		s.Waiting = label
	}
	s.Logged = append(s.Logged[max(0, len(s.Logged)+1-keptSteps):], loggedStep{InLog: inLog, Label: label})
	return label
}
