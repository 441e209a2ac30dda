package main

import "context"

type runCmd struct {
	DataDir     string `required:"" placeholder:"DIR" help:"Folder of the local store. If it is lost, it is rebuilt from Kafka."`
	Replication int    `placeholder:"N" help:"Replicas of new topics (default: 3, or the number of brokers if that is less)."`
	serveFlags
	brokerFlags
}

func (*runCmd) Help() string {
	return examples("Creates the topics if it may, and checks them. Processors with the same --topic-prefix share the work.",
		"doomstop run --brokers kafka:9092 --data-dir /var/lib/doomstop --policy policy.yaml")
}

func (c *runCmd) Run(ctx context.Context, env *environment) error {
	s, err := c.prepare(env, c.DataDir)
	if err != nil {
		return err
	}
	if s.Config.Cluster, err = c.connect(ctx, env.Log); err != nil {
		return unlessEnded(ctx, err)
	}
	defer s.Config.Cluster.Close()
	s.Config.Layout.Replication = c.Replication
	return s.Run(ctx)
}
