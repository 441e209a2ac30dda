// Package policy owns what operators configure: rules, caps, prices, budgets and alert
// thresholds. A Policy never changes once parsed, so goroutines may share one.
package policy

import (
	"time"

	"github.com/doomstop/doomstop/events"
)

// Policy is one parsed policy file.
type Policy struct {
	Text string
	// Digest is equal for files that differ only in comments, layout or order.
	Digest string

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

	Budgets []Budget
	Alerts  Alerts

	anyTool  Tool
	tools    map[string]*Tool
	globs    []toolGlob // longest first
	prices   map[string]Price
	builtIn  map[string]Price
	fallback Price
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

func defaults() *Settings {
	const window = 5 * time.Minute
	return &Settings{
		Enforce:            true,
		AllowFinalResponse: true,
		MaxSteps:           250,
		MaxCost:            50 * events.Dollar,
		MaxCostWindow:      PerSession,
		SessionTTL:         7 * 24 * time.Hour,
		Alerts: Alerts{
			SessionStopped: Threshold{Window: window, Count: 1},
			SpendSpike:     Threshold{Window: window, Ratio: 5, Spend: 10 * events.Dollar},
			ToolFailing:    Threshold{Window: window, Count: 20, Ratio: 0.5},
			ProviderLimit:  Threshold{Window: window, Count: 1},
			UnpricedModel:  Threshold{Window: 24 * time.Hour, Count: 1},
		},
		anyTool: Tool{Rules: [Rules]Ladder{
			RepeatFailing:   {Observe: 2, Block: 3, Stop: 6},
			RepeatUnchanged: {Observe: 3, Block: 4, Stop: 7},
			RepeatPolling:   {Observe: 5, Block: 20, Stop: 23},
			SameError:       {Observe: 3, Block: 6, Stop: 9},
			Futile:          {Observe: 4, Block: 10, Stop: 13},
			Stall:           {Observe: 8, Stop: 15},
		}},
		fallback: perMillion(5000, 25000, 500, 6250),
	}
}
