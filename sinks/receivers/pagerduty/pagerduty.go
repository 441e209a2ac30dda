// Package pagerduty triggers and resolves PagerDuty alerts, through its Events API v2.
package pagerduty

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/sinks/notify"
)

// DefaultURL is that of PagerDuty's US service region.
const DefaultURL = "https://events.pagerduty.com/v2/enqueue"

// Receiver is one PagerDuty integration.
type Receiver struct {
	endpoint   notify.Endpoint
	routingKey string
}

// New takes the API's address, with or without its path, and the integration's routing key.
func New(api notify.Endpoint, routingKey string) *Receiver {
	return &Receiver{endpoint: api.OrAt("/v2/enqueue"), routingKey: routingKey}
}

type event struct {
	RoutingKey string `json:"routing_key"`
	Action     string `json:"event_action"`
	// DedupKey joins a redelivery, or word that things are worse, to the open alert.
	DedupKey  string   `json:"dedup_key"`
	Payload   *payload `json:"payload,omitzero"`
	Client    string   `json:"client,omitzero"`
	ClientURL string   `json:"client_url,omitzero"`
	Links     []link   `json:"links,omitempty"`
}

type payload struct {
	Summary   string         `json:"summary"`
	Source    string         `json:"source"`
	Severity  string         `json:"severity"`
	Timestamp time.Time      `json:"timestamp"`
	Component string         `json:"component,omitzero"`
	Group     string         `json:"group,omitzero"`
	Class     string         `json:"class"`
	Details   map[string]any `json:"custom_details"`
}

type link struct {
	Href string `json:"href"`
	Text string `json:"text"`
}

// Deliver triggers or resolves the alert's incident.
func (r *Receiver) Deliver(ctx context.Context, alert *events.Alert) error {
	if alert.Shadow {
		return nil // PagerDuty may page for any severity
	}
	e := event{Action: "resolve"}
	if alert.Status == events.Firing {
		e = trigger(alert)
	}
	e.RoutingKey = r.routingKey
	e.DedupKey = alert.Incident
	body, err := json.Marshal(e, json.Deterministic(true))
	if err != nil {
		return err
	}
	return r.endpoint.Post(ctx, nil, body)
}

func trigger(alert *events.Alert) event {
	details := map[string]any{}
	for name, value := range notify.Subject(alert) {
		details[name] = events.Printable(value)
	}
	for name, figure := range alert.Figures {
		details[name] = figure
	}
	var sessions []string
	var links []link
	for _, session := range alert.Sessions {
		line := notify.Describe(alert, session)
		sessions = append(sessions, line)
		if session.URL != "" {
			links = append(links, link{Href: session.URL, Text: line})
		}
	}
	if len(sessions) > 0 {
		details["dearest_sessions"] = sessions
	}
	return event{Action: "trigger", Client: "doomstop", ClientURL: alert.URL, Links: links, Payload: &payload{
		Summary:   fmt.Sprintf("%.1024s", events.Printable(alert.Summary)), // PagerDuty's limit
		Source:    "doomstop",
		Severity:  alert.Severity, // each of ours is one of PagerDuty's
		Timestamp: alert.Time,
		Component: events.Printable(cmp.Or(alert.Tool, alert.Model, alert.KeyID)),
		Group:     events.Printable(alert.Tenant),
		Class:     alert.Name,
		Details:   details,
	}}
}
