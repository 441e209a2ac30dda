package rules

// sameResult counts the steps since progress in which new calls of one tool gave one long output
// that the agent had seen already.
var sameResult = Rule{
	Name:       "same_result",
	Rungs:      Rungs{Observe: 4, Block: 7, Stop: 10},
	Cause:      "This tool keeps giving the same result, whatever its arguments.",
	Remedy:     "Asking in other words will not change it. Work with that result, or look somewhere else.",
	Evidence:   "one result from this tool in {n} steps, whatever the arguments",
	sees:       called | refused | answered | progressed | compacted,
	starts:     func(in *input) bool { return in.kind == answered && in.news == stale },
	newCounter: func() counter { return &sameResults{} },
}

type sameResults struct{ answers }

func (s *sameResults) see(in *input) Count {
	switch in.kind {
	case called:
		// The tool works, so an agent that answers a block with another call may find out what that gives.
		if !in.outstanding && !in.changedCourse && !in.polling {
			return s.judge(in)
		}
	case refused:
		s.refuse(in)
	case answered:
		// One call repeated is for the rules on repeats, until another has given the same.
		repeatsSharedResult := in.news == known && !in.polling && s.find(in) >= 0
		if in.news == stale || repeatsSharedResult {
			s.add(in)
		}
	case progressed, compacted:
		s.clear()
	}
	return Count{}
}
