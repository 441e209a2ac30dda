package rules

import (
	"slices"

	"github.com/doomstop/doomstop/processor/fold/rules/table"
	"github.com/doomstop/doomstop/state/codec"
)

// recurrence counts the times that one call came back to one outcome through other progress: the
// mark of edit, revert, edit. A check that passes after every edit comes back too, so a return counts
// only if the call swings between outcomes that it has had, or little went right in between.
var recurrence = Rule{
	Name:       "recurrence",
	Rungs:      Rungs{Observe: 4, Block: 6, Stop: 9},
	Cause:      "This call has led back to the same result {n} times: the work is going round in circles.",
	Remedy:     "Do not undo and redo the same change. Decide which version is right, or report what is in the way.",
	Evidence:   "same call, same result, {n} times with little progress between",
	sees:       called | refused | answered | compacted,
	starts:     func(m *moment) bool { return m.hadBefore },
	newCounter: func() counter { return &recurrences{} },
}

const (
	keepRecurrences = 16
	// redoneBytes is the size of arguments from which a repeated call is taken for an action done
	// again, and not for a check.
	redoneBytes = 80
)

type recurrences struct {
	totals  tally
	entries []recurring
}

// tally counts results.
type tally struct {
	good     int64
	bad      int64
	setbacks int64 // those of the bad that are failures, or actions done again
}

// recurring is an outcome that a call has had more than once.
type recurring struct {
	call, output uint64
	times        steps
	totals       tally // when it last came
	blocked      Marks
	current      bool // it is the call's latest outcome
	swinging     bool // the call left it for another that it had had before
}

func (r *recurrences) see(m *moment) Count {
	switch {
	case m.kind == compacted:
		r.entries = r.entries[:0]
	case m.polling || m.expected || m.exempt:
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
		e.swinging = false // so that after the next change the call may show whether that helped
		return Count{}
	}
	return Count{N: e.times.with(m.step), Blocked: &e.blocked}
}

// circled reports whether a return to the outcome would count.
func (r *recurrences) circled(e *recurring) bool {
	good := r.totals.good - e.totals.good
	bad := r.totals.bad - e.totals.bad
	return good > 0 && (e.swinging || bad > good && r.totals.setbacks > e.totals.setbacks)
}

func (r *recurrences) answer(m *moment) {
	var same *recurring
	for i := range r.entries {
		e := &r.entries[i]
		switch {
		case e.call != m.call:
		case e.output == m.output:
			same = e
		case e.current || !m.hadBefore:
			e.current = false
			e.swinging = m.hadBefore
		}
	}
	switch {
	case same != nil:
		same.swinging = same.swinging && !same.current
		if r.circled(same) {
			same.times.add(m.step)
		}
	case m.hadBefore:
		second := recurring{call: m.call, output: m.output, times: steps{count: 2, latest: m.step}}
		same = table.Push(&r.entries, second, keepRecurrences)
	}
	r.totals.add(m)
	if same != nil {
		same.current = true
		same.totals = r.totals
	}
}

func (t *tally) add(m *moment) {
	if m.news == fresh {
		t.good++
		return
	}
	t.bad++
	if m.news == failure || m.news == known && m.argumentBytes >= redoneBytes {
		t.setbacks++
	}
}

func (r *recurrences) walk(c *codec.Codec) {
	c.Ints(&r.totals.good, &r.totals.bad, &r.totals.setbacks)
	for i := range codec.List(c, &r.entries) {
		e := &r.entries[i]
		c.Hashes(&e.call, &e.output)
		c.Ints(&e.times.count, &e.times.latest, &e.totals.good, &e.totals.bad, &e.totals.setbacks, &e.blocked[Enforced], &e.blocked[Shadow])
		c.Bools(&e.current, &e.swinging)
	}
}
