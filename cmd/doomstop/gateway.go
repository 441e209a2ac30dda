package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"

	"github.com/doomstop/doomstop/clients/gateway"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
)

type gatewayCmd struct {
	Serve gatewayServeCmd `cmd:"" default:"withargs" help:"Run the proxy. The word serve may be left out."`
	Key   gatewayKeyCmd   `cmd:"" help:"Make, list and revoke the callers' keys."`
}

type gatewayServeCmd struct {
	Config  string `required:"" placeholder:"FILE" help:"The upstreams and the callers' keys. Changes to the file take effect within seconds."`
	Listen  string `default:"127.0.0.1:8788" placeholder:"ADDR" help:"Address to serve (default: ${default})."`
	DataDir string `placeholder:"DIR" help:"Folder of the journal, which carries reservations over a crash (default: under ~/.local/state/doomstop)."`
	certificateFlags
	brokerFlags
}

func (*gatewayServeCmd) Help() string {
	return examples("A proxy for the Chat Completions, Responses and Messages APIs. It needs a running processor.",
		"doomstop gateway --brokers kafka:9092 --config gateway.yaml")
}

func (c *gatewayServeCmd) Run(ctx context.Context, env *environment) error {
	outlastHangUps()
	certificate, err := c.certificate()
	if err != nil {
		return err
	}
	config, err := gateway.LoadConfig(c.Config)
	if err != nil {
		return err
	}
	brokers, err := c.config(env.Log)
	if err != nil {
		return err
	}
	if c.DataDir == "" {
		home, err := os.UserHomeDir()
		if err != nil && os.Getenv("XDG_STATE_HOME") == "" {
			return fmt.Errorf("give --data-dir: %w", err)
		}
		// A journal is owed to one installation, and must not be charged to another.
		installation := events.DeriveID(append([]string{brokers.Prefix}, brokers.Brokers...)...)[:12]
		c.DataDir = filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local", "state")), "doomstop", installation)
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(config.MemoryLimit())
	}
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	defer listener.Close()
	cluster := stream.Open(brokers)
	defer cluster.Close()
	g, err := gateway.New(config, cluster, filepath.Join(c.DataDir, "gateway"), env.Log)
	if err != nil {
		return err
	}
	env.Log.Info("serving", "base_url", certificate.URL(listener)+"/v1", "name", g.Name(), "journal", c.DataDir)

	var watcher sync.WaitGroup
	defer watcher.Wait()
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	watcher.Go(func() { certificate.Watch(watching, env.Log) })
	return g.Serve(ctx, certificate.Secure(listener))
}
