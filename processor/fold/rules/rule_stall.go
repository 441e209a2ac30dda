package rules

import "github.com/doomstop/doomstop/state/codec"

// stall counts the steps with tool calls since progress, polling aside.
var stall = Rule{
	Name:       "stall",
	Rungs:      Rungs{Observe: 8, Stop: 15},
	Cause:      "The last {n} steps brought nothing new.",
	Remedy:     "Sum up what you know, and choose an approach that you have not tried. If there is none, report.",
	Evidence:   "{n} steps without progress",
	sees:       called | answered | progressed | compacted,
	newCounter: func() counter { return &stalledSteps{} },
}

type stalledSteps struct {
	steps   steps
	blocked Marks
}

func (s *stalledSteps) see(in *input) Count {
	switch in.kind {
	case called:
		// A second issue may yet be the start of a longer cycle, which must count the same at any speed.
		if in.polling && in.streak.length > 2 {
			return Count{}
		}
		if in.step > in.progressStep {
			s.steps.add(in.step)
		}
		return Count{N: s.steps.count, Blocked: &s.blocked}
	case answered:
		if in.firstResult && !in.exempt {
			s.steps = steps{count: 1, latest: in.step}
		}
	case progressed, compacted:
		s.steps.count = 0
		s.blocked = Marks{}
	}
	return Count{}
}

func (s *stalledSteps) walk(c *codec.Codec) {
	c.Ints(&s.steps.count, &s.steps.latest, &s.blocked[Enforced], &s.blocked[Shadow])
}
