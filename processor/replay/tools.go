package replay

import (
	"cmp"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/replay/report"
)

const (
	// maxTools bounds the tool names that are told apart, since agents can make them up.
	maxTools = 10_000
	// maxLateCalls bounds a session's lateCalls.
	maxLateCalls = 128
)

// lateCall is a call that was made under a stop. The fold does not follow those, but in a history
// that nobody enforced they ran, and their errors count.
type lateCall struct {
	ID   uint64
	Tool string
}

// countTool counts a call, or a call's error.
func (r *Result) countTool(t *tracked, e *events.Event, out *session.Output) {
	switch e.Type {
	case events.ToolCall:
		tool := r.tool(e.Tool)
		tool.Calls++
		if slices.ContainsFunc(out.Commands, func(c events.Command) bool { return refusesCall(&c) }) {
			tool.Refused++
		}
		if t.Main.everStopped() && e.CallID != "" {
			kept := t.LateCalls[max(0, len(t.LateCalls)-maxLateCalls+1):]
			t.LateCalls = append(kept, lateCall{ID: callID(e), Tool: e.Tool})
		}
	case events.ToolResult:
		name := cmp.Or(t.takeLateCall(e), out.Tool)
		if e.Status == events.Failed && name != "" {
			r.tool(name).Errors++
		}
	}
}

func callID(e *events.Event) uint64 { return xxhash.Sum64String(e.AgentID + "\xff" + e.CallID) }

// takeLateCall returns the tool of the late call that a result answers, if there is one.
func (t *tracked) takeLateCall(result *events.Event) (tool string) {
	id := callID(result)
	for i, call := range slices.Backward(t.LateCalls) {
		if call.ID == id {
			t.LateCalls = slices.Delete(t.LateCalls, i, i+1)
			return call.Tool
		}
	}
	return ""
}

func (r *Result) tool(name string) *report.Tool {
	if r.tools[name] == nil && len(r.tools) >= maxTools {
		name = "(other tools)"
	}
	if r.tools[name] == nil {
		r.tools[name] = &report.Tool{Name: name}
	}
	return r.tools[name]
}

// troubledTools returns the tools that failed or were refused, worst first.
func (r *Result) troubledTools() (tools []report.Tool) {
	for _, tool := range r.tools {
		if tool.Errors+tool.Refused > 0 {
			tools = append(tools, *tool)
		}
	}
	slices.SortFunc(tools, func(a, b report.Tool) int {
		return cmp.Or(cmp.Compare(b.Refused, a.Refused), cmp.Compare(b.Errors, a.Errors), cmp.Compare(a.Name, b.Name))
	})
	return tools
}
