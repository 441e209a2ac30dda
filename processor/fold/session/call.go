package session

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/rules"
	"github.com/doomstop/doomstop/processor/fold/rules/table"
	"github.com/doomstop/doomstop/processor/policy"
)

// For each agent.
const (
	keepPending        = 128
	keepPendingInCrowd = 32
)

// pending is a call that has no result yet.
type pending struct {
	id   uint64
	tool string
	// circuit is the ID of the policy.Pause in which its result counts, or 0.
	circuit int64
	rules.Ticket
}

func (f *Folder) call() {
	call, tool := f.identify()
	var ticket rules.Ticket
	if f.settings.Strict {
		ticket = f.watch().StrictCall(call)
		f.judge(tool)
		f.applyPauses(tool)
	} else {
		f.watch().Call(call)
		f.judge(tool)
		f.applyPauses(tool)
		ticket = f.admitOrRefuse(call)
	}
	f.out.Streak = int(f.watcher.Streak)
	if call.HasID {
		f.expect(ticket, tool)
	}
}

// identify reads the call at hand, and finds its policy. It redacts the call as our own writers do,
// so that one which another program wrote equals its forwarded or exported copy.
func (f *Folder) identify() (rules.Call, *policy.Tool) {
	e := f.e
	tool := f.settings.Tool(e.Tool)
	if len(e.Arguments) > 0 {
		f.canonical = events.Canonical(f.canonical, events.RedactJSON(e.SessionID, e.Arguments))
		f.arguments = f.canonical
		tool = tool.With(f.arguments)
	}
	loopKey := e.LoopKey.Kind()
	call := rules.Call{
		Step:     f.ordinal,
		Tool:     e.Tool,
		Identity: f.arguments,
		Size:     len(f.arguments),
		Exempt:   tool.Exempt || loopKey == 'f',
		HasID:    e.CallID != "",
		Roles:    (*callAtHand)(f),
	}
	switch {
	case len(e.LoopKey) > 0 && loopKey != 'f' && loopKey != 't':
		f.canonicalKey = events.Canonical(f.canonicalKey, events.RedactJSON(e.SessionID, e.LoopKey))
		call.Identity = f.canonicalKey
		call.Keyed = true
		call.Size = max(len(f.canonicalKey), call.Size)
	case f.arguments != nil && tool.LoopKey != nil:
		call.Identity = tool.LoopKey.Identity(f.arguments)
		call.Keyed = true
	}
	f.identity = call.Identity
	if !call.Keyed && !f.settings.Strict {
		call.Identity = policy.WithoutRemark(call.Identity)
	}
	return call, tool
}

// callAtHand is a Folder as the rules may ask it.
type callAtHand Folder

func (c *callAtHand) Role() rules.Role { return c.settings.Role(c.e.Tool, c.arguments) }

// admitOrRefuse tells the rules what became of the call. A policy wholly in shadow mode counts a
// call that it would have refused as refused, so that it predicts the real one.
func (f *Folder) admitOrRefuse(call rules.Call) rules.Ticket {
	switch {
	case f.verdicts[rules.Enforced].action >= block:
		return f.watcher.Refuse(call, rules.Enforced)
	case f.verdicts[rules.Shadow].action >= block && !f.settings.Enforce:
		return f.watcher.Refuse(call, rules.Shadow)
	}
	return f.watcher.Admit(call)
}

// expect notes a call whose result may follow. Its id may be that of other calls too.
func (f *Folder) expect(ticket rules.Ticket, tool *policy.Tool) {
	a := f.agent
	p := pending{id: xxhash.Sum64String(f.e.CallID), tool: f.e.Tool, Ticket: ticket}
	if tool.Pause != nil {
		p.circuit = tool.Pause.ID
	}
	limit := keepPending
	if f.s.roster.crowded() {
		limit = keepPendingInCrowd
	}
	a.pending = slices.DeleteFunc(a.pending, func(old pending) bool { return old.id == p.id && old.Step == p.Step && old.Call == p.Call })
	for i := range a.pending {
		if other := &a.pending[i]; other.id == p.id && other.Step == p.Step {
			other.Ambiguous = true
			p.Ambiguous = true
		}
	}
	table.Push(&a.pending, p, limit)
}
