package hook

import (
	"slices"

	"github.com/doomstop/doomstop/events"
)

// keptSteps is how many steps are remembered while the hooks and the log catch up with each other.
const keptSteps = 32

// steps labels an agent's replies. Hooks are not told which reply a call belongs to, and the log
// that knows may be ahead of them or behind, so whichever hears of a step first gives the label.
//
// The count stays exact however far the log lags, because labels and the log's steps are paired
// one to one: no label goes to two of the log's steps, and the log makes no new label while one
// that a hook gave has no step.
type steps struct {
	Last int `json:"last"` // label given
	// Current is the step of the latest call that a hook was told of.
	Current  int  `json:"current"`
	Answered bool `json:"answered"` // one of its calls has ended
	Ended    bool `json:"ended"`
	// Waiting is a step that the log had first and has not shown to be over, so that more of its
	// calls may be still to come.
	Waiting int          `json:"waiting"`
	Logged  []loggedStep `json:"logged"`
	// Unlogged are the labels that hooks gave to steps which the log has yet to show, oldest first.
	Unlogged []int `json:"unlogged"`
}

type loggedStep struct {
	InLog events.Step `json:"in_log"`
	Label int         `json:"label"`
}

// ofUnloggedCall returns the step of a call that the log does not have yet. continues says
// whether the current step goes on, although one of its calls has ended.
func (s *steps) ofUnloggedCall(continues bool) int {
	switch {
	case s.Waiting > s.Current:
		return s.Waiting
	case s.Current == 0 || s.Ended || s.Answered && !continues:
		s.Last++
		s.Unlogged = appendRecent(s.Unlogged, s.Last, keptSteps)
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

// labelOf returns the label of a log's step, or 0 if it has none yet.
func (s *steps) labelOf(inLog events.Step) int {
	if i := slices.IndexFunc(s.Logged, func(l loggedStep) bool { return l.InLog == inLog }); i >= 0 {
		return s.Logged[i].Label
	}
	return 0
}

// pair notes that a log's step holds a call to which a hook gave that label.
func (s *steps) pair(inLog events.Step, label int) {
	if s.labelOf(inLog) != 0 {
		return
	}
	if slices.ContainsFunc(s.Logged, func(l loggedStep) bool { return l.Label == label }) {
		s.ofLogged(inLog) // the call was taken for a part of another step
		return
	}
	// The log is in order, so it will never show the steps before this one.
	s.Unlogged = slices.DeleteFunc(s.Unlogged, func(earlier int) bool { return earlier <= label })
	s.Logged = appendRecent(s.Logged, loggedStep{InLog: inLog, Label: label}, keptSteps)
}

// ofLogged returns the label of a log's step. The log writes a reply in pieces, so a step that
// has shown no call so far may still be one that the hooks have labelled.
func (s *steps) ofLogged(inLog events.Step) int {
	label := s.labelOf(inLog)
	switch {
	case label != 0:
		return label
	case len(s.Unlogged) > 0:
		label = s.Unlogged[0]
		s.Unlogged = s.Unlogged[1:]
	default:
		s.Last++
		label = s.Last
	}
	s.Waiting = label
	s.Logged = appendRecent(s.Logged, loggedStep{InLog: inLog, Label: label}, keptSteps)
	return label
}

// appendRecent appends to a list that keeps only its latest items.
func appendRecent[T any](list []T, item T, kept int) []T {
	return append(list[max(0, len(list)+1-kept):], item)
}
