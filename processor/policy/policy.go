// Package policy owns what operators configure: rules, caps, prices, budgets and alert
// thresholds. A Policy never changes once parsed, so goroutines may share one.
package policy

import (
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

// Policy is one parsed policy file.
type Policy struct {
	Text string
	// Digest is equal for files that differ only in comments, layout or order.
	Digest string
	// Basis is what the text was read on.
	Basis Basis

	base    *Settings
	tenants map[string]*Settings
	chosen  map[string]bool // the top-level keys that the file sets
}

// For returns the settings of a tenant. "" gives those that are not any tenant's.
func (p *Policy) For(tenant string) *Settings {
	if s, ok := p.tenants[tenant]; ok {
		return s
	}
	return p.base
}

// Settings is the policy as it applies to one tenant. A cap of 0 is off.
type Settings struct {
	Strict             bool
	Enforce            bool
	AllowFinalResponse bool

	MaxSteps       int64
	MaxCost        events.Money
	MaxCostWindow  CostWindow
	MaxTotalTokens int64
	MaxAgents      int64
	SessionTTL     time.Duration
	// MaxUnattendedCost caps what a session spends between two prompts of a person.
	MaxUnattendedCost events.Money
	// WarnCostAt is the share of either cap on cost at which a person is warned, or 0.
	WarnCostAt float64

	Budgets []escrow.Budget
	// OutageOverdraft is what each gateway may spend for a tenant without an allowance, while its claims get no answer.
	OutageOverdraft events.Money
	Alerts          Alerts

	rulesVersion int // of the basis
	budgetIndex
	loops
	pricing
}

// MaxAgentsLimit is the largest max_agents, and so how many sub-agents a session tells apart.
const MaxAgentsLimit = 1024

// CostWindow is the span over which max_cost_usd adds up.
type CostWindow string

const (
	PerSession CostWindow = "session"
	PerTurn    CostWindow = "turn"
	PerDay     CostWindow = "day"
)
