package rules

import (
	"math/bits"

	"github.com/doomstop/doomstop/state/codec"
)

// fruitless counts how many of the last 24 steps with tool calls failed, showed nothing new or found
// nothing. It sees the agent whose rare and slight progress keeps ending a stall.
var fruitless = Rule{
	Name:       "fruitless",
	Rungs:      Rungs{Observe: 18, Block: 20, Stop: 24},
	Most:       fruitlessWindow,
	Cause:      "{n} of the last 24 steps failed, found nothing or showed nothing new.",
	Remedy:     "More guesses of this kind are unlikely to help. Go back to what you know for certain, or report.",
	Evidence:   "{n} of the last 24 steps failed, found nothing or showed nothing new",
	sees:       called | refused | answered | compacted,
	newCounter: func() counter { return &recentRounds{} },
}

const fruitlessWindow = 24

// recentRounds has a bit for each round in each set, the latest round lowest.
type recentRounds struct {
	round    int64
	fruitful int64 // some result was fresh
	wasted   int64 // some result was a failure or nothing new
	empty    int64 // some call found nothing, or was refused
	blocked  Marks
}

func (r *recentRounds) see(in *input) Count {
	if in.kind == compacted {
		*r = recentRounds{}
		return Count{}
	}
	if in.exempt {
		return Count{}
	}
	r.advance(in.round)
	bit := int64(1) << min(r.round-in.round, fruitlessWindow+1)
	switch {
	case in.kind == called:
		return r.judge(in)
	case in.kind == answered && in.news == fresh:
		r.fruitful |= bit
	case in.polling:
	case in.kind == refused || in.news == foundNothing:
		r.empty |= bit
	default:
		r.wasted |= bit
	}
	return Count{}
}

func (r *recentRounds) advance(round int64) {
	if round <= r.round {
		return
	}
	const kept = 1<<(fruitlessWindow+1) - 1
	by := round - r.round
	r.round = round
	r.fruitful = r.fruitful << by & kept
	r.wasted = r.wasted << by & kept
	r.empty = r.empty << by & kept
}

func (r *recentRounds) judge(in *input) Count {
	const earlier = (1<<fruitlessWindow - 1) << 1
	const previous = 1 << 1
	barren := (r.wasted | r.empty) &^ r.fruitful & earlier
	// Going through a list and finding nothing for each item is work, unless other things go wrong too.
	troubled := bits.OnesCount64(uint64(barren&r.wasted)) >= 2
	if barren&previous == 0 {
		r.blocked = Marks{}
		return Count{}
	}
	if !troubled || in.changedCourse || in.polling {
		return Count{}
	}
	return Count{N: int64(bits.OnesCount64(uint64(barren))), Blocked: &r.blocked}
}

func (r *recentRounds) walk(c *codec.Codec) {
	c.Ints(&r.round, &r.fruitful, &r.wasted, &r.empty, &r.blocked[Enforced], &r.blocked[Shadow])
}
