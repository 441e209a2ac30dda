// Package server runs a processor together with its HTTP API, its console and its alert receivers.
package server

import (
	"context"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/processor/keys"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/runtime"
	"github.com/doomstop/doomstop/processor/server/access"
	"github.com/doomstop/doomstop/processor/server/api"
	"github.com/doomstop/doomstop/processor/server/console"
	"github.com/doomstop/doomstop/processor/server/httpd"
	"github.com/doomstop/doomstop/processor/server/operator"
	"github.com/doomstop/doomstop/sinks/notify"
)

// A Server is a processor with its HTTP side and its receivers.
type Server struct {
	Config      runtime.Config
	Guard       *access.Guard
	Listener    net.Listener       // nil for no HTTP
	Certificate *httpd.Certificate // nil for no TLS
	Routes      []notify.Route
	// ConsoleURL is where people reach the console, or "".
	ConsoleURL string
	Pprof      bool
	TokenRate  int // events a second; 0 is the default
	// Now is the clock by which the console and the API judge what has reset or expired. Nil is the real one.
	Now func() time.Time
}

// Run serves until ctx ends. Each of also runs beside the processor, once the topics exist.
func (s *Server) Run(parent context.Context, also ...func(context.Context)) error {
	registry := httpd.NewRegistry()
	s.Config.Registry = registry
	s.Config.Answer = ops.Answer
	p, err := runtime.New(parent, s.Config)
	if err != nil {
		if parent.Err() != nil {
			return nil
		}
		return err
	}
	cluster := s.Config.Cluster
	log := s.Config.Log
	group, ctx := errgroup.WithContext(parent)
	start := func(run func(context.Context) error) {
		group.Go(func() error {
			err := run(ctx)
			if ctx.Err() != nil {
				return nil
			}
			return err
		})
	}
	group.Go(func() error { return p.Run(ctx) })
	journal := notify.NewJournal(cluster, log)
	start(journal.Run)
	service := ops.New(cluster, p.Admin(), log)
	keyring := &s.Guard.Keyring
	keyring.Connect(cluster, log)
	service.Keyring = keyring
	service.Asker.Patient = true // this processor may still be joining its group
	if s.Now != nil {
		service.Now = s.Now
	}
	deliver := func(ctx context.Context) { notify.Run(ctx, journal, s.Routes, registry, log) }
	watchTokens := func(ctx context.Context) { s.Guard.Watch(ctx, log) }
	watchCertificate := func(ctx context.Context) { s.Certificate.Watch(ctx, log) }
	prune := func(ctx context.Context) { pruneKeys(ctx, keyring, log) }
	for _, run := range append(also, keyring.Follow, prune, deliver, watchTokens, watchCertificate) {
		group.Go(func() error {
			run(ctx)
			return nil
		})
	}
	if s.Listener == nil {
		return group.Wait()
	}

	homes := func(context.Context) (int, error) { return len(p.Admin().Installation().Events), nil }
	events := api.New(api.Config{
		Cluster:    cluster,
		Log:        log,
		Registry:   registry,
		Partitions: homes,
		Upgraded:   p.Admin().Upgraded,
		ConsoleURL: s.ConsoleURL,
		Rate:       s.TokenRate,
	})
	start(events.Run)
	operators := operator.Config{ConsoleURL: s.ConsoleURL, Service: service, Guard: s.Guard, Firing: journal.Current, Ended: journal.Ended, Log: log}
	for pattern, handler := range operators.Routes() {
		events.Handle(pattern, handler)
	}
	mux := http.NewServeMux()
	mux.Handle("/v1/", s.Guard.API(events))
	mux.Handle("/", s.Guard.Pages(console.New(operators)))
	httpd.AddProbes(mux, registry, func() error {
		if err := p.Ready(); err != nil || keyring.Loaded() {
			return err
		}
		return keys.ErrUnread
	})
	if s.Pprof {
		mux.Handle("/debug/pprof/", s.Guard.API(http.HandlerFunc(profile)))
	}
	log.Info("serving the console and the API", "url", s.Certificate.URL(s.Listener))
	start(func(ctx context.Context) error { return serveHTTP(ctx, s.Certificate.Secure(s.Listener), mux, log) })
	return group.Wait()
}

func profile(w http.ResponseWriter, r *http.Request) {
	switch {
	case !access.From(r.Context()).Operator:
		access.Refuse(w, http.StatusForbidden, "profiles need an operator's key")
	case r.URL.Path == "/debug/pprof/profile":
		pprof.Profile(w, r)
	default:
		pprof.Index(w, r)
	}
}

func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler, log hclog.Logger) error {
	server := httpd.NewServer(handler, log)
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
