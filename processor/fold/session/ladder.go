package session

import (
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/rules"
	"github.com/doomstop/doomstop/processor/policy"
)

// judge holds each rule's count at the event against its ladder.
func (f *Folder) judge(tool *policy.Tool) {
	for rule := range f.watcher.Counts {
		count := f.watcher.Counts[rule]
		if count.N == 0 {
			continue
		}
		f.out.Counts[rule] = count.N
		ladder := &tool.Rules[rule]
		if action, help, rung := f.climb(ladder, count); action != none {
			f.proposeForLoop(verdict{action: action, help: help, rule: rules.At(rule).Name, limit: rung, total: count.N, shadow: !ladder.Enforce})
		}
	}
}

// climb finds the highest rung that a count has reached, without skipping a warning or a block.
func (f *Folder) climb(ladder *policy.Ladder, count rules.Count) (_ action, _ help, rung int64) {
	reached := func(rung int64) bool { return rung > 0 && count.N >= rung }
	enforcement := rules.Enforced
	if !ladder.Enforce {
		enforcement = rules.Shadow
	}
	strict := f.settings.Strict // its streaks outlive the turn that was warned
	told := strict || !ladder.Warns() || f.agent.observed.Before(enforcement, f.ordinal)
	skipsNoBlock := strict || ladder.Block == 0 || count.Blocked.Before(enforcement, f.ordinal)
	switch {
	case told && reached(ladder.Stop) && skipsNoBlock:
		return stop, noHelp, ladder.Stop
	case told && reached(ladder.Block):
		count.Blocked.Set(enforcement, f.ordinal)
		return block, noHelp, ladder.Block
	case reached(ladder.Escalate) && ladder.Enforce && f.mayEscalate():
		return observe, escalate, ladder.Escalate
	case reached(ladder.Steer) && ladder.Enforce && !f.step.is(steered|escalated):
		return observe, steer, ladder.Steer
	}
	for _, warning := range [...]int64{ladder.Observe, ladder.Steer, ladder.Escalate} {
		if reached(warning) {
			return observe, noHelp, warning
		}
	}
	return none, noHelp, 0
}

func (f *Folder) mayEscalate() bool {
	return f.s.escalations < f.settings.Escalation.Max && !f.step.is(escalated)
}

func (f *Folder) proposeForLoop(v verdict) {
	v.reason = events.DoomLoop
	v.scope = events.ScopeCall
	if v.action == stop || f.e.Type != events.ToolCall {
		v.scope = f.agent.scope()
	}
	if v.help == escalate {
		v.model = f.settings.Escalation.Model
	}
	f.propose(v)
}
