package rules

import (
	"slices"

	"github.com/doomstop/doomstop/processor/fold/rules/table"
	"github.com/doomstop/doomstop/state/codec"
)

// These two rules see the agent that keeps coming back to what it has been told, while slight
// progress in between ends each of its streaks.
var (
	// sameAnswer counts the steps of the last 16, this one included, in which the call at hand got an
	// answer that it had had. A check that passes after each edit takes half of them at most.
	sameAnswer = Rule{
		Name:       "same_answer",
		Rungs:      Rungs{Observe: 9, Block: 10, Stop: 13},
		Most:       answersWindow,
		Cause:      "This call has taken {n} of the last 16 steps, and told you nothing new.",
		Remedy:     "You know what it gives. Leave it, and take the next step or report what is in the way.",
		Evidence:   "one call, with an answer that it had had, in {n} of the last 16 steps",
		sees:       called | refused | answered | progressed | compacted,
		starts:     func(in *input) bool { return in.hadBefore },
		newCounter: func() counter { return &sameAnswers{} },
	}
	// oldAnswers counts the steps of the last 16 that got an answer which had come before, whatever the call.
	oldAnswers = Rule{
		Name:       "old_answers",
		Rungs:      Rungs{Observe: 10, Steer: 12, Block: 14, Stop: 16},
		Most:       answersWindow,
		Cause:      "{n} of the last 16 steps got an answer that had come before.",
		Remedy:     "Rewording these calls does not change what they give. Question your approach, or report what you know.",
		Evidence:   "{n} of the last 16 steps got an answer that had come before",
		sees:       called | refused | answered | progressed | compacted,
		starts:     (*input).hasOldAnswer,
		newCounter: func() counter { return &oldAnswerSteps{} },
	}
)

const (
	answersWindow = 16
	// fewestAnswers is how many different answers must be going round. A batch of work gets fewer: a
	// receipt for each action, and a check or two that pass.
	fewestAnswers = 4
	// fewestReturns is how often the agent must have come back to the call from other work. One that
	// polls, and now and then looks elsewhere, does so less often.
	fewestReturns = 3
)

func (in *input) hasOldAnswer() bool { return in.hadBefore || in.news == stale || in.oldProse }

// oldRounds lists the latest rounds in which every answer was old, with what a rule notes of each.
type oldRounds struct {
	entries  []oldRound
	newRound int64 // the latest with some other answer
	blocked  Marks
	held     int64 // the count at that block
}

type oldRound struct {
	round int64
	mark  uint64
}

// note takes a result, or a refusal.
func (o *oldRounds) note(in *input, old bool, mark uint64) {
	switch {
	case in.exempt || in.expected || in.uncounted:
	case !old:
		o.newRound = max(o.newRound, in.round)
		o.entries = slices.DeleteFunc(o.entries, func(e oldRound) bool { return e.round == in.round })
	case in.round > o.newRound && (len(o.entries) == 0 || in.round > o.entries[len(o.entries)-1].round):
		table.Push(&o.entries, oldRound{round: in.round, mark: mark}, answersWindow)
	}
}

// count returns a rule's count for the call at hand. One that was refused stays so until there is
// progress, though the window may have moved on.
func (o *oldRounds) count(in *input, n int64) Count {
	if in.streak.wasRefused() && o.blocked != (Marks{}) {
		n = max(n, o.held)
	}
	if n == 0 {
		return Count{}
	}
	if o.blocked == (Marks{}) {
		o.held = n
	}
	return Count{N: n, Blocked: &o.blocked}
}

// between returns the entries from one round up to, and not with, another.
func (o *oldRounds) between(from, to int64) []oldRound {
	entries := o.entries
	for len(entries) > 0 && entries[0].round < from {
		entries = entries[1:]
	}
	for len(entries) > 0 && entries[len(entries)-1].round >= to {
		entries = entries[:len(entries)-1]
	}
	return entries
}

func (o *oldRounds) walk(c *codec.Codec) {
	c.Ints(&o.newRound, &o.held, &o.blocked[Enforced], &o.blocked[Shadow])
	for i := range codec.List(c, &o.entries) {
		c.Ints(&o.entries[i].round)
		c.Hashes(&o.entries[i].mark)
	}
}

// sameAnswers marks each round with its call.
type sameAnswers struct{ oldRounds }

func (s *sameAnswers) see(in *input) Count {
	switch in.kind {
	case compacted:
		*s = sameAnswers{}
	case answered:
		s.note(in, in.hadBefore, in.call)
		if !in.hadBefore { // the call has got somewhere at last
			s.entries = slices.DeleteFunc(s.entries, func(e oldRound) bool { return e.mark == in.call })
		}
	case progressed:
		s.blocked = Marks{}
	case refused:
		s.note(in, true, in.call)
	case called:
		if in.repeats() && !in.expected {
			return s.count(in, s.rounds(in))
		}
	}
	return Count{}
}

func (s *sameAnswers) rounds(in *input) int64 {
	var count, returns, previous int64
	add := func(round int64) {
		if count > 0 && round > previous+1 {
			returns++
		}
		count++
		previous = round
	}
	for _, e := range s.between(in.round-answersWindow+1, in.round) {
		if e.mark == in.call {
			add(e.round)
		}
	}
	add(in.round)
	if returns < fewestReturns {
		return 0
	}
	return count
}

// oldAnswerSteps marks each round with its output.
type oldAnswerSteps struct{ oldRounds }

func (o *oldAnswerSteps) see(in *input) Count {
	switch in.kind {
	case compacted:
		*o = oldAnswerSteps{}
	case answered:
		o.note(in, in.hasOldAnswer() && !in.polling, in.output)
	case progressed:
		o.blocked = Marks{}
	case refused:
		o.note(in, true, in.call)
	case called:
		return o.count(in, o.rounds(in))
	}
	return Count{}
}

func (o *oldAnswerSteps) rounds(in *input) int64 {
	rounds := o.between(in.round-answersWindow, in.round)
	if len(rounds) == 0 || rounds[len(rounds)-1].round != in.round-1 {
		return 0
	}
	different := 0
	for i, e := range rounds {
		if !slices.ContainsFunc(rounds[:i], func(earlier oldRound) bool { return earlier.mark == e.mark }) {
			different++
		}
	}
	if different < fewestAnswers || in.changedCourse || in.polling || in.outstanding {
		return 0
	}
	return int64(len(rounds))
}
