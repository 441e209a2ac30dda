// Package slack posts each alert to a Slack incoming webhook.
package slack

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/sinks/notify"
)

// Receiver is one incoming webhook.
type Receiver struct{ Endpoint notify.Endpoint }

// message leaves formatting and link previews off, since tool and model names come from agents.
type message struct {
	Text        string `json:"text"`
	Mrkdwn      bool   `json:"mrkdwn"`
	UnfurlLinks bool   `json:"unfurl_links"`
	UnfurlMedia bool   `json:"unfurl_media"`
}

// Deliver posts a headline, the summary and the alert's subject.
func (r Receiver) Deliver(ctx context.Context, alert *events.Alert) error {
	body, err := json.Marshal(message{Text: text(alert)})
	if err != nil {
		return err
	}
	return r.Endpoint.Post(ctx, nil, body)
}

func text(alert *events.Alert) string {
	light := map[string]string{events.Info: "🔵", events.Warning: "🟠", events.Critical: "🔴"}[alert.Severity]
	if alert.Status == events.Resolved {
		light = "✅"
	}
	var details []string
	for name, value := range notify.Subject(alert) {
		details = append(details, name+": "+value)
	}
	details = append(details, "since "+alert.Since.UTC().Format(time.DateTime)+" UTC")
	lines := []string{
		fmt.Sprintf("%s %s %s (%s)", light, strings.ToUpper(alert.Status), alert.Name, alert.Severity),
		alert.Summary,
		strings.Join(details, " · "),
	}
	// These three are all that Slack reads as markup for mentions and links.
	escape := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	for i, line := range lines {
		lines[i] = escape.Replace(events.Printable(line))
	}
	return strings.Join(lines, "\n")
}
