package stream

import "cmp"

// DefaultPrefix begins the name of every topic and group.
const DefaultPrefix = "doomstop"

// Topics names the topics and consumer groups of one installation.
type Topics struct {
	Events, Totals                   string
	SessionChangelog, FleetChangelog string
	Questions, Answers               string
	Control, Admin                   string
	Stops, Balances                  string
	Spend, Alerts                    string
	Traces, Dead                     string
	Keys                             string
	SessionGroup, FleetGroup         string
	// ReceiverGroups begins the name of each alert receiver's group.
	ReceiverGroups string
}

// Names returns the names under prefix, or under DefaultPrefix if it is empty.
func Names(prefix string) Topics {
	p := cmp.Or(prefix, DefaultPrefix) + "."
	return Topics{
		Events:           p + "events",
		Totals:           p + "totals",
		SessionChangelog: p + "session-changelog",
		FleetChangelog:   p + "fleet-changelog",
		Questions:        p + "questions",
		Answers:          p + "answers",
		Control:          p + "control",
		Admin:            p + "admin",
		Stops:            p + "stops",
		Balances:         p + "balances",
		Spend:            p + "spend",
		Alerts:           p + "alerts",
		Traces:           p + "traces",
		Dead:             p + "dead",
		Keys:             p + "keys",
		SessionGroup:     p + "sessions",
		FleetGroup:       p + "fleet",
		ReceiverGroups:   p + "receiver.",
	}
}

// ReceiverGroup names the group that keeps an alert receiver's position in Control.
func (t Topics) ReceiverGroup(name string) string { return t.ReceiverGroups + name }

// All returns the names of the topics.
func (t Topics) All() []string {
	return []string{
		t.Events, t.Totals, t.SessionChangelog, t.FleetChangelog, t.Questions, t.Answers,
		t.Control, t.Admin, t.Stops, t.Balances, t.Spend, t.Alerts, t.Traces, t.Dead, t.Keys,
	}
}
