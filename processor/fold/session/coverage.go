package session

import (
	"cmp"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/coverage"
)

// cover counts what the event at hand shows and lacks, once it has been folded.
func (f *Folder) cover() {
	out := &f.out
	if f.agent == nil {
		out.KeyID = f.e.KeyID
		out.Coverage = coverage.Outside(f.e, out.Unreported)
		return
	}
	out.KeyID = cmp.Or(f.s.keys.latest, events.Default)
	out.Coverage = f.agent.coverage.Count(f.e, coverage.Facts{
		At:      f.at,
		NewStep: out.NewStep,
		Paired:  out.Tool != "",
		Refused: out.Caught == events.Block || f.s.stopOn(f.agent) != nil,
		Guessed: out.Unreported,
		NoKey:   out.KeyID == events.Default,
	})
}
