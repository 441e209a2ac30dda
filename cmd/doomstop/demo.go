package main

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/cmd/doomstop/internal/demo"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/embedded"
	"github.com/doomstop/doomstop/events/kafka/questions"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/runtime"
)

type demoCmd struct {
	Policy string `placeholder:"FILE" help:"Try this policy on the sample sessions."`
}

func (*demoCmd) Help() string {
	return examples("Sends a few sessions through a broker and a processor inside this process, and prints their commands.", "doomstop demo")
}

func (c *demoCmd) Run(ctx context.Context, env *environment) error {
	dir, err := os.MkdirTemp("", "doomstop-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if !env.Log.IsDebug() {
		env.Log.SetLevel(hclog.Warn)
	}
	config := processorConfig(env, dir)
	if config.Policy, err = optionalPolicy(c.Policy); err != nil {
		return err
	}
	if config.Initial, err = policy.Parse("the demo's policy", demo.Policy); err != nil {
		return err
	}
	broker, err := embedded.Start(embedded.Config{Log: env.Log})
	if err != nil {
		return err
	}
	defer broker.Close()
	cluster := stream.Open(stream.Config{Brokers: []string{broker.Addr()}, Log: env.Log})
	defer cluster.Close()
	config.Cluster, config.Layout.Partitions = cluster, 2
	p, err := runtime.New(ctx, config)
	if err != nil {
		return err
	}

	running, stop := context.WithCancel(ctx)
	group, running := errgroup.WithContext(running)
	group.Go(func() error { return p.Run(running) })
	files := newFileReader(env, &progress{})
	play := func(lines string) error {
		files.Stdin = strings.NewReader(lines)
		if _, err := publishFiles(running, env, cluster, &files.Reader, []string{"-"}); err != nil {
			return err
		}
		_, err := questions.Asker{Cluster: cluster, Patient: true}.Settle(running)
		return err
	}
	if err = play(demo.Sessions + demo.Outage); err == nil {
		err = play(demo.Latecomer)
	}
	stop()
	if err := cmp.Or(group.Wait(), err, files.err()); err != nil {
		return err
	}

	var records []events.Control
	err = cluster.ReadToEnd(ctx, cluster.Topics.Control, 0, 0, func(r *stream.Record) error {
		control, err := events.DecodeControl(r.Value)
		records = append(records, control)
		return err
	})
	if err != nil {
		return err
	}
	return demo.Tell(env.Stdout, records)
}
