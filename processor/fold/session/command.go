package session

import (
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/rules"
)

// action orders the commands by strength.
type action uint8

const (
	none action = iota
	allow
	observe
	block
	stop
	resume
)

func (a action) wire() events.Action {
	return [...]events.Action{"", events.Allow, events.Observe, events.Block, events.Stop, events.Resume}[a]
}

// help is what an observe brings besides a warning, in order of strength.
type help int

const (
	noHelp help = iota
	steer
	escalate
	// headsUp is for a person, while a cap on cost is more than a step away. It gives way to any other warning.
	headsUp help = -1
)

// verdict is a command without what its event supplies.
type verdict struct {
	action  action
	help    help
	model   string // to escalate to
	scope   events.Scope
	reason  events.Reason
	rule    string
	limit   int64
	total   int64
	until   int64
	shadow  bool
	final   bool // a final response is allowed
	again   bool // the stop was already in force
	by, why string
}

func (v *verdict) enforcement() rules.Enforcement {
	if v.shadow {
		return rules.Shadow
	}
	return rules.Enforced
}

// propose keeps the strongest verdict for each enforcement, and the first among equals.
func (f *Folder) propose(v verdict) bool {
	best := &f.verdicts[v.enforcement()]
	stronger := v.action > best.action || v.action == best.action && v.help > best.help
	if stronger {
		*best = v
	}
	return stronger
}

// publish turns the verdicts on the event into commands.
func (f *Folder) publish() {
	said := false
	for _, e := range [...]rules.Enforcement{rules.Shadow, rules.Enforced} { // a client takes the last command for its answer
		v := &f.verdicts[e]
		if v.action == none {
			continue
		}
		if v.reason == events.DoomLoop && !v.again && !f.noteLoop(v) {
			continue
		}
		if v.action == stop && e == rules.Enforced {
			if !v.again {
				f.putInForce(v)
			}
			if f.step != nil {
				f.step.mark(toldToStop)
			}
		}
		if !v.again {
			f.noteCatch(v, f.agent.id)
		}
		f.send(v, f.agent.id)
		said = true
	}
	if f.e.Await && !said {
		f.verdicts[rules.Enforced] = verdict{action: allow, scope: f.allowScope()}
		f.send(&f.verdicts[rules.Enforced], f.agent.id)
	}
}

// noteLoop records a rule's verdict, and reports whether it is worth a command. One plain warning a
// step is enough, however many calls it has.
func (f *Folder) noteLoop(v *verdict) bool {
	f.agent.observed.Set(v.enforcement(), f.ordinal)
	refusesThisCall := v.action >= block && f.e.Type == events.ToolCall && !v.findRule().BeyondCalls
	if refusesThisCall && f.isNewTrouble(f.e.Tool, looping) {
		f.out.Tool = f.e.Tool
		f.out.NewlyLooping = true
	}
	switch v.help {
	case steer:
		f.step.mark(steered)
	case escalate:
		f.step.mark(escalated)
		f.s.escalations++
	}
	firstInStep := f.step.mark(warned << v.enforcement())
	plainWarning := v.action == observe && v.help == noHelp
	return firstInStep || !plainWarning || f.e.Await
}

func (f *Folder) allowScope() events.Scope {
	if f.e.Type == events.ToolCall {
		return events.ScopeCall
	}
	return events.ScopeSession
}

// send adds a new command to the output, and returns it.
func (f *Folder) send(v *verdict, agentID string) *events.Command {
	f.claim()
	f.out.Commands = append(f.out.Commands, f.command(v, agentID, f.s.naming.series))
	return &f.out.Commands[len(f.out.Commands)-1]
}

func (f *Folder) command(v *verdict, agentID string, series int64) events.Command {
	e := f.e
	c := events.Command{
		Kind:      events.KindCommand,
		ID:        f.commandID(v, agentID, series),
		Action:    v.action.wire(),
		Scope:     v.scope,
		Reason:    v.reason,
		Rule:      v.rule,
		Shadow:    v.shadow,
		Tenant:    e.Tenant,
		KeyID:     e.KeyID,
		SessionID: e.SessionID,
		AgentID:   agentID,
		TurnID:    e.TurnID,
		Step:      e.Step,
		CallID:    e.CallID,
		EventID:   e.ID,
		Tool:      e.Tool,
		Message:   v.message(),
		Model:     v.model,
		Until:     timeOf(v.until),
		By:        v.by,
		Why:       v.why,
		Policy:    f.policy.Digest,
		Time:      timeOf(f.at),
	}
	if v.reason == events.DoomLoop {
		c.Streak = int(v.total)
		c.Evidence = v.evidence()
		if f.identity != nil && !v.again {
			c.Fingerprint = events.Fingerprint(e.Tool, f.identity)
		}
	}
	if v.reason == events.ToolPaused {
		c.Evidence = v.evidence()
		c.Why = ""
	}
	if v.help == steer {
		c.Advice = v.advice()
	}
	if v.reason == events.MaxCost {
		c.Limit = events.Money(v.limit).Number()
		c.Total = events.Money(v.total).Number()
	} else if v.limit > 0 {
		c.Limit = events.Count(v.limit)
		c.Total = events.Count(v.total)
	}
	if v.action == block || v.action == stop {
		c.Cost = events.Money(f.s.cost.total)
		c.SessionStart = timeOf(f.s.began)
	}
	if v.shadow && v.action >= block {
		c.Would = c.Action
		c.Action = events.Observe
	} else if v.action == stop {
		c.AllowFinalResponse = new(v.final)
	}
	return c
}
