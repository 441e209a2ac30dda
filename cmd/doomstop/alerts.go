package main

import (
	"context"
	"fmt"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/sinks/notify"
)

type alertsCmd struct {
	Resend alertsResendCmd `cmd:"" help:"Send a receiver the alerts that were given up for it."`
}

type alertsResendCmd struct {
	Receiver string   `arg:"" help:"Its name in the receivers file, or webhook, alertmanager, slack or pagerduty for one that a flag gives."`
	Since    timeFlag `default:"24h" placeholder:"WHEN" help:"Alerts from this time, date or span ago (default: ${default})."`
	brokerFlags
}

func (*alertsResendCmd) Help() string {
	return examples("Each is followed by what its incident has said since. This also opens a receiver that has answered 410.",
		"doomstop alerts resend webhook --since 3d")
}

func (c *alertsResendCmd) Run(ctx context.Context, env *environment) error {
	cluster, err := c.connect(ctx, env.Log)
	if err != nil {
		return err
	}
	defer cluster.Close()
	ctx, cancel := context.WithTimeout(ctx, writeWait)
	defer cancel()
	name := events.Printable(c.Receiver)
	positions, err := cluster.Committed(ctx, cluster.Topics.ReceiverGroup(c.Receiver), cluster.Topics.Control)
	if err != nil {
		return err
	}
	if len(positions) == 0 {
		return fmt.Errorf("no processor has had a receiver named %s; `doomstop tail --dead` names those that refused alerts", name)
	}
	sent, earlier, err := notify.Resend(ctx, cluster, c.Receiver, c.Since.at)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(env.Stdout, "Alerts queued again for %s: %d. Left out, as older than --since: %d.\n", name, sent, earlier)
	return err
}
