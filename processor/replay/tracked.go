package replay

import (
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/replay/report"
)

// tracked is all that replay keeps for one session.
type tracked struct {
	Main     simulation
	Baseline *simulation
	Probe    *probe
	InRange  bool

	// What the history says of the session, whatever the policy.
	Succeeded, Failed bool
	Source            string
	HasUsage          bool
	Partial           bool
	OtherRules        bool
	Stint             stint
	OutOfBudget       bool              // set as it is read, from the audit
	Findings          []session.Finding // the latest on each rule and tool

	Clock fileClock

	LateCalls []lateCall
	Kept      bool // its timeline is
	Effects   int
}

// learn notes what an entry says of its session.
func (t *tracked) learn(e *Entry) {
	if e.Label.Success != nil {
		t.Succeeded = *e.Label.Success
		t.Failed = !t.Succeeded
		t.Source = e.Label.Source
	}
	if e.Order != nil && e.Order.Finding != nil {
		latest := *e.Order.Finding
		t.Findings = slices.DeleteFunc(t.Findings, func(f session.Finding) bool { return f.Rule == latest.Rule && f.Tool == latest.Tool })
		t.Findings = append(t.Findings, latest)
	}
	if e.reportsUsage() {
		t.HasUsage = true
	}
	if e.underOtherRules() {
		t.OtherRules = true
	}
}

// reportsUsage is false of the usage event with which an importer only marks a step.
func (e *Entry) reportsUsage() bool {
	usage := e.Event
	if usage == nil || usage.Type != events.Usage {
		return false
	}
	free := usage.Cost != nil && *usage.Cost == 0
	return !e.Imported || !free || events.Sum(usage.Tokens()) > 0
}

// summary returns the totals of one of the session's simulations, at the end of its history.
func (t *tracked) summary(r *simulation) report.Session {
	s := r.Session
	s.Stopped = r.stopped()
	s.CostUnknown = s.Steps > 0 && !t.HasUsage
	s.Partial = t.Partial
	s.OutOfBudget = t.OutOfBudget
	s.Findings = t.Findings
	s.OtherRules = t.OtherRules
	if t.Succeeded || t.Failed {
		s.Success = new(t.Succeeded)
		s.Source = t.Source
	}
	return s
}
