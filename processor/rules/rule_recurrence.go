package rules

import (
	"slices"

	"github.com/doomstop/doomstop/processor/rules/table"
	"github.com/doomstop/doomstop/state/codec"
)

// recurrence counts the times that one call came back to one outcome through other progress: the
// mark of edit, revert, edit. A check that passes after every edit comes back too, so a return
// counts only if most results since the last one were failures or nothing new.
var recurrence = Rule{
	Name:       "recurrence",
	Rungs:      Rungs{Observe: 4, Block: 6, Stop: 9},
	Cause:      "This call has led back to the same result {n} times: the work is going round in circles.",
	Remedy:     "Do not undo and redo the same change. Decide which version is right, or report what is in the way.",
	Evidence:   "same call, same result, {n} times with little progress between",
	sees:       called | refused | answered | compacted,
	newCounter: func() counter { return &recurrences{} },
}

const keepRecurrences = 16

type recurrences struct {
	totals  tally
	entries []recurring
}

// tally counts results.
type tally struct{ good, bad int64 }

// recurring is an outcome that a call has had more than once.
type recurring struct {
	call, output uint64
	times        steps
	totals       tally // when it last came
	current      bool  // it is the call's latest outcome
	blocked      Marks
}

func (r *recurrences) see(m *moment) Count {
	switch {
	case m.kind == compacted:
		r.entries = r.entries[:0]
	case m.polling || m.exempt:
	case m.kind == answered:
		r.answer(m)
	default:
		i := slices.IndexFunc(r.entries, func(e recurring) bool { return e.call == m.call && e.current })
		if i >= 0 && m.repeats() {
			return r.judge(m, &r.entries[i])
		}
	}
	return Count{}
}

func (r *recurrences) judge(m *moment, e *recurring) Count {
	held := e.blocked != Marks{} && m.streak.wasRefused()
	if !held && !r.circled(e) {
		return Count{}
	}
	if m.kind == refused {
		e.times.add(m.step)
		e.totals = r.totals
		return Count{}
	}
	return Count{N: e.times.with(m.step), Blocked: &e.blocked}
}

// circled reports whether there has been progress since the outcome last came, and more of the opposite.
func (r *recurrences) circled(e *recurring) bool {
	good := r.totals.good - e.totals.good
	bad := r.totals.bad - e.totals.bad
	return good > 0 && bad > good
}

func (r *recurrences) answer(m *moment) {
	found := -1
	for i := range r.entries {
		e := &r.entries[i]
		if e.call == m.call {
			e.current = e.output == m.output && m.news == known
			if e.current {
				found = i
			}
		}
	}
	var e *recurring
	if found >= 0 {
		e = table.Touch(r.entries, found)
		if r.circled(e) {
			e.times.add(m.step)
		}
	} else if m.news == known {
		second := recurring{call: m.call, output: m.output, times: steps{count: 2, latest: m.step}, current: true}
		e = table.Push(&r.entries, second, keepRecurrences)
	}
	if m.news == fresh {
		r.totals.good++
	} else {
		r.totals.bad++
	}
	if e != nil {
		e.totals = r.totals
	}
}

func (r *recurrences) walk(c *codec.Codec) {
	c.Ints(&r.totals.good, &r.totals.bad)
	for i := range codec.List(c, &r.entries) {
		e := &r.entries[i]
		c.Hashes(&e.call, &e.output)
		c.Ints(&e.times.count, &e.times.latest, &e.totals.good, &e.totals.bad, &e.blocked[Enforced], &e.blocked[Shadow])
		c.Bools(&e.current)
	}
}
