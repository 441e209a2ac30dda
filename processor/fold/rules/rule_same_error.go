package rules

import "github.com/doomstop/doomstop/events"

// sameError counts the steps since progress in which one tool gave one error, whatever the arguments.
var sameError = Rule{
	Name:       "same_error",
	Rungs:      Rungs{Observe: 3, Block: 6, Stop: 9},
	Cause:      "This tool keeps giving the same error, whatever its arguments.",
	Remedy:     "The arguments are not the problem. Deal with the cause of the error, or report it.",
	Evidence:   "one error from this tool in {n} steps",
	sees:       called | refused | answered | progressed,
	newCounter: func() counter { return &sameErrors{} },
}

type sameErrors struct{ answers }

func (s *sameErrors) see(in *input) Count {
	mayBeOnPurpose := in.polling || in.expected || in.call == 0 // without its arguments, a call may be a wait
	switch in.kind {
	case called:
		if !in.outstanding && !mayBeOnPurpose {
			return s.judge(in)
		}
	case refused:
		s.refuse(in)
	case answered:
		saysWhy := in.output != events.NoOutput && in.output != events.EmptyOutput
		if in.news == failure && saysWhy && !mayBeOnPurpose {
			s.add(in)
		}
	case progressed:
		s.clear()
	}
	return Count{}
}
