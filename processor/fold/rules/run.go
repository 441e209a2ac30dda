package rules

import "github.com/doomstop/doomstop/state/codec"

// run is for rules that count the steps in a row whose calls are all of one sort.
type run struct {
	sort    uint64
	steps   steps
	blocked Marks
}

// extend counts the call at hand. A sort of 0 is none, and ends the run. Where no results come,
// nothing shows that the calls achieve little, so there is no run either.
func (r *run) extend(m *moment, sort uint64) Count {
	if m.blind {
		sort = 0
	}
	if sort != r.sort {
		*r = run{sort: sort}
	}
	if sort == 0 || m.kind == excused {
		return Count{}
	}
	r.steps.add(m.step)
	return Count{N: r.steps.count, Blocked: &r.blocked}
}

func (r *run) walk(c *codec.Codec) {
	running := r.sort != 0
	c.Bools(&running)
	if !running {
		*r = run{}
		return
	}
	c.Hashes(&r.sort)
	c.Ints(&r.steps.count, &r.steps.latest, &r.blocked[Enforced], &r.blocked[Shadow])
}
