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
	starts:     func(m *moment) bool { return m.kind == answered && m.news == stale },
	newCounter: func() counter { return &sameResults{} },
}

type sameResults struct{ answers }

func (s *sameResults) see(m *moment) Count {
	switch m.kind {
	case called:
		// The tool works, so an agent that answers a block with another call may find out what that gives.
		if !m.outstanding && !m.changedCourse && !m.polling {
			return s.judge(m)
		}
	case refused:
		s.refuse(m)
	case answered:
		// One call repeated is for the rules on repeats, until another has given the same.
		if m.news == stale || m.news == known && !m.polling && s.find(m) >= 0 {
			s.add(m)
		}
	case progressed, compacted:
		s.clear()
	}
	return Count{}
}
