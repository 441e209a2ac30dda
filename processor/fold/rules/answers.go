package rules

import (
	"slices"

	"github.com/doomstop/doomstop/processor/fold/rules/table"
	"github.com/doomstop/doomstop/state/codec"
)

const keepAnswers = 16

// answers is for rules that count the steps in which one tool gave one output.
type answers struct{ entries []answer }

type answer struct {
	tool, output uint64
	steps        steps
	blocked      Marks
	blockedAt    int64
	retryStep    int64 // of its second chance
}

// worst returns the output that a tool has given most, if any.
func (a *answers) worst(tool uint64) *answer {
	var worst *answer
	for i := range a.entries {
		e := &a.entries[i]
		if e.tool == tool && (worst == nil || e.steps.count >= worst.steps.count) {
			worst = e
		}
	}
	return worst
}

// judge counts the call at hand as one more of its tool's worst, unless it is due a second chance.
func (a *answers) judge(in *input) Count {
	e := a.worst(in.tool)
	if e == nil {
		return Count{}
	}
	if in.waitedSince(e.blockedAt) {
		e.blockedAt = 0
		e.retryStep = in.step
	}
	if e.retryStep == in.step {
		return Count{}
	}
	return Count{N: e.steps.with(in.step), Blocked: &e.blocked}
}

func (a *answers) refuse(in *input) {
	e := a.worst(in.tool)
	if e != nil && e.blocked[in.enforcement] != 0 {
		e.steps.add(in.step)
		e.blockedAt = in.at
	}
}

// find returns the place of the result at hand, or -1.
func (a *answers) find(in *input) int {
	return slices.IndexFunc(a.entries, func(e answer) bool { return e.tool == in.tool && e.output == in.output })
}

func (a *answers) add(in *input) {
	if in.uncounted || in.step < in.progressStep {
		return
	}
	i := a.find(in)
	if i < 0 {
		table.Push(&a.entries, answer{tool: in.tool, output: in.output}, keepAnswers)
		i = len(a.entries) - 1
	}
	e := table.Touch(a.entries, i)
	if in.step != e.retryStep {
		e.steps.add(in.step)
	}
}

func (a *answers) clear() { a.entries = a.entries[:0] }

func (a *answers) walk(c *codec.Codec) {
	for i := range codec.List(c, &a.entries) {
		e := &a.entries[i]
		c.Hashes(&e.tool, &e.output)
		c.Ints(&e.steps.count, &e.steps.latest, &e.blocked[Enforced], &e.blocked[Shadow], &e.blockedAt, &e.retryStep)
	}
}
