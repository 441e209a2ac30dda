package rules

import (
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/rules/table"
	"github.com/doomstop/doomstop/state/codec"
)

// Version1 is what version 1 of a session's state holds of an agent's rules, ahead of its tables.
type Version1 struct {
	ReportsResults bool
	ProgressStep   int64
	Unanswered     int64
	LatestCallStep int64
	Stalled        int64
	LatestStalled  int64 // the latest step that Stalled counts
	StallBlocked   Marks
	Outcomes       table.Hashes
}

// ReadVersion1 makes a new Memory from those, and from the tables of calls and errors that c reads next.
func (m *Memory) ReadVersion1(c *codec.Codec, old Version1) {
	*m = Memory{
		reportsResults: old.ReportsResults,
		unanswered:     steps{count: old.Unanswered, latest: old.LatestCallStep},
		rounds:         steps{count: old.Stalled, latest: old.LatestCallStep},
		progressStep:   old.ProgressStep,
		seen:           seen{outcomes: old.Outcomes},
		inherited:      true,
	}
	*counterOf[*stalledSteps](m, stall) = stalledSteps{
		steps:   steps{count: old.Stalled, latest: old.LatestStalled},
		blocked: old.StallBlocked,
	}
	futileCalls := counterOf[*futileCalls](m, futile)
	for i := range codec.List(c, &m.streaks) {
		s := &m.streaks[i]
		failing := s.readVersion1(c)
		if failing.errors.count > 0 {
			futileCalls.entries = append(futileCalls.entries, failing)
		}
		m.rounds.count = max(m.rounds.count, s.length-1)
		m.pace.roundAt = max(m.pace.roundAt, s.at)
	}
	counterOf[*sameErrors](m, sameError).walk(c)
}

func (s *streak) readVersion1(c *codec.Codec) futileCall {
	var age int64
	var failed, refused bool
	c.Hashes(&s.call, &s.tool)
	c.Ints(&s.step, &s.at, &s.length, &age, &s.failing)
	c.Bools(&s.succeeded, &s.waiting, &s.outstanding, &s.retrying, &failed, &refused)
	s.since = s.at - age
	s.rounds = s.length
	failing := futileCall{call: s.call}
	if failed {
		c.Hashes(&failing.output)
		c.Ints(&failing.errors.count, &failing.errors.latest)
	}
	if refused {
		s.refusals.walk(c)
		failing.blocked = s.blocked
		failing.blockedAt = s.blockedAt
	}
	return failing
}

// ReadVersion1 reads the fields of a pending call that version 1 stored after its tool.
func (t *Ticket) ReadVersion1(c *codec.Codec) {
	c.Ints(&t.Step)
	c.Bools(&t.uncounted)
}

func counterOf[T counter](m *Memory, rule Rule) T { return m.counter(Index(rule.Name)).(T) }

// preferVersion1Hash names the output at hand as version 1 did, if the agent remembers it by that
// name. Otherwise the wider masks would make a known outcome look new, and start its streak again.
func (w *Watcher) preferVersion1Hash(e *events.Event) {
	in := &w.input
	old := w.outcomes.HashVersion1(e)
	outcomes := w.memory.seen.outcomes
	toolErrors := counterOf[*sameErrors](w.memory, sameError).entries
	if outcomes.Has(successOf(in.call, old)) || outcomes.Has(failureOf(in.call, old)) ||
		slices.ContainsFunc(toolErrors, func(a answer) bool { return a.output == old }) {
		in.output = old
	}
}
