package rules

import (
	"cmp"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events"
)

// scratch is the room that a Watcher reuses.
type scratch struct {
	outcomes events.Outcomes
	loose    []byte
	lines    []byte
}

// heard notes that the runtime has answered a call, if only to say that it did not run it.
func (w *Watcher) heard(status events.Status) {
	memory := w.memory
	if status != events.Blocked {
		w.input.firstResult = !memory.reportsResults && memory.unanswered.count == 1
		memory.reportsResults = true
	}
	memory.unanswered.count = 0
}

// Help is what the other agents of a session have done since an agent's last progress.
type Help uint8

const (
	NoHelp Help = iota
	// ChildProgressed: it is the root, and a sub-agent has made progress.
	ChildProgressed
	// PeerProgressed: it is a sub-agent, and another has, which may be its child.
	PeerProgressed
)

// Result takes the result of a call of this tool.
func (w *Watcher) Result(e *events.Event, tool string, t Ticket, help Help) {
	w.heard(e.Status)
	in := &w.input
	s := &streak{}
	if i := w.memory.findStreak(t.Call); i >= 0 {
		s = &w.memory.streaks[i]
	}
	if t.Step >= s.step {
		s.waiting = false
	}
	if e.Status == events.Blocked {
		return
	}
	s.slow = in.at-s.at >= waitMillis

	in.step = t.Step
	in.round = cmp.Or(t.round, w.memory.rounds.count) // version 1 numbered no rounds
	in.tool = xxhash.Sum64String(tool)
	in.call = t.Call
	in.polling = t.polling
	in.exempt = t.exempt
	in.argumentBytes = t.size
	in.uncounted = t.uncounted
	in.respelled = s.respelled != 0
	in.expected = t.expected
	in.browsing = t.browsing
	in.output = w.outputOf(e, &t)
	if w.memory.inherited && !t.Ambiguous {
		w.preferVersion1Hash(e)
	}
	if e.Status == events.OK {
		w.succeeded(e, s, help)
	} else {
		w.failed(s)
	}
	w.memory.rolesMatter = w.memory.rolesMatter || in.hadBefore
}

func (w *Watcher) succeeded(e *events.Event, s *streak, help Help) {
	in := &w.input
	s.succeeded = true
	s.failing = 0
	in.news = w.judgeSuccess(e)
	// An agent that waits for others hears the same each time, and their progress is its own.
	waitsForPeer := help == PeerProgressed && (in.polling || s.sleeps)
	waitsForOthers := help == ChildProgressed || waitsForPeer
	if waitsForOthers && in.news == known {
		in.news = fresh
		w.Helped = true
	}
	in.hadBefore = in.news == known
	w.show(answered)
	if in.news == stale {
		w.memory.endHarmlessStreaks(s, in.step)
	}
	if in.news == fresh || in.news == foundNothing {
		forgotten := w.memory.seen.forgotten
		w.progress(in.step, in.round, forgotten.Has(successOf(in.call, in.output)) || forgotten.Has(in.output))
	}
}

func (w *Watcher) failed(s *streak) {
	in := &w.input
	if s.succeeded {
		s.succeeded = false
		s.failing = 1
	}
	if in.output != events.NoOutput {
		outcome := failureOf(in.call, in.output)
		in.hadBefore = !w.firstTime(outcome) || w.memory.seen.forgotten.Has(outcome)
		// An error that quotes the arguments differs with each spelling, and that is no news.
		if !in.hadBefore && !in.respelled {
			s.restart()
		}
	}
	in.news = failure
	w.show(answered)
}
