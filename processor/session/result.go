package session

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events"
)

// pending is a call that has no result yet.
type pending struct {
	id, agent uint64
	call      uint64 // 0 if it had no arguments
	tool      string
	step      int64
	uncounted bool // its error counts toward no rule
}

// report is when the fleet was last told of a tool's trouble in this session.
type report struct {
	hash uint64
	at   int64
}

// findPending prefers a call by the event's agent, and then the latest.
func (f *Folder) findPending() int {
	id, own, found := xxhash.Sum64String(f.e.CallID), agentHash(f.e.AgentID), -1
	for i := range f.s.pending {
		if p := &f.s.pending[i]; p.id == id && p.agent == own {
			return i
		} else if p.id == id {
			found = i
		}
	}
	return found
}

func (f *Folder) result(a *agent) {
	s, status := f.s, f.e.Status
	if status != events.Blocked {
		if !s.reportsResults && a.unanswered == 1 && len(a.recent) > 0 {
			// The first call was taken for progress, before it was known that results would come.
			a.stalled = 1
			a.recent[len(a.recent)-1].mark(stalling)
		}
		s.reportsResults, a.unanswered = true, 0
	}
	i := f.findPending()
	if i < 0 {
		// Its call was forgotten or is still to come, so it cannot be shown to be nothing new.
		if status == events.OK && !f.settings.Strict && !s.settled.has(xxhash.Sum64String(f.e.CallID)) {
			a.progress(a.ordinal)
		}
		return
	}
	p := s.pending[i]
	s.pending = slices.Delete(s.pending, i, i+1)
	s.settled.push(p.id, keepSettled)
	f.out.Tool, f.out.Succeeded, f.out.Failed = p.tool, status == events.OK, status == events.Failed
	f.out.NewlyFailing = f.out.Failed && f.firstReport(p.tool, 0)
	if f.settings.Strict || p.agent != agentHash(a.id) {
		return
	}

	c := new(call)
	if i := a.findCall(p.call); i >= 0 {
		c = &a.calls[i]
	}
	if p.step >= c.step {
		c.waiting = false
	}
	switch status {
	case events.OK:
		c.succeeded, c.failing, c.errors = true, 0, 0
		if output := f.outcomes.Hash(f.e); output == events.NoOutput || p.call == 0 || a.firstTime(mix(p.call, output)) {
			a.progress(p.step)
		}
	case events.Failed:
		a.failure(c, p, f.outcomes.Hash(f.e))
	}
}

func (a *agent) failure(c *call, p pending, output uint64) {
	if c.succeeded {
		c.succeeded, c.failing = false, 1
	}
	if output == events.NoOutput {
		c.errors = 0
		return
	}
	// An error that quotes the arguments differs with each spelling, and that is no news.
	respelled := c.respelled != 0
	if a.firstTime(mix(^p.call, output)) && !respelled {
		c.restart()
	}
	if c.errorHash != output && !respelled || c.errors == 0 {
		c.errorHash, c.errors, c.errorStep = output, 1, p.step
	} else if !p.uncounted && p.step > c.errorStep {
		c.errors, c.errorStep = c.errors+1, p.step
	}

	if output == events.EmptyOutput || p.uncounted || p.step < a.progressed {
		return
	}
	tool := xxhash.Sum64String(p.tool)
	i := slices.IndexFunc(a.errors, func(e toolError) bool { return e.tool == tool && e.hash == output })
	if i < 0 {
		a.errors = push(a.errors, toolError{tool: tool, hash: output, steps: 1, step: p.step}, keepErrors)
	} else if e := touch(a.errors, i); p.step > e.step && p.step != e.retryStep {
		e.steps, e.step = e.steps+1, p.step
	}
}

// firstTime remembers an outcome, and reports whether it is new in this turn.
func (a *agent) firstTime(outcome uint64) bool {
	if a.outcomes.has(outcome) {
		return false
	}
	a.outcomes.push(outcome, keepOutcomes)
	return true
}

// progress ends every streak, except that the step of the progress still counts.
func (a *agent) progress(ordinal int64) {
	a.progressed, a.stalled, a.stallBlocked, a.errors = max(a.progressed, ordinal), 0, marks{}, a.errors[:0]
	kept := a.calls[:0]
	for i := range a.calls {
		c := &a.calls[i]
		blocked, blockedAt := c.blocked, c.blockedAt
		if c.restart(); c.step < ordinal {
			c.streak = 0
		}
		if c.errors > 1 { // futile counts through progress, so its rungs stand
			c.blocked, c.blockedAt = blocked, blockedAt
		}
		if c.streak > 0 || c.errors > 0 || c.waiting {
			kept = append(kept, *c)
		}
	}
	a.calls = kept
}

// restart begins the streak again from the call's latest issue.
func (c *call) restart() {
	c.streak, c.failing, c.since = min(c.streak, 1), min(c.failing, 1), c.at
	c.blocked, c.blockedAt, c.loose, c.respelled = marks{}, 0, 0, 0
}

// firstReport lets one session count once toward a fleet-wide alert on a tool.
func (f *Folder) firstReport(tool string, kind uint64) bool {
	s, hash := f.s, mix(xxhash.Sum64String(tool), kind)
	since := f.clock - f.policy.For("").Alerts.ToolFailing.Window.Milliseconds()
	s.reports = slices.DeleteFunc(s.reports, func(r report) bool { return r.at <= since })
	if len(s.reports) == keepReports || slices.ContainsFunc(s.reports, func(r report) bool { return r.hash == hash }) {
		return false
	}
	s.reports = append(s.reports, report{hash, f.clock})
	return true
}
