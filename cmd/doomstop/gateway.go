package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"time"

	"github.com/doomstop/doomstop/clients/gateway"
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
)

type gatewayCmd struct {
	Serve gatewayServeCmd `cmd:"" default:"withargs" help:"Run the proxy. The word serve may be left out."`
	Key   gatewayKeyCmd   `cmd:"" help:"Make, list and revoke the keys in a gateway's file. 'doomstop key' needs no file."`
}

type gatewayServeCmd struct {
	Config   string   `placeholder:"FILE" help:"The upstreams, and any keys beside those from 'doomstop key'. Changes to the file take effect within seconds."`
	Upstream []string `placeholder:"NAME" help:"With no file, forward to anthropic, openai, gemini or openrouter, with the provider's key in its usual variable. Or to a base URL, with any key in DOOMSTOP_UPSTREAM_KEY. It may be repeated."`
	Listen   string   `default:"127.0.0.1:8788" placeholder:"ADDR" help:"Address to serve (default: ${default})."`
	DataDir  string   `placeholder:"DIR" help:"Folder of the journal, which carries reservations over a crash (default: under ~/.local/state/doomstop)."`

	DrainDelay   time.Duration `default:"5s" placeholder:"TIME" help:"After SIGTERM, take connections for this long while /readyz fails, so that a load balancer can move them (default: ${default})."`
	DrainTimeout time.Duration `default:"10m" placeholder:"TIME" help:"Then give open requests this long to finish (default: ${default})."`
	certificateFlags
	brokerFlags
}

func (*gatewayServeCmd) Help() string {
	return examples("A proxy for the Chat Completions, Responses, Messages and Gemini APIs. It needs a running processor.",
		"doomstop gateway --brokers kafka:9092 --upstream anthropic",
		"doomstop gateway --brokers kafka:9092 --config gateway.yaml")
}

func (c *gatewayServeCmd) Run(ctx context.Context, env *environment) error {
	outlastHangUps()
	if c.DrainDelay < 0 || c.DrainTimeout < 0 {
		return errors.New("--drain-delay and --drain-timeout must not be negative")
	}
	certificate, err := c.certificate()
	if err != nil {
		return err
	}
	config, err := gatewayConfig("--config", c.Config, c.Upstream)
	if err != nil {
		return err
	}
	brokers, err := c.config(env.Log)
	if err != nil {
		return err
	}
	if c.DataDir == "" {
		if c.DataDir, err = defaultJournalDir(brokers); err != nil {
			return err
		}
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
	watcher.Go(func() { collectRarely(watching, g.MemoryLimit) })
	return g.Serve(ctx, certificate.Secure(listener), gateway.Drain{Delay: c.DrainDelay, Timeout: c.DrainTimeout})
}

// gatewayConfig takes either a file, which a flag names, or the upstreams alone.
func gatewayConfig(fileFlag, file string, upstreams []string) (*gateway.Config, error) {
	if (file == "") == (len(upstreams) == 0) {
		return nil, fmt.Errorf("give either --upstream NAME or %s FILE", fileFlag)
	}
	if file != "" {
		return gateway.LoadConfig(file)
	}
	config, err := gateway.ConfigFor(upstreams)
	if err != nil {
		return nil, fmt.Errorf("--upstream: %w", err)
	}
	return config, nil
}

func defaultJournalDir(brokers stream.Config) (string, error) {
	home, err := os.UserHomeDir()
	if err != nil && os.Getenv("XDG_STATE_HOME") == "" {
		return "", fmt.Errorf("give --data-dir: %w", err)
	}
	// A journal is owed to one installation, and must not be charged to another.
	installation := events.DeriveID(append([]string{brokers.Prefix}, brokers.Brokers...)...)[:12]
	return filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local", "state")), "doomstop", installation), nil
}

// collectRarely is for a heap that is small, and through which large bodies pass. At Go's usual
// pace it would be collected every few dozen requests. The limit makes it sooner under load.
// It keeps up with the limit until ctx ends.
func collectRarely(ctx context.Context, limit func() int64) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(400)
	}
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		debug.SetMemoryLimit(limit())
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}
