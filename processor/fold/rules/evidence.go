package rules

import "github.com/doomstop/doomstop/events"

// Unknown is never equal. Whatever could not be read or paired is evidence of nothing, and this file
// is where it is set aside: the call loses its identity, or the result its output. No rule needs to
// know why, since none counts a call without an identity or a result without an output as a repeat.

// identityOf returns the identity of a call, or nil if nothing can be learnt from comparing it. An
// agent that never reports results is judged by its calls alone. But where results come, one that
// cannot be tied to its call may have been new.
func (m *Memory) identityOf(c *Call) []byte {
	if m.reportsResults && !c.HasID {
		return nil
	}
	return c.Identity
}

// outputOf returns the hash of a result's output, or NoOutput if that may be another call's.
func (w *Watcher) outputOf(e *events.Event, t *Ticket) uint64 {
	if t.Ambiguous {
		return events.NoOutput
	}
	return w.outcomes.Hash(e)
}

// mayBeNew reports whether too little is known of the success at hand to show that it was not new.
func (in *input) mayBeNew() bool { return in.output == events.NoOutput || in.call == 0 }

// StrayResult takes a result whose call was forgotten or is still to come. It cannot be shown to be
// nothing new, so a success is progress.
func (w *Watcher) StrayResult(e *events.Event, latestStep int64) {
	w.heard(e.Status)
	if e.Status == events.OK {
		w.progress(latestStep, w.memory.rounds.count, false)
	}
}
