package session

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/rules"
	"github.com/doomstop/doomstop/processor/rules/table"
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
	rules.Ticket
}

func (f *Folder) call() {
	tool := f.settings.Tool(f.e.Tool)
	call := f.identify(tool)
	var ticket rules.Ticket
	if f.settings.Strict {
		ticket = f.watch().StrictCall(call)
		f.judge(tool)
	} else {
		f.watch().Call(call)
		f.judge(tool)
		ticket = f.admitOrRefuse(call)
	}
	f.out.Streak = int(f.watcher.Streak)
	if call.HasID {
		f.expect(ticket)
	}
}

// identify reads the call at hand under its tool's policy.
func (f *Folder) identify(tool *policy.Tool) rules.Call {
	e := f.e
	loopKey := e.LoopKey.Kind()
	call := rules.Call{
		Step:   f.ordinal,
		Tool:   e.Tool,
		Exempt: tool.Exempt || loopKey == 'f',
		HasID:  e.CallID != "",
	}
	switch {
	case len(e.LoopKey) > 0 && loopKey != 'f' && loopKey != 't':
		f.canonical = events.Canonical(f.canonical, e.LoopKey)
		f.identity = f.canonical
		call.Keyed = true
		call.Size = max(len(f.canonical), len(e.Arguments))
	case len(e.Arguments) > 0:
		f.canonical = events.Canonical(f.canonical, e.Arguments)
		f.identity = f.canonical
		call.Size = len(f.canonical)
		if tool.LoopKey != nil {
			f.identity = tool.LoopKey.Identity(f.canonical)
			call.Keyed = true
		}
	}
	call.Identity = f.identity
	return call
}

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
func (f *Folder) expect(ticket rules.Ticket) {
	a := f.agent
	p := pending{id: xxhash.Sum64String(f.e.CallID), tool: f.e.Tool, Ticket: ticket}
	limit := keepPending
	if f.s.roster.crowded() {
		limit = keepPendingInCrowd
	}
	a.pending = slices.DeleteFunc(a.pending, func(old pending) bool { return old.id == p.id && old.Step == p.Step && old.Call == p.Call })
	table.Push(&a.pending, p, limit)
}
