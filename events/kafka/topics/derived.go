package topics

import (
	"context"
	"slices"

	"github.com/doomstop/doomstop/events/kafka/stream"
)

// A Loss says what follows when a topic is deleted.
type Loss struct {
	Topic string
	// Remade means that running processors create it again, and publish what they can.
	Remade bool
	// Gone is what cannot be worked out from the folds' state. It is empty if nothing is lost.
	Gone string
}

// Losses covers the topics that processors go on without. The events, the changelogs and the admin
// topic are not among them, since they are the truth that the others derive from.
func Losses(t stream.Topics) []Loss {
	return []Loss{
		{Topic: t.Stops, Remade: true},
		{Topic: t.Balances, Remade: true},
		{Topic: t.Alerts, Remade: true},
		{Topic: t.Questions, Remade: true},
		{Topic: t.Answers, Remade: true},
		{Topic: t.Spend, Remade: true, Gone: "the days and models of any spend that was over 35 days old"},
		{Topic: t.Totals, Remade: true, Gone: "the history that `replay --verify` needs for budget stops"},
		{Topic: t.Control, Remade: true, Gone: "past commands and ended alerts, with any that had not been read or delivered"},
		{Topic: t.Traces, Remade: true, Gone: "the sessions of the traces that were open"},
		{Topic: t.Dead, Remade: true, Gone: "the dead letters"},
		{Topic: t.Keys, Gone: "every key that was made at run time"},
	}
}

// Remake makes one attempt to create some topics of an installation that has the rest.
func Remake(ctx context.Context, c *stream.Cluster, names []string) error {
	t := c.Topics
	have, err := c.Inventory(ctx, t.Events, t.FleetChangelog)
	if err != nil {
		return err
	}
	defer c.Reconnect()
	for _, plan := range Plan(t, Layout{Replication: have.Replicas[t.Events]}) {
		if !slices.Contains(names, plan.Name) {
			continue
		}
		if plan.Name == t.Totals {
			plan.Partitions = max(plan.Partitions, have.Partitions[t.FleetChangelog])
		}
		if err := create(ctx, c, plan); err != nil {
			return err
		}
	}
	return nil
}
