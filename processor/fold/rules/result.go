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
		w.moment.firstResult = !memory.reportsResults && memory.unanswered.count == 1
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
	m := &w.moment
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
	s.slow = m.at-s.at >= waitMillis

	m.step = t.Step
	m.round = cmp.Or(t.round, w.memory.rounds.count) // version 1 numbered no rounds
	m.tool = xxhash.Sum64String(tool)
	m.call = t.Call
	m.polling = t.polling
	m.exempt = t.exempt
	m.argumentBytes = t.size
	m.uncounted = t.uncounted
	m.respelled = s.respelled != 0
	m.expected = t.expected
	m.browsing = t.browsing
	m.output = w.outputOf(e, &t)
	if w.memory.inherited && !t.Ambiguous {
		w.preferVersion1Hash(e)
	}
	if e.Status == events.OK {
		w.succeeded(e, s, help)
	} else {
		w.failed(s)
	}
	w.memory.rolesMatter = w.memory.rolesMatter || m.hadBefore
}

func (w *Watcher) succeeded(e *events.Event, s *streak, help Help) {
	m := &w.moment
	s.succeeded = true
	s.failing = 0
	m.news = w.judgeSuccess(e)
	// An agent that waits for others hears the same each time, and their progress is its own.
	waitsForOthers := help == ChildProgressed || help == PeerProgressed && (m.polling || s.sleeps)
	if waitsForOthers && m.news == known {
		m.news = fresh
		w.Helped = true
	}
	m.hadBefore = m.news == known
	w.show(answered)
	if m.news == stale {
		w.memory.endHarmlessStreaks(s, m.step)
	}
	if m.news == fresh || m.news == foundNothing {
		forgotten := w.memory.seen.forgotten
		w.progress(m.step, m.round, forgotten.Has(successOf(m.call, m.output)) || forgotten.Has(m.output))
	}
}

func (w *Watcher) failed(s *streak) {
	m := &w.moment
	if s.succeeded {
		s.succeeded = false
		s.failing = 1
	}
	if m.output != events.NoOutput {
		outcome := failureOf(m.call, m.output)
		m.hadBefore = !w.firstTime(outcome) || w.memory.seen.forgotten.Has(outcome)
		// An error that quotes the arguments differs with each spelling, and that is no news.
		if !m.hadBefore && !m.respelled {
			s.restart()
		}
	}
	m.news = failure
	w.show(answered)
}
