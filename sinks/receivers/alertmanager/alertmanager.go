// Package alertmanager posts alerts to a Prometheus Alertmanager, and keeps them firing there.
package alertmanager

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/sinks/notify"
)

const (
	// A firing alert is valid for this many resend intervals, whatever Alertmanager's own
	// resolve_timeout is, so that it rides out a restart.
	validIntervals = 5
	alertsPerPost  = 200
	// Alertmanager asks for a resolve to be repeated for this long, since a replica may have missed it.
	repeatResolves = 5 * time.Minute
)

// Receiver is one Alertmanager. Each replica of a cluster needs its own.
type Receiver struct {
	endpoint notify.Endpoint
	resend   time.Duration
	resolved map[string]resolve // by incident
}

// A resolve is an alert's last record, and when it was first delivered.
type resolve struct {
	alert *events.Alert
	at    time.Time
}

// New takes Alertmanager's base URL, and how often to send firing alerts again.
func New(base notify.Endpoint, resend time.Duration) *Receiver {
	return &Receiver{endpoint: base.At("/api/v2/alerts"), resend: resend, resolved: map[string]resolve{}}
}

// Deliver starts or ends one alert.
func (r *Receiver) Deliver(ctx context.Context, alert *events.Alert) error {
	delete(r.resolved, alert.Incident)
	if alert.Status == events.Resolved {
		r.resolved[alert.Incident] = resolve{alert: alert, at: time.Now()}
	}
	return r.post(ctx, []*events.Alert{alert})
}

// RemindEvery is the resend interval.
func (r *Receiver) RemindEvery() time.Duration { return r.resend }

// Remind extends the life of the alerts that are firing, and repeats the recent resolves.
func (r *Receiver) Remind(ctx context.Context, firing []*events.Alert) error {
	for _, alert := range firing {
		delete(r.resolved, alert.Incident)
	}
	alerts := slices.Clone(firing)
	for incident, resolved := range r.resolved {
		if time.Since(resolved.at) > repeatResolves {
			delete(r.resolved, incident)
		} else {
			alerts = append(alerts, resolved.alert)
		}
	}
	for some := range slices.Chunk(alerts, alertsPerPost) {
		if err := r.post(ctx, some); err != nil {
			return err
		}
	}
	return nil
}

func (r *Receiver) post(ctx context.Context, alerts []*events.Alert) error {
	var posts []postable
	for _, alert := range alerts {
		if !alert.Shadow { // Alertmanager's default route may page for any severity
			posts = append(posts, r.convert(alert, time.Now()))
		}
	}
	if len(posts) == 0 {
		return nil
	}
	body, err := json.Marshal(posts)
	if err != nil {
		return err
	}
	return r.endpoint.Post(ctx, nil, body)
}

type postable struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	StartsAt    time.Time         `json:"startsAt"`
	EndsAt      time.Time         `json:"endsAt"`
	URL         string            `json:"generatorURL,omitzero"`
}

func (r *Receiver) convert(alert *events.Alert, now time.Time) postable {
	p := postable{
		// Labels are the identity. Without the incident, the end of a key's daily warning
		// would end its monthly one too.
		Labels:      map[string]string{"alertname": alert.Name, "severity": alert.Severity, "service": "doomstop", "incident": alert.Incident},
		Annotations: map[string]string{"summary": events.Printable(alert.Summary)},
		EndsAt:      now.Add(validIntervals * r.resend),
		URL:         alert.URL,
	}
	for name, value := range notify.Subject(alert) {
		p.Labels[name] = events.Printable(value)
	}
	for name, figure := range alert.Figures {
		p.Annotations[name] = string(figure)
	}
	var sessions []string
	for _, session := range alert.Sessions {
		sessions = append(sessions, strings.TrimSpace(notify.Describe(alert, session)+" "+session.URL))
	}
	if len(sessions) > 0 {
		p.Annotations["description"] = strings.Join(sessions, "\n")
	}
	// An alert's times are the broker's, whose clock may be ahead.
	if alert.Status == events.Resolved {
		p.EndsAt = earliest(alert.Time, now)
	}
	p.StartsAt = earliest(alert.Since, now, p.EndsAt)
	return p
}

func earliest(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare).UTC() }
