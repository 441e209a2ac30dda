package session

import (
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

// judge proposes the highest rung of a rule that count has reached, without skipping one.
func (f *Folder) judge(is issue, rule policy.Rule, count int64, blocked *marks) {
	ladder := is.rules[rule]
	reached := func(rung int64) bool { return rung > 0 && count >= rung }
	v := verdict{scope: events.ScopeCall, reason: events.DoomLoop, total: count, shadow: !ladder.Enforce}
	free := f.settings.Strict // its streaks outlive the turn that was warned
	told := free || ladder.Observe == 0 || is.agent.observed.before(v.enforcement(), is.ordinal)
	switch {
	case told && reached(ladder.Stop) && (free || ladder.Block == 0 || blocked.before(v.enforcement(), is.ordinal)):
		v.action, v.limit, v.scope = stop, ladder.Stop, f.agentScope()
	case told && reached(ladder.Block):
		v.action, v.limit = block, ladder.Block
		blocked.set(v.enforcement(), is.ordinal)
	case reached(ladder.Observe):
		v.action, v.limit = observe, ladder.Observe
	default:
		return
	}
	v.rule = rule.String()
	f.propose(v)
}

func (f *Folder) judgeRepeats(is issue, c *call, polling, blind bool) {
	switch {
	case blind || !c.succeeded:
		f.judge(is, policy.RepeatFailing, min(c.streak, c.failing), &c.blocked)
	case polling:
		f.judge(is, policy.RepeatPolling, c.streak, &c.blocked)
	default:
		f.judge(is, policy.RepeatUnchanged, c.streak, &c.blocked)
	}
}

// judgeSameError returns the error that the tool has given most, if any.
func (f *Folder) judgeSameError(is issue) (worst *toolError) {
	for i := range is.agent.errors {
		if e := &is.agent.errors[i]; e.tool == is.tool && (worst == nil || e.steps >= worst.steps) {
			worst = e
		}
	}
	if worst == nil {
		return nil
	}
	if dueForRetry(&worst.blockedAt, f.at) {
		worst.retryStep = is.ordinal
	}
	if worst.retryStep != is.ordinal {
		f.judge(is, policy.SameError, counting(worst.steps, worst.step, is.ordinal), &worst.blocked)
	}
	return worst
}

// counting is a count of steps that ended at last, plus the step at hand.
func counting(count, last, ordinal int64) int64 {
	if last >= ordinal {
		return count
	}
	return count + 1
}

func (f *Folder) judgeStall(is issue) {
	a := is.agent
	if is.ordinal > a.progressed && is.step.mark(stalling) {
		a.stalled++
	}
	f.judge(is, policy.Stall, a.stalled, &a.stallBlocked)
}

// refuse reports whether the call at hand is blocked, and if so counts it as if it had run
// and failed again. A policy wholly in shadow mode does the same, so that it predicts the real one.
func (f *Folder) refuse(is issue, c *call, worst *toolError) bool {
	v := &f.verdicts[enforced]
	if v.action < block && !f.settings.Enforce {
		v = &f.verdicts[shadow]
	}
	if v.action < block {
		return false
	}
	if c != nil {
		c.blockedAt, c.loose = f.at, f.looseHash()
		if c.errors > 0 {
			c.errors, c.errorStep = counting(c.errors, c.errorStep, is.ordinal), is.ordinal
		}
	}
	if worst != nil && worst.blocked[v.enforcement()] != 0 {
		worst.steps, worst.step, worst.blockedAt = counting(worst.steps, worst.step, is.ordinal), is.ordinal, f.at
	}
	return true
}

// strictCall counts, for each tool, the consecutive steps of that tool that held this call.
func (f *Folder) strictCall(is issue) {
	a := is.agent
	if is.exempt {
		return
	}
	var latest int64
	for i := range a.calls {
		if a.calls[i].tool == is.tool {
			latest = max(latest, a.calls[i].step)
		}
	}
	if latest < is.ordinal {
		a.calls = slices.DeleteFunc(a.calls, func(c call) bool { return c.tool == is.tool && c.step < latest })
	}
	hash := is.hash
	if f.identity == nil {
		hash = mix(is.tool, uint64(is.ordinal)) // like no other call
	}
	i := a.findCall(hash)
	if i < 0 {
		a.calls = push(a.calls, call{hash: hash, tool: is.tool}, keepCalls)
		i = len(a.calls) - 1
	}
	c := touch(a.calls, i)
	if c.step < is.ordinal {
		c.step = is.ordinal
		c.streak++
	}
	f.out.Streak = int(c.streak)
	f.judge(is, policy.RepeatFailing, c.streak, &c.blocked)
}
