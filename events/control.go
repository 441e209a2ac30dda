package events

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The kinds of control record.
const (
	KindCommand = "command"
	KindAlert   = "alert"
)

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

// Number is an exact JSON number: a count, or dollars.
type Number string

// Count is n as a Number.
func Count[T ~int | ~int64](n T) Number { return Number(strconv.FormatInt(int64(n), 10)) }

// Number is the amount in dollars.
func (m Money) Number() Number { return Number(m.String()) }

func (n Number) MarshalJSON() ([]byte, error) { return []byte(n), nil }

func (n *Number) UnmarshalJSON(raw []byte) error {
	if jsontext.Value(raw).Kind() != '0' {
		return fmt.Errorf("%.20q is not a number", raw)
	}
	*n = Number(raw)
	return nil
}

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
	// AllowFinalResponse is set on every stop, and on nothing else.
	AllowFinalResponse *bool     `json:"allow_final_response,omitzero"`
	Until              time.Time `json:"until,omitzero"`
	// Seq orders the stops and resumes of one key or tenant.
	Seq int64 `json:"seq,omitzero"`
	// By and Why record an operator's action.
	By     string    `json:"by,omitzero"`
	Why    string    `json:"why,omitzero"`
	Policy string    `json:"policy,omitzero"`
	Time   time.Time `json:"time,omitzero"`
}

// FinalResponse reports whether a stop leaves room for one more step with tools off.
func (c *Command) FinalResponse() bool { return c.AllowFinalResponse != nil && *c.AllowFinalResponse }

// The alerts.
const (
	AlertSessionStopped  = "session_stopped"
	AlertBudgetWarning   = "budget_warning"
	AlertBudgetExhausted = "budget_exhausted"
	AlertSpendSpike      = "spend_spike"
	AlertToolFailing     = "tool_failing"
	AlertProviderLimit   = "provider_limit"
	AlertUnpricedModel   = "unpriced_model"
)

// An alert's severity and status.
const (
	Info     = "info"
	Warning  = "warning"
	Critical = "critical"

	Firing   = "firing"
	Resolved = "resolved"
)

// Alert tells people about a condition, once when it starts and once when it ends. The two
// records have different ids and agree in Incident, Name, Severity, Since and the subject.
// A fleet-wide alert has no Tenant and names none.
type Alert struct {
	Kind     string `json:"kind"`
	ID       string `json:"id"`
	Incident string `json:"incident"`
	Name     string `json:"name"`
	Severity string `json:"severity"`
	Status   string `json:"status"`

	Tenant      string `json:"tenant,omitzero"`
	KeyID       string `json:"key_id,omitzero"`
	Tool        string `json:"tool,omitzero"`
	Model       string `json:"model,omitzero"`
	LimitSource string `json:"limit_source,omitzero"`

	Summary string            `json:"summary"`
	Figures map[string]Number `json:"figures,omitempty"`
	Since   time.Time         `json:"since"`
	Time    time.Time         `json:"time"`
}

// Control is one record of the control topic. At most one field is set.
type Control struct {
	Command *Command
	Alert   *Alert
}

// ID is the same for every delivery of the record.
func (c Control) ID() string {
	switch {
	case c.Command != nil:
		return c.Command.ID
	case c.Alert != nil:
		return c.Alert.ID
	}
	return ""
}

// Encode returns the record as one line of JSON, without the line end.
func (c Control) Encode() ([]byte, error) {
	if c.Command != nil {
		return json.Marshal(c.Command)
	}
	return json.Marshal(c.Alert, json.Deterministic(true))
}

// DecodeControl reads a control record. One of an unknown kind has neither field set.
func DecodeControl(data []byte) (c Control, err error) {
	var head struct {
		Kind string `json:"kind"`
	}
	switch err = json.Unmarshal(data, &head); head.Kind {
	case KindCommand:
		err = json.Unmarshal(data, &c.Command)
	case KindAlert:
		err = json.Unmarshal(data, &c.Alert)
	}
	if err != nil {
		return Control{}, fmt.Errorf("unreadable control record: %w", err)
	}
	return c, nil
}

// DeriveID makes an id from the parts of a cause, so that folding it again gives the same id.
func DeriveID(cause ...string) string {
	var text []byte
	for _, part := range cause {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}
