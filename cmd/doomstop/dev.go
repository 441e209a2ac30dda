package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/clients/gateway"
	"github.com/doomstop/doomstop/cmd/doomstop/internal/demo/simfleet"
	"github.com/doomstop/doomstop/events/kafka/embedded"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/policy"
)

type devCmd struct {
	KafkaListen string `default:"127.0.0.1:9092" placeholder:"ADDR" help:"Address of the broker, which has no authentication (default: ${default})."`
	DataDir     string `placeholder:"DIR" help:"Keep the topics and the state here. Without it, they end with the process."`
	Demo        bool   `help:"Keep a small simulated fleet running, to have something to look at."`

	Upstream      []string `group:"Gateway" placeholder:"NAME" help:"Run the gateway too, and forward to anthropic, openai, gemini or openrouter, with the provider's key in its usual variable. Or to a base URL, with any key in DOOMSTOP_UPSTREAM_KEY. It may be repeated."`
	Gateway       string   `group:"Gateway" placeholder:"FILE" help:"Or run it with this file. If it has no key, one is added to it and printed."`
	GatewayListen string   `group:"Gateway" default:"127.0.0.1:8788" placeholder:"ADDR" help:"Address of the gateway (default: ${default})."`
	serveFlags
	prefixFlag
}

func (*devCmd) Help() string {
	return examples("For development: the broker is a single node inside this process.", "doomstop dev --demo", "doomstop dev --upstream anthropic")
}

func (c *devCmd) Run(ctx context.Context, env *environment) error {
	if _, err := c.topics(); err != nil {
		return err
	}
	config, err := c.gatewayConfig(env)
	if err != nil {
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

	var beside []func(context.Context)
	if c.Demo {
		if s.Config.Initial, err = policy.Parse("the demo's policy", simfleet.Policy); err != nil {
			return fmt.Errorf("--demo: %w", err)
		}
		beside = append(beside, func(ctx context.Context) { simfleet.Run(ctx, cluster, env.Log) })
	}
	if config == nil {
		return s.Run(ctx, beside...)
	}

	serveGateway, err := c.openGateway(env, config, cluster, dir)
	if err != nil {
		return err
	}
	// The processor outlasts the gateway, which needs it to give its credit back.
	group, serving := errgroup.WithContext(ctx)
	processing, stopProcessor := context.WithCancel(context.WithoutCancel(ctx))
	group.Go(func() error { return s.Run(processing, beside...) })
	group.Go(func() error {
		defer stopProcessor()
		return serveGateway(serving)
	})
	return group.Wait()
}

// gatewayConfig returns nil if there is to be no gateway.
func (c *devCmd) gatewayConfig(env *environment) (*gateway.Config, error) {
	if c.Gateway == "" && len(c.Upstream) == 0 {
		return nil, nil
	}
	config, err := gatewayConfig("--gateway", c.Gateway, c.Upstream)
	if err != nil || c.Gateway == "" || len(config.Keys) > 0 {
		return config, err
	}
	secret, err := gateway.AddKey(c.Gateway, gateway.Key{KeyID: "dev"})
	if err != nil {
		return nil, err
	}
	env.Log.Info("added a key with the key id dev, which is printed only this once", "config", c.Gateway)
	fmt.Fprintln(env.Stdout, secret)
	return gateway.LoadConfig(c.Gateway)
}

func (c *devCmd) openGateway(env *environment, config *gateway.Config, cluster *stream.Cluster, dir string) (serve func(context.Context) error, _ error) {
	listener, err := net.Listen("tcp", c.GatewayListen)
	if err != nil {
		return nil, fmt.Errorf("--gateway-listen: %w", err)
	}
	g, err := gateway.New(config, cluster, filepath.Join(dir, "gateway"), env.Log.Named("gateway"))
	if err != nil {
		listener.Close()
		return nil, err
	}
	env.Log.Info("serving the gateway", "base_url", "http://"+listener.Addr().String()+"/v1")
	if len(config.Keys) == 0 {
		env.Log.Info("make a key for it with: doomstop key create --key-id me --limit-usd 5 --why trial")
	}
	return func(ctx context.Context) error {
		return g.Serve(ctx, listener, gateway.Drain{Timeout: 20 * time.Second})
	}, nil
}
