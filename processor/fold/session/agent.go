package session

import (
	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/coverage"
	"github.com/doomstop/doomstop/processor/fold/rules"
	"github.com/doomstop/doomstop/processor/fold/rules/table"
)

const keepSteps = 16

// agent is the root of a session, whose id is "", or a sub-agent.
type agent struct {
	id      string
	ordinal int64        // of the latest step; ordinals never start again
	recent  []step       // the latest steps, ending at ordinal
	labels  table.Hashes // theirs

	turnSteps      int64
	usageSteps     int64
	capWarnings    capSet
	stepsAfterStop int64
	stop           *stopInForce

	progressed int64       // the session's count of events at its latest progress
	observed   rules.Marks // in this turn
	pending    []pending
	// interrupted says that a turn that is not fresh, or a compaction, has come since the last step.
	interrupted bool

	coverage coverage.Memory
}

// step says what has been done about one model response.
type step byte

const (
	hasUsage step = 1 << iota
	steered
	escalated
	finalStep
	toldToStop
	warned // shifted by the enforcement
)

func (s step) is(flag step) bool { return s&flag != 0 }

// mark sets a flag, and reports whether it was clear.
func (s *step) mark(flag step) bool {
	was := *s
	*s |= flag
	return was != *s
}

func agentHash(id string) uint64 {
	if id == "" {
		return 0
	}
	return xxhash.Sum64String(id)
}

// scope is that of the agent's stop for a loop or for steps.
func (a *agent) scope() events.Scope {
	if a.id != "" {
		return events.ScopeAgent
	}
	return events.ScopeSession
}

// ordinalOf returns the number of the recent step with this label, or 0.
func (a *agent) ordinalOf(label events.Step) int64 {
	i := a.labels.Index(xxhash.Sum64String(string(label)))
	if i < 0 {
		return 0
	}
	return a.ordinal - int64(len(a.recent)-1-i)
}

// findStep finds or begins the step of the event. It finds none for the usage of a forgotten one.
func (f *Folder) findStep() {
	a := f.agent
	usage := f.e.Type == events.Usage
	f.ordinal = a.ordinalOf(f.e.Step)
	if f.ordinal == 0 {
		// While steps older than the table still lack their usage, an unknown label may be one of them.
		if usage && a.forgottenWithoutUsage() > 0 {
			a.usageSteps++
			return
		}
		table.Push(&a.recent, 0, keepSteps)
		a.labels.Push(xxhash.Sum64String(string(f.e.Step)), keepSteps)
		a.ordinal++
		a.turnSteps++
		f.s.steps++
		f.out.NewStep = true
		f.ordinal = a.ordinal
	}
	f.step = &a.recent[len(a.recent)-1-int(a.ordinal-f.ordinal)]
	if usage && f.step.mark(hasUsage) {
		a.usageSteps++
	}
}

func (a *agent) forgottenWithoutUsage() int64 {
	lacking := a.turnSteps - a.usageSteps
	for i := range a.recent {
		if !a.recent[i].is(hasUsage) {
			lacking--
		}
	}
	return lacking
}

// forgetLabels is for a turn, whose labels may start again, so that no usage is matched to an earlier step.
func (a *agent) forgetLabels() {
	a.recent = a.recent[:0]
	a.labels = a.labels[:0]
	a.usageSteps = a.turnSteps
}

// restartSteps starts the step cap again.
func (a *agent) restartSteps() {
	a.turnSteps = 0
	a.usageSteps = 0
	a.capWarnings = 0
}
