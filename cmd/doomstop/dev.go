package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/doomstop/doomstop/cmd/doomstop/internal/demo/simfleet"
	"github.com/doomstop/doomstop/events/kafka/embedded"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy"
)

type devCmd struct {
	KafkaListen string `default:"127.0.0.1:9092" placeholder:"ADDR" help:"Address of the broker, which has no authentication (default: ${default})."`
	DataDir     string `placeholder:"DIR" help:"Keep the topics and the state here. Without it, they end with the process."`
	Demo        bool   `help:"Keep a small simulated fleet running, to have something to look at."`
	serveFlags
	prefixFlag
}

func (*devCmd) Help() string {
	return examples("For development: the broker is a single node inside this process.", "doomstop dev --demo")
}

func (c *devCmd) Run(ctx context.Context, env *environment) error {
	if _, err := c.topics(); err != nil {
		return err
	}
	dir := c.DataDir
	broker := embedded.Config{Listen: c.KafkaListen, Log: env.Log.Named("broker")}
	if dir != "" {
		broker.Dir = filepath.Join(dir, "kafka")
	} else {
		temporary, err := os.MkdirTemp("", "doomstop-dev-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(temporary)
		dir = temporary
		env.Log.Info("nothing is kept after this run; give --data-dir to keep it")
	}
	s, err := c.prepare(env, dir)
	if err != nil {
		return err
	}
	kafka, err := embedded.Start(broker)
	if err != nil {
		return err
	}
	defer kafka.Close()
	env.Log.Info("the broker is listening", "brokers", kafka.Addr())
	cluster := stream.Open(stream.Config{Brokers: []string{kafka.Addr()}, Prefix: c.TopicPrefix, Log: env.Log})
	defer cluster.Close()
	s.Config.Cluster = cluster
	if !c.Demo {
		return s.Run(ctx)
	}
	if s.Config.Initial, err = policy.Parse("the demo's policy", simfleet.Policy); err != nil {
		return fmt.Errorf("--demo: %w", err)
	}
	return s.Run(ctx, func(ctx context.Context) { simfleet.Run(ctx, cluster, env.Log) })
}
