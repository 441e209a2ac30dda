package rules

import (
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/rules/table"
	"github.com/doomstop/doomstop/state/codec"
)

// futile counts the times in a row that one call gave the same error, progress or not.
var futile = Rule{
	Name:       "futile",
	Rungs:      Rungs{Observe: 4, Block: 10, Stop: 13},
	Cause:      "This call keeps giving the same error, whatever is changed in between.",
	Remedy:     "Your changes are not reaching the cause. Read the error again, and question what you assumed.",
	Evidence:   "same call, same error, {n} times in a row",
	sees:       called | excused | refused | answered,
	newCounter: func() counter { return &futileCalls{} },
}

const keepFutileCalls = 32

type futileCalls struct{ entries []futileCall }

type futileCall struct {
	call, output uint64
	errors       steps
	blocked      Marks
	blockedAt    int64
	retryStep    int64 // of its second chance
}

func (f *futileCalls) see(in *input) Count {
	if in.call == 0 || in.exempt {
		return Count{}
	}
	i := slices.IndexFunc(f.entries, func(e futileCall) bool { return e.call == in.call })
	if in.kind == answered {
		f.answer(in, i)
		return Count{}
	}
	if i < 0 {
		return Count{}
	}
	e := table.Touch(f.entries, i)
	if in.kind == refused {
		e.errors.add(in.step)
		e.blockedAt = in.at
		return Count{}
	}
	// Work goes on between these calls, so time alone earns the chance to see whether it has helped.
	heldByItsStreak := in.kind != excused && in.streak.wasRefused()
	if in.aMinuteSince(e.blockedAt) && !in.outstanding && !heldByItsStreak {
		e.blockedAt = 0
		e.retryStep = in.step
	}
	if in.kind == excused || in.outstanding || in.polling || e.retryStep == in.step {
		return Count{}
	}
	return Count{N: e.errors.with(in.step), Blocked: &e.blocked}
}

// answer takes the result of a call whose entry is at i, if it has one.
func (f *futileCalls) answer(in *input, i int) {
	first := futileCall{call: in.call, output: in.output, errors: steps{count: 1, latest: in.step}}
	switch {
	case in.news != failure || in.output == events.NoOutput:
		if i >= 0 {
			f.entries = slices.Delete(f.entries, i, i+1)
		}
	case i < 0:
		table.Push(&f.entries, first, keepFutileCalls)
	case f.entries[i].output != in.output && !in.respelled:
		f.entries[i] = first
	case !in.uncounted && !in.polling && in.step != f.entries[i].retryStep:
		f.entries[i].errors.add(in.step)
	}
}

func (f *futileCalls) walk(c *codec.Codec) {
	for i := range codec.List(c, &f.entries) {
		e := &f.entries[i]
		c.Hashes(&e.call, &e.output)
		c.Ints(&e.errors.count, &e.errors.latest, &e.blocked[Enforced], &e.blocked[Shadow], &e.blockedAt, &e.retryStep)
	}
}
