package rules

import "github.com/doomstop/doomstop/state/codec"

// compactionSpiral counts the compactions between which the agent did no more than read again what
// it had lost.
var compactionSpiral = Rule{
	Name:        "compaction_spiral",
	Rungs:       Rungs{Observe: 3, Stop: 5},
	BeyondCalls: true,
	Cause:       "The context has been compacted {n} times with no new work in between.",
	Remedy:      "Reading everything again fills the context again. Read less at a time, and act on it at once.",
	Evidence:    "{n} compactions with no new work between them",
	sees:        compacted | resumed | said | excused | progressed,
	starts:      func(in *input) bool { return in.kind == compacted },
	newCounter:  func() counter { return &compactions{} },
}

type compactions struct {
	count int64
	begun bool // a compaction has come since the last step
}

func (s *compactions) see(in *input) Count {
	switch {
	case in.kind == compacted:
		s.begun = true
	case in.kind == resumed && s.begun:
		s.begun = false
		s.count++
		return Count{N: s.count}
	case in.kind == progressed && !in.regained, in.substantial, in.exempt:
		s.count = 0
	}
	return Count{}
}

func (s *compactions) walk(c *codec.Codec) {
	codec.Int(c, &s.count)
	c.Bools(&s.begun)
}
