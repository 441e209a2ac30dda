package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/doomstop/doomstop/events/notice"
	"github.com/doomstop/doomstop/processor/runtime"
	"github.com/doomstop/doomstop/processor/server"
	"github.com/doomstop/doomstop/processor/server/access"
	"github.com/doomstop/doomstop/processor/server/httpd"
	"github.com/doomstop/doomstop/sinks/notify"
	"github.com/doomstop/doomstop/sinks/receivers"
)

const defaultHTTP = "127.0.0.1:8787"

// serveFlags are shared by run and dev.
type serveFlags struct {
	Policy     string `placeholder:"FILE" help:"Apply this policy at the start, if it differs from the one in force."`
	Partitions int    `placeholder:"N" help:"Partitions of a new events topic (default: 12)."`
	CacheMiB   int    `name:"cache-mib" default:"320" help:"The most state to keep in memory, in MiB. The rest is read from disk."`

	HTTP        string `group:"HTTP" name:"http" placeholder:"ADDR" help:"Address of the API, the console and /metrics, or off (default: 127.0.0.1:8787, or a free port if that is taken)."`
	Tokens      string `group:"HTTP" placeholder:"FILE" help:"Tokens from 'doomstop token', beside the keys from 'doomstop key'. It implies --require-keys. Changes to the file take effect within seconds."`
	RequireKeys bool   `group:"HTTP" help:"Refuse every request that has no key. Needed for any address but loopback."`
	TokenRate   int    `group:"HTTP" default:"10000" placeholder:"N" help:"Events a second that one token may send to this server. Past that it gets 429 (default: ${default})."`
	certificateFlags
	Pprof bool `group:"HTTP" help:"Serve Go's profiles to operators at /debug/pprof/."`

	WebhookURL      string `group:"Alerts" placeholder:"URL" help:"Send every alert to this webhook, signed with DOOMSTOP_WEBHOOK_SECRET."`
	AlertmanagerURL string `group:"Alerts" placeholder:"URL" help:"Send every alert to this Alertmanager."`
	SlackURL        string `group:"Alerts" placeholder:"URL" help:"Send every alert to this Slack webhook. The URL is a secret, so prefer the variable."`
	PagerDutyKey    string `group:"Alerts" name:"pagerduty-key" placeholder:"KEY" help:"Send every alert to PagerDuty with this routing key. It is a secret, so prefer the variable."`
	PagerDutyURL    string `group:"Alerts" name:"pagerduty-url" placeholder:"URL" help:"PagerDuty's Events API, for its EU region or a proxy."`
	ConsoleURL      string `group:"Alerts" placeholder:"URL" help:"Where people reach the console. Alerts and the notices of stops then link to it."`
	Receivers       string `group:"Alerts" placeholder:"FILE" help:"More receivers, such as each tenant's own."`
}

// certificateFlags are those of every command that serves HTTP.
type certificateFlags struct {
	HTTPTLSCert string `group:"HTTP" name:"http-tls-cert" placeholder:"FILE" help:"Serve HTTPS with this PEM certificate chain. A new one takes effect within seconds."`
	HTTPTLSKey  string `group:"HTTP" name:"http-tls-key" placeholder:"FILE" help:"PEM key of that certificate."`
}

func (f certificateFlags) certificate() (*httpd.Certificate, error) {
	return httpd.LoadCertificate(f.HTTPTLSCert, f.HTTPTLSKey)
}

// outlastHangUps keeps SIGHUP from ending a server that is still starting, or has nothing to reload.
func outlastHangUps() { signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP) }

// prepare reads the files and binds the port, so that a mistake shows before Kafka is touched.
func (f *serveFlags) prepare(env *environment, dataDir string) (s *server.Server, err error) {
	collectEagerly()
	outlastHangUps()
	if f.Partitions < 0 || f.CacheMiB < 1 || f.TokenRate < 1 {
		return nil, errors.New("--partitions, --cache-mib and --token-rate must be at least 1")
	}
	s = &server.Server{Pprof: f.Pprof, TokenRate: f.TokenRate, Config: processorConfig(env, dataDir)}
	s.Config.Layout.Partitions = f.Partitions
	s.Config.CacheBytes = f.CacheMiB << 20
	if s.Config.Policy, err = optionalPolicy(f.Policy); err != nil {
		return nil, err
	}
	if s.Routes, err = f.routes(); err != nil {
		return nil, err
	}
	if s.ConsoleURL, err = notice.Console(f.ConsoleURL); err != nil {
		return nil, fmt.Errorf("--console-url %w", err)
	}
	if s.Guard, err = access.Load(f.Tokens); err != nil {
		return nil, err
	}
	s.Guard.RequireKeys = s.Guard.RequireKeys || f.RequireKeys
	if s.Certificate, err = f.certificate(); err != nil {
		return nil, err
	}
	switch f.HTTP {
	case "off":
	case "":
		s.Listener, err = s.Guard.Listen(defaultHTTP)
		if err != nil { // a second processor on this machine
			s.Listener, err = s.Guard.Listen("127.0.0.1:0")
		}
	default:
		s.Listener, err = s.Guard.Listen(f.HTTP)
	}
	return s, err
}

func processorConfig(env *environment, dataDir string) runtime.Config {
	return runtime.Config{DataDir: dataDir, By: whoami(), Log: env.Log, Registry: prometheus.NewRegistry(), Abort: func(err error) { exit(1, err) }}
}

func (f *serveFlags) routes() ([]notify.Route, error) {
	return receivers.Open(receivers.Flags{
		File:            f.Receivers,
		WebhookURL:      f.WebhookURL,
		AlertmanagerURL: f.AlertmanagerURL,
		SlackURL:        f.SlackURL,
		PagerDutyKey:    f.PagerDutyKey,
		PagerDutyURL:    f.PagerDutyURL,
		ConsoleURL:      f.ConsoleURL,
	})
}
