package events

import "time"

// The alerts.
const (
	AlertSessionStopped  = "session_stopped"
	AlertBudgetWarning   = "budget_warning"
	AlertBudgetExhausted = "budget_exhausted"
	AlertBudgetForecast  = "budget_forecast"
	AlertSpendSpike      = "spend_spike"
	AlertToolFailing     = "tool_failing"
	AlertProviderLimit   = "provider_limit"
	AlertUnpricedModel   = "unpriced_model"
	AlertEstimatedUsage  = "estimated_usage"
	AlertUnreadUsage     = "unread_usage"
	AlertUnjudgedRuns    = "unjudged_runs"
	AlertCreditHeld      = "credit_held"
	AlertClockJump       = "clock_jump"
)

// An alert's severity and status.
const (
	Info     = "info"
	Warning  = "warning"
	Critical = "critical"

	Firing   = "firing"
	Resolved = "resolved"
)

// Alert tells people about a condition: when it starts, each time that it has grown much worse, and
// when it ends. The records have different ids and agree in Incident, Name, Severity, Since and the
// subject. A fleet-wide alert has no Tenant. Its Sessions may be any tenant's, so no tenant may see it.
type Alert struct {
	Kind     string `json:"kind"`
	ID       string `json:"id"`
	Incident string `json:"incident"`
	Name     string `json:"name"`
	Severity string `json:"severity"`
	Status   string `json:"status"`
	// Update counts the times that a firing alert has been sent again for being much worse.
	Update int `json:"update,omitzero"`
	// Shadow marks an alert about a budget that is not enforced. It pages nobody.
	Shadow bool `json:"shadow,omitzero"`

	Tenant      string `json:"tenant,omitzero"`
	KeyID       string `json:"key_id,omitzero"`
	Tool        string `json:"tool,omitzero"`
	Model       string `json:"model,omitzero"`
	LimitSource string `json:"limit_source,omitzero"`
	// An alert about a budget has its Reset, without the zone. It is Shared if KeyID is a team's glob,
	// and Own if the key was made with the budget.
	Reset  string `json:"limit_reset,omitzero"`
	Shared bool   `json:"shared,omitzero"`
	Own    bool   `json:"own,omitzero"`

	Summary string            `json:"summary"`
	Figures map[string]Number `json:"figures,omitempty"`
	// Sessions are the dearest few of those that it is about.
	Sessions []AlertSession `json:"sessions,omitempty"`
	// URL is its page in the console. Like those of Sessions, it is added on the way to a receiver.
	URL string `json:"url,omitzero"`

	Since time.Time `json:"since"`
	Time  time.Time `json:"time"`
}

// AlertSession is a session that an alert names.
type AlertSession struct {
	Tenant string `json:"tenant"`
	ID     string `json:"session_id"`
	Tool   string `json:"tool,omitzero"`
	Cost   Money  `json:"cost_usd"`
	URL    string `json:"url,omitzero"`
}
