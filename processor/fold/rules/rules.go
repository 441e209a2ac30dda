// Package rules owns the ways to recognise a loop. A Watcher turns an agent's events into inputs,
// such as "this result showed nothing new", and each rule keeps a count from the inputs that it
// cares about. The session fold compares those counts with the policy's rungs.
//
// To add a rule, write its file and add it to the list below.
package rules

import "github.com/doomstop/doomstop/state/codec"

// all lists the rules. Where two reach equally strong rungs, the earlier one speaks. Their counters
// are stored in this order, so a new rule goes last.
var all = [...]Rule{
	repeatFailing,
	repeatUnchanged,
	repeatPolling,
	sameError,
	futile,
	stall,
	sameResult,
	recurrence,
	fruitless,
	overwrite,
	idleEcho,
	repeatText,
	babble,
	idleTurns,
	compactionSpiral,
	repeatExchange,
	sameAnswer,
	oldAnswers,
}

// Number is how many rules there are. A rule's index is its place among them.
const Number = len(all)

// All returns the rules, by index.
func All() [Number]Rule { return all }

// At returns the rule with this index.
func At(index int) Rule { return all[index] }

// Index returns the index of the rule with this name, or -1.
func Index(name string) int {
	for i := range all {
		if all[i].Name == name {
			return i
		}
	}
	return -1
}

// A Rule is one way to recognise a loop.
type Rule struct {
	Name  string
	Rungs Rungs // its defaults
	Most  int64 // the highest that its count can go, if there is such a limit
	// BeyondCalls says that it judges words or turns, so there is no call to block and no tool to tune it for.
	BeyondCalls bool
	// Cause tells the model what it has done, and Evidence tells a person reading the timeline.
	// In both, {n} stands for the count.
	Cause    string
	Evidence string
	// Remedy is what a steer advises the model to do.
	Remedy string

	sees kind // the inputs that its counter is shown
	// starts, if set, says which input is the first that can matter. Until then the rule has no
	// counter, and so costs most agents nothing.
	starts     func(*input) bool
	newCounter func() counter
}

// Rungs are the counts at which a rule acts. A rung of 0 is off.
type Rungs struct {
	Observe  int64
	Steer    int64
	Escalate int64
	Block    int64
	Stop     int64
}

// A counter is one rule's state for one agent in one turn.
type counter interface {
	// see learns from an input. If the rule has a view of that input, it returns its count.
	see(in *input) Count
	// walk codes every field of the state.
	walk(c *codec.Codec)
}

// Count is how far an agent has gone in one kind of loop. The zero value is no view.
type Count struct {
	N int64
	// Blocked is when this loop was first blocked, for the caller to read and set, since no stop
	// comes before a block. It is nil for a rule that is BeyondCalls.
	Blocked *Marks
}

// Enforcement tells enforced rules from those in shadow mode. They are judged apart, so that a rule
// on trial never hides a real one.
type Enforcement uint8

const (
	Enforced Enforcement = iota
	Shadow
)

// Marks holds the step at which a rung was first reached, or 0, for each Enforcement.
type Marks [2]int64

// Set marks a step, unless an earlier one is marked.
func (m *Marks) Set(e Enforcement, step int64) {
	if m[e] == 0 {
		m[e] = step
	}
}

// Before reports whether the mark was set before this step.
func (m *Marks) Before(e Enforcement, step int64) bool { return m[e] != 0 && m[e] < step }

// steps counts steps, each once however many calls it has.
type steps struct {
	count  int64
	latest int64
}

// with is the count if this step were added.
func (s steps) with(step int64) int64 {
	if step <= s.latest {
		return s.count
	}
	return s.count + 1
}

func (s *steps) add(step int64) {
	s.count = s.with(step)
	s.latest = max(s.latest, step)
}
