package admin

import (
	"cmp"
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
)

// These act on an entry's Tool, for its Tenant or, if that is empty, for every tenant.
const (
	PauseTool  Kind = "pause_tool"
	ResumeTool Kind = "resume_tool"
)

// pausedAfter returns the operators' pauses that stand after the entry, given those before it.
func (e *Entry) pausedAfter(before []session.Pause) []session.Pause {
	circuit := events.Circuit{Tenant: e.Tenant, Tool: e.Tool}
	switch e.Kind {
	case PauseTool:
		if slices.ContainsFunc(before, func(p session.Pause) bool { return p.Circuit == circuit }) {
			return before
		}
		evidence := cmp.Or(e.By, "an operator") + " paused it: " + e.Why
		return append(slices.Clip(before), session.Pause{Circuit: circuit, By: e.By, Evidence: evidence})
	case ResumeTool:
		return slices.DeleteFunc(slices.Clone(before), func(p session.Pause) bool { return circuit.Covers(p.Tenant, p.Tool) })
	}
	return before
}
