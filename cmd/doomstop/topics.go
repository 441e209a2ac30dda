package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/processor/policy/admin"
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
	return examples("For added partitions, a recreated topic, input lost to retention, or a stray record in the admin topic. Sessions keep their state.",
		`doomstop topics accept --why "down for longer than retention"`)
}

func (c *topicsAcceptCmd) Run(ctx context.Context, env *environment) error {
	if strings.TrimSpace(c.Why) == "" {
		return errors.New("--why is empty; say why, for whoever reads the record")
	}
	cluster, err := c.connect(ctx, env.Log)
	if err != nil {
		return err
	}
	defer cluster.Close()
	if _, err := cluster.Partitions(ctx, cluster.Topics.Admin); err != nil {
		return err
	}
	err = topics.Ensure(ctx, cluster, topics.Layout{})
	if errors.Is(err, topics.ErrPartitionsChanged) {
		err = topics.GrowChangelogs(ctx, cluster)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, writeWait)
	defer cancel()
	if err := admin.New(cluster, cluster.Topics, env.Log).Accept(ctx, c.who(), c.Why); err != nil {
		return err
	}
	fmt.Fprintln(env.Stdout, "accepted; start the processors again")
	return nil
}
