package session

import (
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/state/codec"
)

// catches is what a session has been told, for its summary. No rule reads it.
type catches struct {
	observes int64
	blocks   int64

	catch     // the latest
	recovered bool
	resumed   resumption
}

type catch struct {
	verdict verdict
	agent   uint64
	tool    string
	at      int64
}

type resumption struct {
	reason  events.Reason
	by, why string
	at      int64
}

// Caught reports whether the session has ever been observed, blocked or stopped.
func (s *State) Caught() bool { return s.catches.verdict.action != none }

// noteCatch records a new observe, block or stop.
func (f *Folder) noteCatch(v *verdict, agentID string) {
	f.s.catches.add(v, agentID, f.e.Tool, f.at)
	switch latest := f.s.catches.catch; {
	case v.shadow:
	case v.action == block:
		f.s.blocks.add(latest, f.clock)
	case v.scope == events.ScopeSession && v.action == stop:
		f.s.blocks = nil
	case v.action == stop:
		f.s.blocks.dropAgent(latest.agent)
	}
	f.out.Caught = max(f.verdicts[0].newAction(), f.verdicts[1].newAction(), v.action).wire()
}

func (v *verdict) newAction() action {
	if v.again {
		return none
	}
	return v.action
}

func (k *catches) add(v *verdict, agentID, tool string, at int64) {
	*k = catches{
		observes: k.observes,
		blocks:   k.blocks,
		catch: catch{
			verdict: verdict{action: v.action, reason: v.reason, rule: v.rule, total: v.total, shadow: v.shadow},
			agent:   agentHash(agentID),
			tool:    tool,
			at:      at,
		},
	}
	switch {
	case v.action == observe || v.shadow:
		k.observes++
	case v.action == block:
		k.blocks++
	}
}

// noteRecovery notes that a catch of this agent for this reason no longer stands.
func (s *State) noteRecovery(a *agent, reason events.Reason) {
	if k := &s.catches; k.verdict.reason == reason && k.agent == agentHash(a.id) {
		k.recovered = true
	}
	s.blocks.drop(func(c catch) bool { return c.verdict.reason == reason && c.agent == agentHash(a.id) })
}

// noteEnd notes that the agent at hand has ended, and with the root the whole session.
func (f *Folder) noteEnd() {
	if f.agent.id != "" {
		f.s.noteRecovery(f.agent, events.DoomLoop)
		f.s.blocks.dropAgent(agentHash(f.agent.id))
		return
	}
	f.s.ended = true
	f.s.blocks = nil
}

func (k *catch) describe() Catch {
	return Catch{
		Action:   k.verdict.action.wire(),
		Reason:   k.verdict.reason,
		Rule:     k.verdict.rule,
		Tool:     k.tool,
		Time:     timeOf(k.at),
		Shadow:   k.verdict.shadow,
		Evidence: k.verdict.evidence(),
	}
}

func (r *resumption) describe() Resumption {
	return Resumption{Reason: r.reason, By: r.by, Why: r.why, Time: timeOf(r.at)}
}

func (k *catches) walk(c *codec.Codec) {
	told := k.verdict.action != none || k.resumed.reason != ""
	c.Bools(&told, &k.recovered)
	if !told {
		*k = catches{}
		return
	}
	c.Ints(&k.observes, &k.blocks, &k.at, &k.resumed.at)
	k.verdict.walk(c)
	c.Hashes(&k.agent)
	codec.String(c, &k.tool)
	codec.String(c, &k.resumed.reason)
	codec.String(c, &k.resumed.by)
	codec.String(c, &k.resumed.why)
}
