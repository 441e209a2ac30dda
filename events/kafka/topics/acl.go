package topics

import "github.com/doomstop/doomstop/events/kafka/stream"

// Role is a kind of Kafka user, with all that it needs to be allowed.
type Role struct {
	Name string `json:"name"`
	Runs string `json:"runs"`
	ACLs []ACL  `json:"acls"`
}

// ACL allows operations on topics or on groups. Read, Write, Delete and Alter imply Describe.
type ACL struct {
	Operations []string `json:"operations"`
	Resource   string   `json:"resource"` // "topic" or "group"
	Names      []string `json:"names"`
	Prefixed   bool     `json:"prefixed,omitzero"` // each name is the start of a name
}

// Roles returns the ACLs of each kind of user, on a cluster whose topics already exist.
func Roles(t stream.Topics) []Role {
	topics := func(operation string, names ...string) ACL {
		return ACL{Operations: []string{operation}, Resource: "topic", Names: names}
	}
	groups := func(operation string) ACL {
		return ACL{Operations: []string{operation}, Resource: "group", Names: []string{t.SessionGroup, t.FleetGroup}}
	}
	var growable []string
	for _, pair := range changelogs(t) {
		growable = append(growable, pair[1])
	}
	return []Role{
		{Name: "processor", Runs: "run, with its HTTP API and alert receivers", ACLs: []ACL{
			{Operations: []string{"Read", "Write", "DescribeConfigs"}, Resource: "topic", Names: t.All()},
			topics("Delete", t.SessionChangelog, t.FleetChangelog), // what Kafka asks for to trim a log
			groups("Read"),
			{Operations: []string{"Read"}, Resource: "group", Names: []string{t.ReceiverGroups}, Prefixed: true},
		}},
		{Name: "operator", Runs: "policy, prices, session, budget, key, alerts resend, doctor and topics accept", ACLs: []ACL{
			{Operations: []string{"Read", "DescribeConfigs"}, Resource: "topic", Names: t.All()},
			topics("Write", t.Admin, t.Events, t.Totals, t.Questions, t.Keys),
			topics("Write", t.Control),   // `alerts resend` asks there
			topics("Alter", growable...), // `topics accept` adds partitions to them
			groups("Describe"),
			{Operations: []string{"Describe"}, Resource: "group", Names: []string{t.ReceiverGroups}, Prefixed: true},
		}},
		{Name: "runtime", Runs: "the Go client, emit and tail", ACLs: []ACL{
			topics("Write", t.Events),
			topics("Read", t.Control, t.Stops),
		}},
		{Name: "gateway", Runs: "gateway", ACLs: []ACL{
			topics("Write", t.Events, t.Totals, t.Questions), // it asks for allowances through Totals
			// After a crash it looks in Events for its own usage, and waits for both folds to count it.
			topics("Read", t.Events, t.Control, t.Stops, t.Balances, t.Admin, t.Answers, t.Keys),
			groups("Describe"),
		}},
		{Name: "auditor", Runs: "replay, export, spend, tail and every show command", ACLs: []ACL{
			topics("Read", t.All()...),
			topics("Write", t.Questions),
			groups("Describe"),
		}},
	}
}
