package ops

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy/admin"
)

// Action is one entry of the admin log.
type Action struct {
	// Number counts the entries from 1.
	Number  int64      `json:"number"`
	Time    time.Time  `json:"time"`
	Kind    admin.Kind `json:"kind"`
	Subject string     `json:"subject"`
	By      string     `json:"by,omitzero"`
	Why     string     `json:"why,omitzero"`
	// Tool and Sessions are what a stop, a resume or a verdict was about.
	Tool     string        `json:"tool,omitzero"`
	Sessions []SessionName `json:"sessions,omitempty"`
}

// SessionName names a session.
type SessionName struct {
	Tenant string `json:"tenant"`
	ID     string `json:"session_id"`
}

// Names returns the names of an entry's sessions.
func Names(sessions []admin.Session) (names []SessionName) {
	for _, s := range sessions {
		names = append(names, SessionName{Tenant: s.Tenant, ID: s.ID})
	}
	return names
}

// Actions returns up to DefaultLimit entries, newest first. Unless before is 0, their numbers are below it.
func (s *Service) Actions(ctx context.Context, before int64) ([]Action, error) {
	if err := s.admin.Sync(ctx); err != nil {
		return nil, err
	}
	var actions []Action
	for i, e := range slices.Backward(s.admin.Entries()) {
		number := int64(i + 1)
		if before != 0 && number >= before {
			continue
		}
		if len(actions) == DefaultLimit {
			break
		}
		actions = append(actions, Action{Number: number, Time: e.Time, Kind: e.Kind, Subject: e.Subject(), By: e.By, Why: e.Why, Tool: e.Tool, Sessions: Names(e.Sessions)})
	}
	return actions, nil
}

// OpenAlerts returns those of the firing alerts that are a tenant's or, if that is empty, all. They
// have their latest figures, and the most urgent and then the newest come first.
func (s *Service) OpenAlerts(ctx context.Context, firing []*events.Alert, tenant string) ([]*events.Alert, error) {
	firing = slices.DeleteFunc(slices.Clone(firing), func(a *events.Alert) bool { return tenant != "" && a.Tenant != tenant })
	alerts, err := s.LatestFigures(ctx, firing)
	urgency := func(a *events.Alert) int { return slices.Index([]string{events.Warning, events.Critical}, a.Severity) }
	slices.SortStableFunc(alerts, func(a, b *events.Alert) int {
		return cmp.Or(cmp.Compare(urgency(b), urgency(a)), b.Since.Compare(a.Since))
	})
	return alerts, err
}
