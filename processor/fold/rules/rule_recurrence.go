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
	starts:     func(in *input) bool { return in.hadBefore },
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

func (r *recurrences) see(in *input) Count {
	switch {
	case in.kind == compacted:
		r.entries = r.entries[:0]
	case in.polling || in.expected || in.exempt:
	case in.kind == answered:
		r.answer(in)
	default:
		i := slices.IndexFunc(r.entries, func(e recurring) bool { return e.call == in.call && e.current })
		if i >= 0 && in.repeats() {
			return r.judge(in, &r.entries[i])
		}
	}
	return Count{}
}

func (r *recurrences) judge(in *input, e *recurring) Count {
	held := e.blocked != Marks{} && in.streak.wasRefused()
	if !held && !r.circled(e) {
		return Count{}
	}
	if in.kind == refused {
		e.times.add(in.step)
		e.totals = r.totals
		e.swinging = false // so that after the next change the call may show whether that helped
		return Count{}
	}
	return Count{N: e.times.with(in.step), Blocked: &e.blocked}
}

// circled reports whether a return to the outcome would count.
func (r *recurrences) circled(e *recurring) bool {
	good := r.totals.good - e.totals.good
	bad := r.totals.bad - e.totals.bad
	littleWentRight := bad > good && r.totals.setbacks > e.totals.setbacks
	return good > 0 && (e.swinging || littleWentRight)
}

func (r *recurrences) answer(in *input) {
	var same *recurring
	for i := range r.entries {
		e := &r.entries[i]
		switch {
		case e.call != in.call:
		case e.output == in.output:
			same = e
		case e.current || !in.hadBefore:
			e.current = false
			e.swinging = in.hadBefore
		}
	}
	switch {
	case same != nil:
		same.swinging = same.swinging && !same.current
		if r.circled(same) {
			same.times.add(in.step)
		}
	case in.hadBefore:
		second := recurring{call: in.call, output: in.output, times: steps{count: 2, latest: in.step}}
		same = table.Push(&r.entries, second, keepRecurrences)
	}
	r.totals.add(in)
	if same != nil {
		same.current = true
		same.totals = r.totals
	}
}

func (t *tally) add(in *input) {
	if in.news == fresh {
		t.good++
		return
	}
	t.bad++
	redone := in.news == known && in.argumentBytes >= redoneBytes
	if in.news == failure || redone {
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
