package events

import "github.com/doomstop/doomstop/events/versioned"

// The commands about a tool. They are actions of their own, so that a runtime which does not know
// them cannot take them for the stop or the resume of a whole tenant.
const (
	// Pause tells a runtime to await each call of the tool. The answer says whether the call may run.
	Pause   Action = "pause"
	Unpause Action = "unpause"

	ScopeTool Scope = "tool"
)

const (
	// ToolFailing is why a tool was paused, unless an Operator did it.
	ToolFailing Reason = "tool_failing"
	// ToolPaused is why a call of it was blocked.
	ToolPaused Reason = "tool_paused"
	// PauseEnded is why the pause was lifted, with the stops that were only for that tool.
	PauseEnded Reason = "pause_ended"
)

// AlertToolPaused lasts as long as a pause.
const AlertToolPaused = "tool_paused"

// AllCalls is the Calls of a circuit that a policy sets for a whole tool.
const AllCalls = "*"

// A Circuit is the calls that are paused together.
type Circuit struct {
	// Tenant is empty if an operator has paused the tool for every tenant.
	Tenant string `json:"tenant"`
	Tool   string `json:"tool"`
	// Calls is AllCalls, or the policy's match on arguments. It is empty in an operator's pause,
	// which takes in every call.
	Calls string `json:"calls,omitzero"`
}

// Circuit is what a pause or an unpause is about.
func (c *Command) Circuit() Circuit { return Circuit{Tenant: c.Tenant, Tool: c.Tool, Calls: c.Calls} }

// ByHand reports whether it is an operator who pauses the circuit, and not the policy.
func (c Circuit) ByHand() bool { return c.Calls == "" }

// Covers reports whether some of a tenant's calls of a tool are in the circuit.
func (c Circuit) Covers(tenant, tool string) bool {
	return c.Tool == tool && (c.Tenant == "" || c.Tenant == tenant)
}

// RecordKey is the circuit's key in the stops topic. Being an object, it is never an account's.
func (c Circuit) RecordKey() []byte { return versioned.Encode(c) }
