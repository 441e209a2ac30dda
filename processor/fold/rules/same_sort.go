package rules

import "github.com/doomstop/doomstop/state/codec"

// sameSortSteps is for rules that count the steps in a row whose calls are all of one sort.
type sameSortSteps struct {
	sort    uint64
	steps   steps
	blocked Marks
}

// extend counts the call at hand. A sort of 0 is none, and ends the count. Where no results come,
// nothing shows that the calls achieve little, so they are not counted.
func (s *sameSortSteps) extend(in *input, sort uint64) Count {
	if in.blind {
		sort = 0
	}
	if sort != s.sort {
		*s = sameSortSteps{sort: sort}
	}
	if sort == 0 || in.kind == excused {
		return Count{}
	}
	s.steps.add(in.step)
	return Count{N: s.steps.count, Blocked: &s.blocked}
}

func (s *sameSortSteps) walk(c *codec.Codec) {
	counting := s.sort != 0
	c.Bools(&counting)
	if !counting {
		*s = sameSortSteps{}
		return
	}
	c.Hashes(&s.sort)
	c.Ints(&s.steps.count, &s.steps.latest, &s.blocked[Enforced], &s.blocked[Shadow])
}
