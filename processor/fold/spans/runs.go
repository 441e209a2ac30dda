package spans

import (
	"cmp"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/state/codec"
)

// runs tells the run in progress from those whose spans come late. Only the senders' clocks can say
// that a span is late, and any of them may be wrong. So they are trusted within two bounds: no span
// is later than mostLate, and a run that goes on for more than lateSteps is the one in progress.
type runs struct {
	// current is the run in progress, and turnStart when it began. Times are in Unix microseconds.
	current   uint64
	turnStart int64
	// newest is when the latest span began.
	newest int64
	// known are the latest runs whose turns have come.
	known []knownRun
}

type knownRun struct {
	name uint64
	// refused is set if its turn seemed late, and so has cleared no streak.
	refused bool
	// excused counts its steps that were not judged, and lastExcused is the last of them.
	excused     int64
	lastExcused uint64
}

const (
	// mostLate is well over the five minutes for which a collector retries.
	mostLate  = int64(15 * time.Minute / time.Microsecond)
	lateSteps = 2
	keepRuns  = 32
)

func runOf(s *events.Span) uint64 { return hashOf(cmp.Or(s.Run, s.Trace)) }

// seemsLate reports whether a time is before another, and by no more than a delay can explain.
func seemsLate(start, other int64) bool { return start < other && other-start <= mostLate }

func (r *runs) find(name uint64) *knownRun {
	i := slices.IndexFunc(r.known, func(known knownRun) bool { return known.name == name })
	if i < 0 {
		return nil
	}
	return &r.known[i]
}

func (r *runs) hasBegun(s *events.Span) bool {
	return runOf(s) == r.current || r.find(runOf(s)) != nil
}

// beganWith reports whether a span is the one that began the turn in progress.
func (r *runs) beganWith(s *events.Span) bool {
	return runOf(s) == r.current && s.Start.UnixMicro() == r.turnStart
}

// admitTurn refuses a second turn of one run, and a turn that comes after its own calls or later
// ones, whose streaks and stops it would clear.
func (r *runs) admitTurn(s *events.Span) bool {
	if r.hasBegun(s) {
		return false
	}
	late := seemsLate(s.Start.UnixMicro(), r.newest)
	r.known = push(r.known, knownRun{name: runOf(s), refused: late}, keepRuns)
	if !late {
		r.begin(s)
	}
	return !late
}

func (r *runs) begin(s *events.Span) {
	r.current = runOf(s)
	r.turnStart = s.Start.UnixMicro()
	r.newest = r.turnStart
}

// isOfEarlierTurn notes a span's time, and reports whether it seems to be from before the turn in progress.
func (r *runs) isOfEarlierTurn(s *events.Span) bool {
	start := s.Start.UnixMicro()
	name := runOf(s)
	known := r.find(name)
	earlier := name != r.current && known != nil && (known.refused || seemsLate(start, r.turnStart))
	if !earlier && !seemsLate(start, r.newest) {
		r.newest = start
	}
	return earlier
}

// excuse reports whether an event of an earlier turn may still go unjudged.
func (r *runs) excuse(e *events.Event) bool {
	late := r.find(runOf(e.Span))
	if step := hashOf(string(e.Step)); step != late.lastExcused {
		late.lastExcused = step
		late.excused++
	}
	if late.excused > lateSteps {
		r.begin(e.Span)
		return false
	}
	return true
}

func (r *runs) walk(c *codec.Codec) {
	c.Hashes(&r.current)
	c.Ints(&r.turnStart, &r.newest)
	for i := range codec.List(c, &r.known) {
		known := &r.known[i]
		c.Hashes(&known.name, &known.lastExcused)
		c.Ints(&known.excused)
		c.Bools(&known.refused)
	}
}
