package policy

import (
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/coverage"
)

// alertDefaults is the part of the built-in defaults that is about alerts.
const alertDefaults = `alerts:
  session_stopped: {sessions: 1, window: 5m}
  spend_spike: {factor: 5, min_usd: 10, window: 5m}
  tool_failing: {sessions: 20, error_rate: 0.5, window: 5m}
  provider_limit: {errors: 1, window: 5m}
  unpriced_model: {window: 24h}
  estimated_usage: {window: 24h}
  unread_usage: {window: 1h}
  unjudged_runs: {steps: 20, share: 0.2, window: 15m}
  budget_forecast: {share: 0.1, window: 1h}
`

// Alerts holds the thresholds of the alerts that budgets do not set.
type Alerts struct {
	SessionStopped, SpendSpike, ToolFailing, ProviderLimit   Threshold
	UnpricedModel, EstimatedUsage, UnreadUsage, UnjudgedRuns Threshold
	// BudgetForecast needs spending that has lasted for its Window, and has come to its Ratio of the limit.
	BudgetForecast Threshold
}

// Threshold says when one alert fires. A Window of 0 is off.
type Threshold struct {
	Window time.Duration
	Count  int64        // sessions, errors or steps in the window
	Ratio  float64      // a spike's factor, a tool's error rate, or the share of steps that are unjudged
	Spend  events.Money // the least spend that can be a spike
}

// Alarm reads the threshold of unjudged_runs.
func (t Threshold) Alarm() coverage.Alarm { return coverage.Alarm{Steps: t.Count, Share: t.Ratio} }

func readAlerts(n node, a *Alerts) {
	n.only("session_stopped", "spend_spike", "tool_failing", "provider_limit", "unpriced_model", "estimated_usage", "unread_usage", "unjudged_runs", "budget_forecast")
	read := func(name string, t *Threshold, longest time.Duration, keys ...string) {
		entry := n.child(name)
		if entry.off() {
			*t = Threshold{}
			return
		}
		entry.only(append(keys, "window")...)
		entry.child("window").duration(&t.Window, time.Second, longest)
		entry.child("sessions").count(&t.Count)
		entry.child("errors").count(&t.Count)
		entry.child("steps").count(&t.Count)
		entry.child("share").ratio(&t.Ratio, 1)
		entry.child("factor").ratio(&t.Ratio, 1000)
		entry.child("error_rate").ratio(&t.Ratio, 1)
		entry.child("min_usd").money(&t.Spend)
		if entry.child("sessions").off() || entry.child("errors").off() || entry.child("steps").off() {
			*t = Threshold{}
		}
	}
	read("session_stopped", &a.SessionStopped, day, "sessions")
	read("spend_spike", &a.SpendSpike, day, "factor", "min_usd")
	read("tool_failing", &a.ToolFailing, day, "sessions", "error_rate")
	read("provider_limit", &a.ProviderLimit, day, "errors")
	a.UnpricedModel.Count = 1
	read("unpriced_model", &a.UnpricedModel, 30*day)
	a.EstimatedUsage.Count = 1
	read("estimated_usage", &a.EstimatedUsage, 30*day)
	a.UnreadUsage.Count = 1
	read("unread_usage", &a.UnreadUsage, 30*day)
	read("budget_forecast", &a.BudgetForecast, 30*day, "share")
	read("unjudged_runs", &a.UnjudgedRuns, day, "steps", "share")
}
