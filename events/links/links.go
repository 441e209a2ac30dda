// Package links says which page of the console is about what. Its addresses are relative to the
// console's own, so that its pages and the messages that are sent out lead to the same place.
package links

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
)

// Session is the page of one session.
func Session(tenant, id string) string { return page("session", "tenant", tenant, "id", id) }

// Alert is the page on which an alert is looked into. One that stands for a group names no key, model
// or tool, and so leads to those of all its tenant.
func Alert(a *events.Alert) string {
	// A message is read later, so its period must not move with the present.
	since := a.Since.Add(-time.Hour).UTC().Truncate(time.Hour).Format(time.RFC3339)
	switch a.Name {
	case events.AlertSessionStopped:
		if a.Status == events.Resolved {
			return page("sessions", "tenant", a.Tenant) // which also lists those that were resumed
		}
		return page("sessions", "tenant", a.Tenant, "state", "stopped,agent_stopped")
	case events.AlertToolFailing:
		return failingTool(a)
	case events.AlertToolPaused:
		return page("pauses", "tenant", a.Tenant)
	case events.AlertProviderLimit:
		return page("sessions", "tenant", a.Tenant, "key_id", a.KeyID, "state", "all")
	case events.AlertBudgetWarning, events.AlertBudgetExhausted, events.AlertBudgetForecast, events.AlertCreditHeld:
		return page("budgets", "tenant", a.Tenant, "key_id", a.KeyID)
	case events.AlertSpendSpike:
		return page("spend", "tenant", a.Tenant, "by", "key", "since", since)
	case events.AlertUnpricedModel, events.AlertEstimatedUsage:
		if a.Model == "" {
			return page("spend", "tenant", a.Tenant, "by", "model", "since", since)
		}
		return page("spend", "tenant", a.Tenant, "model", a.Model, "by", "key", "since", since)
	case events.AlertUnjudgedRuns, events.AlertUnreadUsage:
		return page("coverage", "tenant", a.Tenant, "key_id", a.KeyID, "since", since)
	}
	return page("alerts", "tenant", a.Tenant)
}

// failingTool leads to a session where the tool failed, unless some loop on it. Only those can be listed.
func failingTool(a *events.Alert) string {
	switch {
	case a.Tool != "" && a.Figures["looping_sessions"] != "0":
		return page("sessions", "tool", a.Tool)
	case len(a.Sessions) > 0:
		return Session(a.Sessions[0].Tenant, a.Sessions[0].ID)
	}
	return page("alerts")
}

// page takes the names and the values of parameters in turn, and leaves out the empty ones.
func page(path string, pairs ...string) string {
	values := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			values.Set(pairs[i], pairs[i+1])
		}
	}
	return Address(path, values)
}

// Exact is the parameter that keeps the console from trimming the others, as it does what people type.
const Exact = "exact"

// Address is a page with its parameters, which reach it as they are even if a name ends in a space.
func Address(path string, values url.Values) string {
	if len(values) == 0 {
		return path
	}
	address := path + "?" + values.Encode()
	for _, given := range values {
		if slices.ContainsFunc(given, func(value string) bool { return value != strings.TrimSpace(value) }) {
			return address + "&" + Exact + "=true"
		}
	}
	return address
}
