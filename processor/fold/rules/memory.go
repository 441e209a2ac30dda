package rules

import (
	"github.com/doomstop/doomstop/processor/fold/rules/table"
	"github.com/doomstop/doomstop/state/codec"
)

// A forgotten call, outcome or line looks new, so forgetting can hide a loop but cannot invent one.
const (
	keepStreaks  = 32
	keepOutcomes = 256
	keepOutputs  = 128
	keepOutlines = 4
	keepLines    = 1024

	// Each of a crowd of agents remembers less.
	keepOutcomesInCrowd = 128
	keepOutputsInCrowd  = 32
	keepLinesInCrowd    = 128
)

// Memory is all that the rules remember of one agent. The zero value is a new agent.
type Memory struct {
	reportsResults bool
	unanswered     steps // with calls that were let through since the last result

	rounds        steps // with calls that are not exempt
	refusedRound  int64
	progressStep  int64
	progressRound int64
	pace          pace
	streaks       []streak
	seen          seen
	clock         clock
	dialogue      dialogue

	waitedStep  int64 // the latest with a repeated call whose role is to wait
	helped      bool  // its latest progress was that of another agent, for which it waits
	rolesMatter bool  // in this turn something has come twice or drawn a warning, so the role of each call can matter

	inherited bool            // some of its hashes were made by version 1
	counters  [Number]counter // nil until it is first shown an input
}

// Restart forgets the agent's turn, for a fresh one. In strict mode streaks outlive turns.
func (m *Memory) Restart(strict bool) {
	next := Memory{reportsResults: m.reportsResults, seen: m.seen.emptied()}
	if strict {
		next.streaks = m.streaks
	}
	*m = next
}

// counter returns a rule's counter, making it if need be.
func (m *Memory) counter(rule int) counter {
	if m.counters[rule] == nil {
		m.counters[rule] = all[rule].newCounter()
	}
	return m.counters[rule]
}

// Walk codes the memory.
func (m *Memory) Walk(c *codec.Codec) {
	sinceVersion3 := true // version 2 left this flag clear
	c.Bools(&m.reportsResults, &m.inherited, &sinceVersion3, &m.helped, &m.rolesMatter)
	c.Ints(&m.unanswered.count, &m.unanswered.latest, &m.rounds.count, &m.rounds.latest, &m.refusedRound,
		&m.progressStep, &m.progressRound, &m.pace.roundAt, &m.pace.gap, &m.pace.pausedAt)
	for i := range codec.List(c, &m.streaks) {
		m.streaks[i].walk(c)
	}
	m.seen.walk(c)
	m.walkCounters(c)
	if !sinceVersion3 {
		m.waitedStep = 0
		m.clock = clock{}
		m.dialogue = dialogue{}
		return
	}
	c.Ints(&m.waitedStep)
	m.clock.walk(c)
	m.dialogue.walk(c)
}

// walkCounters stores only the counters that have been made, so a rule that is added later needs no
// new format.
func (m *Memory) walkCounters(c *codec.Codec) {
	var made int64
	for rule := range m.counters {
		if m.counters[rule] != nil {
			made |= 1 << rule
		}
	}
	c.Ints(&made)
	c.Require(made>>Number == 0)
	for rule := range Number {
		if made&(1<<rule) != 0 {
			m.counter(rule).walk(c)
		} else {
			m.counters[rule] = nil
		}
	}
}

// A Watcher shows one event at a time to an agent's rules. It holds only scratch space, so any
// Watcher gives the same result. The zero value is ready.
type Watcher struct {
	// Counts has each rule's count at the event, by index. Streak is that of a call.
	Counts [Number]Count
	Streak int64
	// Progressed says that the event was progress, and Helped that this was really another agent's.
	Progressed bool
	Helped     bool

	memory  *Memory
	crowded bool
	input   input
	scratch
}

// Begin starts on an event of an agent, at a time in Unix milliseconds.
func (w *Watcher) Begin(m *Memory, at int64, crowded bool) {
	w.Counts = [Number]Count{}
	w.Streak = 0
	w.Progressed = false
	w.Helped = false
	w.memory = m
	w.crowded = crowded
	w.input = input{}
	w.input.at, w.input.late = m.tick(at)
}

// show gives the input at hand to each rule that sees its kind.
func (w *Watcher) show(k kind) {
	w.input.kind = k
	w.input.progressStep = w.memory.progressStep
	for rule := range all {
		r := &all[rule]
		if r.sees&k == 0 {
			continue
		}
		notBegun := r.starts != nil && w.memory.counters[rule] == nil
		if notBegun && !r.starts(&w.input) {
			continue
		}
		count := w.memory.counter(rule).see(&w.input)
		if count.N > 0 {
			w.Counts[rule] = count
			w.memory.rolesMatter = w.memory.rolesMatter || count.N >= r.Rungs.Observe
		}
	}
}

// progress ends every streak, except that the step of the progress still counts.
func (w *Watcher) progress(step, round int64, regained bool) {
	m := w.memory
	m.progressStep = max(m.progressStep, step)
	m.progressRound = max(m.progressRound, round)
	m.endStreaks(step)
	m.helped = w.Helped
	w.Progressed = true
	w.input.regained = regained
	w.show(progressed)
}

// keep chooses the size of a table.
func (w *Watcher) keep(usually, inCrowd int) int {
	if w.crowded {
		return inCrowd
	}
	return usually
}

// firstTime remembers an outcome, and reports whether it is new since the turn began or the context
// was compacted.
func (w *Watcher) firstTime(outcome uint64) bool {
	return w.memory.seen.outcomes.Add(outcome, w.keep(keepOutcomes, keepOutcomesInCrowd))
}

func successOf(call, output uint64) uint64 { return table.Mix(call, output) }

func failureOf(call, output uint64) uint64 { return table.Mix(^call, output) }
