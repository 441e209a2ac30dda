package session

import (
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/rules/table"
)

// report is when the fleet was last told of a tool's trouble in this session.
type report struct {
	hash uint64
	at   int64
}

// The kinds of trouble.
const (
	failing = iota
	looping
)

// agentID is the event's, except that a result belongs to whoever made the call: the agent that it
// names if that is waiting for it, and otherwise the most recently active that is.
func (f *Folder) agentID() string {
	r := &f.s.roster
	if f.e.Type != events.ToolResult || r.subAgents() == 0 {
		return f.e.AgentID
	}
	id := xxhash.Sum64String(f.e.CallID)
	if named := r.find(f.e.AgentID); named != nil && named.findPending(id, "") >= 0 {
		return f.e.AgentID
	}
	var caller *member
	for i := range r.members {
		m := &r.members[i]
		if (caller == nil || m.active > caller.active) && m.agent.findPending(id, "") >= 0 {
			caller = m
		}
	}
	if caller == nil {
		return f.e.AgentID
	}
	return caller.agent.id
}

// findPending finds the call that a result answers. An id is unique only within its step, so that is
// the one in the step that the result names, or else in the latest. Within a step, the first is taken.
func (a *agent) findPending(id uint64, label events.Step) int {
	var named int64
	if label != "" {
		named = a.ordinalOf(label)
	}
	found := -1
	for i := range a.pending {
		p := &a.pending[i]
		switch {
		case p.id != id:
		case p.Step == named:
			return i
		case found < 0 || p.Step > a.pending[found].Step:
			found = i
		}
	}
	return found
}

func (f *Folder) result() {
	s, a, e := f.s, f.agent, f.e
	id := xxhash.Sum64String(e.CallID)
	i := a.findPending(id, e.Step)
	if i < 0 {
		if !f.settings.Strict && !s.settled.Has(id) {
			f.watch().StrayResult(e, a.ordinal)
		}
		return
	}
	p := a.pending[i]
	a.pending = slices.Delete(a.pending, i, i+1)
	// An earlier call with this id can no longer be told from it.
	a.pending = slices.DeleteFunc(a.pending, func(old pending) bool { return old.id == id && old.Step < p.Step })
	s.settled.Push(id, s.keep(keepSettled, 1))

	f.out.Tool = p.tool
	f.out.Succeeded = e.Status == events.OK
	f.out.Failed = e.Status == events.Failed
	f.out.NewlyFailing = f.out.Failed && f.isNewTrouble(p.tool, failing)
	f.noteCircuitResult(&p)
	if !f.settings.Strict {
		f.watch().Result(e, p.tool, p.Ticket, f.help())
	}
}

// isNewTrouble lets one session count once toward a fleet-wide alert on a tool.
func (f *Folder) isNewTrouble(tool string, trouble uint64) bool {
	return f.isNewWithin(tool, trouble, f.policy.For("").Alerts.ToolFailing.Window)
}

// isNewWithin is isNewTrouble for any window. Every report is kept for the length of the alert's
// window from its date, so the date makes up the difference.
func (f *Folder) isNewWithin(tool string, trouble uint64, window time.Duration) bool {
	s := f.s
	hash := table.Mix(xxhash.Sum64String(tool), trouble)
	since := f.clock - f.policy.For("").Alerts.ToolFailing.Window.Milliseconds()
	s.reports = slices.DeleteFunc(s.reports, func(r report) bool { return r.at <= since })
	if len(s.reports) == keepReports || slices.ContainsFunc(s.reports, func(r report) bool { return r.hash == hash }) {
		return false
	}
	s.reports = append(s.reports, report{hash: hash, at: since + window.Milliseconds()})
	return true
}
