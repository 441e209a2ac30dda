package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/processor"
	"github.com/doomstop/doomstop/processor/server/access"
	"github.com/doomstop/doomstop/processor/server/api"
	"github.com/doomstop/doomstop/processor/server/console"
	"github.com/doomstop/doomstop/sinks/notify"
	"github.com/doomstop/doomstop/sinks/receivers"
)

const defaultHTTP = "127.0.0.1:8787"

// serveFlags are shared by run and dev.
type serveFlags struct {
	Policy     string `placeholder:"FILE" help:"Apply this policy at the start, if it differs from the one in force."`
	Partitions int    `placeholder:"N" help:"Partitions of a new events topic (default: 12)."`
	CacheMiB   int    `name:"cache-mib" default:"320" help:"The most session state to keep in memory, in MiB. The rest is read from disk."`

	HTTP   string `group:"HTTP" name:"http" placeholder:"ADDR" help:"Address of the API, the console and /metrics, or off (default: 127.0.0.1:8787, or a free port if that is taken)."`
	Tokens string `group:"HTTP" placeholder:"FILE" help:"Tokens from 'doomstop token'. Required for any address but loopback."`
	Pprof  bool   `group:"HTTP" help:"Serve Go's profiles to operators at /debug/pprof/."`

	WebhookURL      string `group:"Alerts" placeholder:"URL" help:"Send every alert to this webhook, signed with DOOMSTOP_WEBHOOK_SECRET."`
	AlertmanagerURL string `group:"Alerts" placeholder:"URL" help:"Send every alert to this Alertmanager."`
	SlackURL        string `group:"Alerts" placeholder:"URL" help:"Send every alert to this Slack webhook. The URL is a secret, so prefer the variable."`
	Receivers       string `group:"Alerts" placeholder:"FILE" help:"More receivers, such as each tenant's own."`
}

// A server is a processor with its HTTP side and its receivers.
type server struct {
	config   processor.Config
	guard    *access.Guard
	listener net.Listener // nil for no HTTP
	routes   []notify.Route
	pprof    bool
}

// prepare reads the files and binds the port, so that a mistake shows before Kafka is touched.
func (f *serveFlags) prepare(env *environment, dataDir string) (s *server, err error) {
	if f.Partitions < 0 || f.CacheMiB < 1 {
		return nil, errors.New("--partitions and --cache-mib must be at least 1")
	}
	s = &server{pprof: f.Pprof, config: processorConfig(env, dataDir)}
	s.config.Layout.Partitions, s.config.CacheBytes = f.Partitions, f.CacheMiB<<20
	if s.config.Policy, err = optionalPolicy(f.Policy); err != nil {
		return nil, err
	}
	if s.routes, err = f.routes(); err != nil {
		return nil, err
	}
	if s.guard, err = access.Load(f.Tokens); err != nil {
		return nil, err
	}
	switch f.HTTP {
	case "off":
	case "":
		if s.listener, err = s.guard.Listen(defaultHTTP); err != nil { // a second processor on this machine
			s.listener, err = s.guard.Listen("127.0.0.1:0")
		}
	default:
		s.listener, err = s.guard.Listen(f.HTTP)
	}
	return s, err
}

func processorConfig(env *environment, dataDir string) processor.Config {
	return processor.Config{DataDir: dataDir, By: whoami(), Log: env.Log, Registry: prometheus.NewRegistry(), Abort: func(err error) { exit(1, err) }}
}

func (f *serveFlags) routes() (_ []notify.Route, err error) {
	var specs []receivers.Spec
	if f.Receivers != "" {
		if specs, err = receivers.Load(f.Receivers); err != nil {
			return nil, err
		}
	}
	for _, spec := range []receivers.Spec{
		{Name: "webhook", URL: f.WebhookURL, SecretEnv: "DOOMSTOP_WEBHOOK_SECRET"}, {Name: "alertmanager", URL: f.AlertmanagerURL}, {Name: "slack", URL: f.SlackURL},
	} {
		if spec.Type, spec.AllTenants = string(spec.Name), true; spec.URL != "" {
			specs = append(specs, spec)
		}
	}
	return receivers.Routes(specs)
}

// run serves until ctx ends. Each of also runs beside the processor, once the topics exist.
func (s *server) run(parent context.Context, also ...func(context.Context)) error {
	collectEagerly(20)
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.config.Registry = registry
	p, err := processor.New(parent, s.config)
	if err != nil {
		return unlessEnded(parent, err)
	}
	cluster, log := s.config.Cluster, s.config.Log
	group, ctx := errgroup.WithContext(parent)
	start := func(run func(context.Context) error) { group.Go(func() error { return unlessEnded(ctx, run(ctx)) }) }
	group.Go(func() error { return p.Run(ctx) })
	journal := notify.NewJournal(cluster, log)
	start(journal.Run)
	for _, run := range append(also, func(ctx context.Context) { notify.Run(ctx, journal, s.routes, registry, log) }) {
		group.Go(func() error { run(ctx); return nil })
	}
	if s.listener == nil {
		return group.Wait()
	}

	events := api.New(api.Config{Cluster: cluster, Log: log, Partitions: func(context.Context) (int, error) { return len(p.Admin().Entries()[0].Events), nil }})
	pages := console.New(cluster, p.Admin(), journal, log)
	start(events.Run)
	start(pages.Run)
	mux := http.NewServeMux()
	mux.Handle("/v1/", s.guard.API(events))
	mux.Handle("/", s.guard.Pages(pages))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := p.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	if s.pprof {
		mux.Handle("/debug/pprof/", s.guard.API(http.HandlerFunc(profile)))
	}
	log.Info("serving the console and the API", "url", "http://"+s.listener.Addr().String())
	start(func(ctx context.Context) error { return serveHTTP(ctx, s.listener, mux, log) })
	return group.Wait()
}

func profile(w http.ResponseWriter, r *http.Request) {
	switch {
	case !access.From(r.Context()).Operator:
		access.Refuse(w, http.StatusForbidden, "profiles need an operator's token")
	case r.URL.Path == "/debug/pprof/profile":
		pprof.Profile(w, r)
	default:
		pprof.Index(w, r)
	}
}

// serveHTTP has no write timeout, which would cut the stream of commands.
func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler, log hclog.Logger) error {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
	}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_ = server.Shutdown(draining) // Close cuts off whoever is left
	<-failed
	return nil
}

func unlessEnded(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
