package events

import "time"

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
