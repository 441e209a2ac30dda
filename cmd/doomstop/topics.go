package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/doomstop/doomstop/events/topics"
	"github.com/doomstop/doomstop/processor/admin"
)

type topicsCmd struct {
	Plan   topicsPlanCmd   `cmd:"" help:"Print the topics, settings and ACLs that doomstop needs."`
	Accept topicsAcceptCmd `cmd:"" help:"Let processors go on after a change or loss that they have reported."`
}

type topicsAcceptCmd struct {
	whyFlag
	brokerFlags
}

func (*topicsAcceptCmd) Help() string {
	return examples("For added partitions, a recreated topic, or input lost to retention. Sessions keep their state.",
		`doomstop topics accept --why "down for longer than retention"`)
}

func (c *topicsAcceptCmd) Run(ctx context.Context, env *environment) error {
	cluster, log, err := c.installation(ctx, env)
	if err != nil {
		return err
	}
	defer cluster.Close()
	if err = topics.Ensure(ctx, cluster, topics.Layout{}); errors.Is(err, topics.ErrPartitionsChanged) {
		err = topics.GrowChangelogs(ctx, cluster)
	}
	if err == nil {
		err = c.submit(ctx, log, admin.Entry{Kind: admin.Accept})
	}
	if err == nil {
		fmt.Fprintln(env.Stdout, "accepted; start the processors again")
	}
	return err
}
