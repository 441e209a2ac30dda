package events

import "time"

// Unattached begins the session id under which a key's usage outside any run is counted. Such a
// session is only charged: it has no steps, rules, caps or commands.
const Unattached = "doomstop:unattached:"

// Action is what a command asks of a runtime.
type Action string

const (
	Allow   Action = "allow"
	Observe Action = "observe"
	Block   Action = "block"
	Stop    Action = "stop"
	Resume  Action = "resume"
)

// Scope is what a command applies to.
type Scope string

const (
	ScopeCall    Scope = "call"
	ScopeAgent   Scope = "agent"
	ScopeSession Scope = "session"
	ScopeKey     Scope = "key"
	ScopeTenant  Scope = "tenant"
)

// Reason is why a command was given.
type Reason string

const (
	DoomLoop        Reason = "doom_loop"
	MaxSteps        Reason = "max_steps"
	MaxCost         Reason = "max_cost"
	MaxTotalTokens  Reason = "max_total_tokens"
	MaxAgents       Reason = "max_agents"
	BudgetExhausted Reason = "budget_exhausted"
	Operator        Reason = "operator"

	// A resume gives one of these, or Operator.
	NewTurn     Reason = "new_turn"
	NewWindow   Reason = "new_window"
	LimitRaised Reason = "limit_raised"
)

// UnattendedCost is the Rule of a MaxCost command whose cap is on what has been spent since a
// person's last prompt.
const UnattendedCost = "max_unattended_cost"

// Command tells a runtime what to do. It never holds arguments or outputs.
type Command struct {
	Kind   string `json:"kind"`
	ID     string `json:"id"`
	Action Action `json:"action"`
	Scope  Scope  `json:"scope"`
	Reason Reason `json:"reason,omitzero"`
	Rule   string `json:"rule,omitzero"`
	// Shadow marks an observe from a rule that is not enforced: no client waits or obeys.
	Shadow bool   `json:"shadow,omitzero"`
	Would  Action `json:"would,omitzero"`

	Tenant      string `json:"tenant"`
	KeyID       string `json:"key_id,omitzero"`
	SessionID   string `json:"session_id,omitzero"`
	AgentID     string `json:"agent_id,omitzero"`
	TurnID      string `json:"turn_id,omitzero"`
	Step        Step   `json:"step,omitzero"`
	CallID      string `json:"call_id,omitzero"`
	EventID     string `json:"event_id,omitzero"`
	Tool        string `json:"tool,omitzero"`
	Fingerprint string `json:"fingerprint,omitzero"`

	Streak int    `json:"streak,omitzero"`
	Limit  Number `json:"limit,omitzero"`
	Total  Number `json:"total,omitzero"`
	// A block or stop of a session says what it has cost so far, and when its first event came.
	Cost         Money     `json:"cost_usd,omitzero"`
	SessionStart time.Time `json:"session_start,omitzero"`

	Message string `json:"message,omitzero"`
	// Notice is for people. No fold sets it: it is added where a command is handed to a runtime.
	Notice string `json:"notice,omitzero"`
	// Evidence is what a rule saw, in a sentence for people.
	Evidence string `json:"evidence,omitzero"`
	// An observe may carry Advice, a message to give the model before its next step, or a Model
	// to use for that one step.
	Advice string `json:"advice,omitzero"`
	Model  string `json:"model,omitzero"`
	// AllowFinalResponse is set on every stop, and on nothing else.
	AllowFinalResponse *bool     `json:"allow_final_response,omitzero"`
	Until              time.Time `json:"until,omitzero"`
	// A pause says which Calls of the tool it is about, and when a few may be tried again. See Circuit.
	Calls   string    `json:"calls,omitzero"`
	RetryAt time.Time `json:"retry_at,omitzero"`
	// Seq orders the commands of one key, tenant or circuit.
	Seq int64 `json:"seq,omitzero"`
	// By and Why record an operator's action.
	By     string    `json:"by,omitzero"`
	Why    string    `json:"why,omitzero"`
	Policy string    `json:"policy,omitzero"`
	Time   time.Time `json:"time,omitzero"`
}

// FinalResponse reports whether a stop leaves room for one more step with tools off.
func (c *Command) FinalResponse() bool { return c.AllowFinalResponse != nil && *c.AllowFinalResponse }
