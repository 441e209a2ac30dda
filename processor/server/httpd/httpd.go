// Package httpd holds what the processor's server and the gateway set up alike: timeouts, TLS,
// health checks, metrics, and files that reload.
package httpd

import (
	"fmt"
	stdlog "log"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// NewServer has no write timeout, which would cut streams.
func NewServer(handler http.Handler, log hclog.Logger) *http.Server {
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          stdlog.New(serverLog{log}, "", 0),
	}
}

// NewRegistry returns a registry that holds the metrics of the process.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// AddProbes serves /metrics, /healthz and /readyz. They need no token, so anyone may see the
// error that ready returns.
func AddProbes(mux *http.ServeMux, registry *prometheus.Registry, ready func() error) {
	probes := http.NewServeMux() // so that a wrong method gets 405, whatever else mux serves
	for _, path := range []string{"/metrics", "/healthz", "/readyz"} {
		mux.Handle(path, probes)
	}
	probes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	probes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "ok")
	})
	probes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
}

// A serverLog takes what net/http has to say. A handler's panic is our own fault, and the rest is a client's.
type serverLog struct{ log hclog.Logger }

func (s serverLog) Write(line []byte) (int, error) {
	text := strings.TrimSpace(string(line))
	if strings.Contains(text, "panic serving") {
		s.log.Error(text)
	} else {
		s.log.Debug(text)
	}
	return len(line), nil
}
