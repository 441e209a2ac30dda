// Package slack posts each alert to a Slack incoming webhook.
package slack

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/time/rate"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/sinks/notify"
)

// Receiver is one incoming webhook.
type Receiver struct {
	endpoint notify.Endpoint
	pace     *rate.Limiter
}

// New returns a receiver that posts one message a second, which is all that Slack takes.
func New(endpoint notify.Endpoint) *Receiver {
	return &Receiver{endpoint: endpoint, pace: rate.NewLimiter(rate.Every(time.Second), 1)}
}

// message leaves formatting and link previews off, since tool and model names come from agents.
type message struct {
	Text        string `json:"text"`
	Mrkdwn      bool   `json:"mrkdwn"`
	UnfurlLinks bool   `json:"unfurl_links"`
	UnfurlMedia bool   `json:"unfurl_media"`
}

// Deliver posts a headline, the summary, a line for each session and the alert's subject.
func (r *Receiver) Deliver(ctx context.Context, alert *events.Alert) error {
	body, err := json.Marshal(message{Text: text(alert)})
	if err != nil {
		return err
	}
	if err := r.pace.Wait(ctx); err != nil {
		return err
	}
	return r.endpoint.Post(ctx, nil, body)
}

func text(alert *events.Alert) string {
	lines := []string{line(headline(alert), ""), line(alert.Summary, "")}
	for _, session := range alert.Sessions {
		lines = append(lines, line("• "+notify.Describe(alert, session), session.URL))
	}
	var details []string
	for name, value := range notify.Subject(alert) {
		details = append(details, name+": "+value)
	}
	details = append(details, "since "+alert.Since.UTC().Format(time.DateTime)+" UTC")
	lines = append(lines, line(strings.Join(details, " · "), alert.URL))
	return strings.Join(lines, "\n")
}

func headline(alert *events.Alert) string {
	light := map[string]string{events.Info: "🔵", events.Warning: "🟠", events.Critical: "🔴"}[alert.Severity]
	status := strings.ToUpper(alert.Status)
	if alert.Status == events.Resolved {
		light = "✅"
	} else if alert.Update > 0 {
		status = "WORSE, STILL " + status
	}
	return fmt.Sprintf("%s %s %s (%s)", light, status, alert.Name, alert.Severity)
}

// line makes words safe, and ends them with a link if there is one. Slack finds a bare URL by itself.
func line(words, url string) string {
	// These three are all that Slack reads as markup for mentions and links.
	escape := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	if url != "" {
		words += " · " + url
	}
	return escape.Replace(events.Printable(words))
}
