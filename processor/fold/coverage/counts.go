// Package coverage owns the answer to "how much of this traffic can be judged?". The session fold
// counts what each event shows or lacks, the fleet fold adds that up for each key, and every place
// that tells an operator takes its words from here.
package coverage

import (
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/state/codec"
)

// Counts only grow, so that they can travel in totals. A step's events come in any order, so what is
// missing is counted as two figures, what was due and what has come, and is their difference.
type Counts struct {
	Steps int64 `json:"steps,omitzero"`
	Calls int64 `json:"calls,omitzero"`

	// Unseen steps showed neither a call nor text when they began. SeenLate ones have since.
	Unseen   int64 `json:"unseen,omitzero"`
	SeenLate int64 `json:"seen_late,omitzero"`
	// BareCalls had no arguments, and BareSteps had such a call.
	BareCalls int64 `json:"bare_calls,omitzero"`
	BareSteps int64 `json:"bare_steps,omitzero"`
	// Answered calls have had a result that says something, or need none.
	Answered int64 `json:"answered,omitzero"`
	// Metered steps have had their usage reported.
	Metered int64 `json:"metered,omitzero"`
	// Unread counts the spans with usage that was not read.
	Unread int64 `json:"unread,omitzero"`
	// Unguarded steps could not be judged, in a run that has gone on long enough to be a loop.
	Unguarded int64 `json:"unguarded,omitzero"`
}

// With combines each figure with the other's.
func (c Counts) With(other Counts, op func(a, b int64) int64) Counts {
	return Counts{
		Steps:     op(c.Steps, other.Steps),
		Calls:     op(c.Calls, other.Calls),
		Unseen:    op(c.Unseen, other.Unseen),
		SeenLate:  op(c.SeenLate, other.SeenLate),
		BareCalls: op(c.BareCalls, other.BareCalls),
		BareSteps: op(c.BareSteps, other.BareSteps),
		Answered:  op(c.Answered, other.Answered),
		Metered:   op(c.Metered, other.Metered),
		Unread:    op(c.Unread, other.Unread),
		Unguarded: op(c.Unguarded, other.Unguarded),
	}
}

// Plus adds two counts.
func (c Counts) Plus(other Counts) Counts { return c.With(other, events.Sum) }

// IsZero reports whether nothing was counted.
func (c Counts) IsZero() bool { return c == Counts{} }

// Walk writes or reads the counts.
func (c *Counts) Walk(coder *codec.Codec) {
	coder.Ints(&c.Steps, &c.Calls, &c.Unseen, &c.SeenLate, &c.BareCalls, &c.BareSteps, &c.Answered, &c.Metered, &c.Unread, &c.Unguarded)
}

// Unjudged is how many steps gave the rules nothing to compare.
func (c Counts) Unjudged() int64 { return events.Sum(c.withoutCalls(), c.BareSteps) }

func (c Counts) withoutCalls() int64 { return max(0, c.Unseen-c.SeenLate) }

// An Alarm says when a key's unjudged runs are worth a person's time.
type Alarm struct {
	// Steps is how many steps of such runs it takes.
	Steps int64
	// Share is the least that the unjudged steps must be, of themselves and the calls that were
	// judged. Below it, the key's runtime does report its calls, and these runs merely made none.
	Share float64
}

// Rings reports whether the counts of one key call for a warning.
func (a Alarm) Rings(c Counts) bool {
	unjudged := c.Unjudged()
	judgedCalls := max(0, c.Calls-c.BareCalls)
	enough := a.Steps > 0 && min(c.Unguarded, unjudged) >= a.Steps
	return enough && float64(unjudged) >= a.Share*float64(events.Sum(unjudged, judgedCalls))
}
