package policy

import (
	"time"

	"github.com/doomstop/doomstop/events"
)

// alertDefaults is the part of the built-in defaults that is about alerts.
const alertDefaults = `alerts:
  session_stopped: {sessions: 1, window: 5m}
  spend_spike: {factor: 5, min_usd: 10, window: 5m}
  tool_failing: {sessions: 20, error_rate: 0.5, window: 5m}
  provider_limit: {errors: 1, window: 5m}
  unpriced_model: {window: 24h}
  estimated_usage: {window: 24h}
`

// Alerts holds the thresholds of the alerts that budgets do not set.
type Alerts struct {
	SessionStopped, SpendSpike, ToolFailing, ProviderLimit, UnpricedModel, EstimatedUsage Threshold
}

// Threshold says when one alert fires. A Window of 0 is off.
type Threshold struct {
	Window time.Duration
	Count  int64        // sessions or errors in the window
	Ratio  float64      // a spike's factor, or a tool's error rate
	Spend  events.Money // the least spend that can be a spike
}

func readAlerts(n node, a *Alerts) {
	n.only("session_stopped", "spend_spike", "tool_failing", "provider_limit", "unpriced_model", "estimated_usage")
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
		entry.child("factor").ratio(&t.Ratio, 1000)
		entry.child("error_rate").ratio(&t.Ratio, 1)
		entry.child("min_usd").money(&t.Spend)
		if entry.child("sessions").off() || entry.child("errors").off() {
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
}
