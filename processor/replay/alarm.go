package replay

import (
	"bytes"
	"context"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
)

const (
	// keptActs is how many of a session's latest calls and refusals are looked at.
	keptActs = 2048
	// exampleBytes bounds the arguments that are kept whole for each.
	exampleBytes = 8 << 10
	// rememberedBytes is how much of one session's history is kept in memory, to be folded many times.
	rememberedBytes = 32 << 20
)

// An act is a call, or anything else that a rule refused.
type act struct {
	entry       int // its place in the session's history
	agent, tool string
	call        uint64 // the hash of its tool and stems, or 0 if it has none
	stems       stems
	example     jsontext.Value

	// rule is the one that refused it, or would have but for shadow mode, at this count.
	rule  string
	count int64
	// stopped says that an earlier stop for a loop refused it.
	stopped bool
}

// actsUnder folds one session's history up to an entry, under p or else the recorded policies.
func actsUnder(ctx context.Context, history History, p *policy.Policy, last int) ([]act, error) {
	var (
		acts   []act
		run    simulation
		folder session.Folder
		n      int
	)
	err := history(ctx, func(e *Entry) error {
		n++
		if n > last {
			return nil
		}
		under := p
		if under == nil {
			under = e.Policy
		}
		wasStopped := e.Event != nil && run.holds(e.Event.AgentID)
		out := run.fold(&folder, under, e, e.Clock, e.AsRecorded && p == nil)
		if e.Event == nil || out.Repeat {
			return nil
		}
		a := actOf(e.Event, out.Commands, wasStopped)
		a.entry = n
		if e.Event.Type == events.ToolCall || a.rule != "" {
			acts = append(acts[max(0, len(acts)-keptActs+1):], a)
		}
		return ctx.Err()
	})
	return acts, err
}

// holds reports whether a stop is in force on an agent.
func (r *simulation) holds(agent string) bool {
	return r.stopped() || slices.ContainsFunc(r.Holds, func(h hold) bool { return !h.Shadow && h.Agent == agent })
}

func actOf(e *events.Event, commands []events.Command, wasStopped bool) act {
	a := act{agent: e.AgentID}
	if e.Type == events.ToolCall {
		a.tool = e.Tool
		a.describe(e)
	}
	for i := range commands {
		switch c := &commands[i]; {
		case c.Reason != events.DoomLoop || !refuses(c):
		case wasStopped:
			a.stopped = true
		default:
			a.rule = c.Rule
			a.count = int64(c.Streak)
		}
	}
	return a
}

func (a *act) describe(call *events.Event) {
	if len(call.Arguments) == 0 {
		return
	}
	arguments := events.Canonical(nil, events.RedactJSON(call.SessionID, call.Arguments))
	a.stems = stemsOf(arguments)
	if len(arguments) <= exampleBytes {
		a.example = arguments
	}
	if len(a.stems) > 0 {
		a.call = xxhash.Sum64String(a.tool + "\xff" + a.stems.key())
	}
}

// lastAlarm returns the latest refusal that has the rule and the tool, of which an empty one stands
// for any. It comes with the same agent's refusals that no call which ran parts it from.
func lastAlarm(acts []act, rule, tool string) []act {
	for _, found := range slices.Backward(acts) {
		if found.rule == "" || rule != "" && found.rule != rule || tool != "" && found.tool != tool {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(acts), func(a act) bool { return a.agent != found.agent || a.entry > found.entry })
		from := len(own) - 1
		for from > 0 && own[from-1].rule != "" {
			from--
		}
		return own[from:]
	}
	return nil
}

// LastAlarm finds the latest block or stop that a rule gave in one session's history. An empty rule or
// tool stands for any. It returns nil if there is none.
func LastAlarm(ctx context.Context, history History, rule, tool string) (*session.Finding, error) {
	acts, err := actsUnder(ctx, history, nil, everyEntry)
	alarm := lastAlarm(acts, rule, tool)
	if alarm == nil || err != nil {
		return nil, err
	}
	last := alarm[len(alarm)-1]
	return &session.Finding{Rule: last.rule, Tool: last.tool}, nil
}

// OneSession narrows a history to a session. Unless that is long, it is read only once.
func OneSession(history History, tenant, id string) History {
	var kept []Entry
	whole := false
	return func(ctx context.Context, fn func(*Entry) error) error {
		if whole {
			for i := range kept {
				if err := fn(&kept[i]); err != nil {
					return err
				}
			}
			return nil
		}
		kept = nil
		size := 0
		err := history(ctx, func(e *Entry) error {
			if entryTenant, entryID := e.Session(); entryTenant != tenant || entryID != id {
				return nil
			}
			size += len(e.Data) + copyBytes
			if size > rememberedBytes {
				kept = nil
				return fn(e)
			}
			own, err := e.copy()
			if err != nil {
				return err
			}
			kept = append(kept, own)
			return fn(e)
		})
		whole = err == nil && size <= rememberedBytes
		return err
	}
}

// copyBytes is about what an entry takes besides its data.
const copyBytes = 1024

// copy returns an entry that outlives the callback.
func (e *Entry) copy() (own Entry, err error) {
	own = *e
	own.Pauses = slices.Clone(e.Pauses)
	if e.Event == nil {
		own.Order = new(*e.Order)
		return own, nil
	}
	own.Data = bytes.Clone(e.Data)
	if own.Event, err = events.Decode(own.Data); err == nil {
		own.Event.Time = e.Event.Time
	}
	return own, err
}
