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

// StrayResult takes a result whose call was forgotten or is still to come. It cannot be shown to be
// nothing new, so a success is progress.
func (w *Watcher) StrayResult(e *events.Event, latestStep int64) {
	w.heard(e.Status)
	if e.Status == events.OK {
		w.progress(latestStep, w.memory.rounds.count, false)
	}
}

// Result takes the result of a call of this tool.
func (w *Watcher) Result(e *events.Event, tool string, t Ticket) {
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
	m.output = w.outcomes.Hash(e)
	if w.memory.inherited {
		w.preferVersion1Hash(e)
	}
	if e.Status == events.OK {
		w.succeeded(e, s)
	} else {
		w.failed(s)
	}
}

func (w *Watcher) succeeded(e *events.Event, s *streak) {
	m := &w.moment
	s.succeeded = true
	s.failing = 0
	m.news = w.judgeSuccess(e)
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
