// Package console serves the read-only pages. Every instance follows the control and balances
// topics itself, so each shows the whole fleet.
package console

import (
	"bytes"
	"context"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/stream"
	"github.com/doomstop/doomstop/processor"
	"github.com/doomstop/doomstop/processor/admin"
	"github.com/doomstop/doomstop/sinks/notify"
	"github.com/doomstop/doomstop/sinks/report"
)

//go:embed pages.html console.css console.js
var files embed.FS

// Console handles the pages. Serve it behind access.Guard.Pages, while Run runs.
type Console struct {
	cluster *stream.Cluster
	admin   *admin.Log
	alerts  *notify.Journal
	log     hclog.Logger
	mux     *http.ServeMux
	pages   *template.Template

	catches  *catches
	balances processor.Balances
	// heard is when the control topic was last read to its end, in Unix milliseconds.
	heard atomic.Int64
	// replays has a slot for each timeline that may be read from Kafka at once.
	replays chan struct{}
}

// New returns a console that has not touched the network yet.
func New(cluster *stream.Cluster, log *admin.Log, alerts *notify.Journal, logger hclog.Logger) *Console {
	c := &Console{cluster: cluster, admin: log, alerts: alerts, log: logger, mux: http.NewServeMux(), catches: newCatches(), replays: make(chan struct{}, 2)}
	c.pages = template.Must(template.New("").Funcs(report.Funcs()).Funcs(template.FuncMap{"ago": ago}).ParseFS(files, "pages.html"))
	c.mux.HandleFunc("GET /{$}", c.front)
	c.mux.HandleFunc("GET /session", c.session)
	c.mux.Handle("GET /console.js", http.FileServerFS(files))
	c.mux.HandleFunc("GET /console.css", func(w http.ResponseWriter, _ *http.Request) {
		own, _ := files.ReadFile("console.css") // it is embedded
		w.Header().Set("Content-Type", "text/css; charset=utf-8")
		fmt.Fprint(w, report.Style(), string(own))
	})
	return c
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "same-origin")
	w.Header().Set("Cache-Control", "no-store")
	c.mux.ServeHTTP(w, r)
}

// Run follows the topics until ctx ends.
func (c *Console) Run(ctx context.Context) error {
	topics := c.cluster.Topics
	var from int64
	err := stream.Retry(ctx, c.log, "find the last day's commands", func() (err error) {
		from, err = c.cluster.OffsetAt(ctx, topics.Control, 0, time.Now().Add(-lookBack))
		return err
	})
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return c.cluster.Follow(ctx, topics.Control, 0, from, func(batch *stream.Batch) error {
			for _, record := range batch.Records {
				if control, _ := events.DecodeControl(record.Value); control.Command != nil {
					c.catches.add(control.Command, time.UnixMilli(record.Time))
				}
			}
			if batch.Next >= batch.End {
				c.heard.Store(time.Now().UnixMilli())
			}
			return nil
		})
	})
	group.Go(func() error {
		return c.cluster.Follow(ctx, topics.Balances, 0, 0, func(batch *stream.Batch) error {
			for i := range batch.Records {
				if err := c.balances.Add(&batch.Records[i]); err != nil {
					c.log.Warn("skipping a balance", "offset", batch.Records[i].Offset, "error", err)
				}
			}
			return nil
		})
	})
	return group.Wait()
}

func (c *Console) render(w http.ResponseWriter, status int, page string, data any) {
	var out bytes.Buffer
	if err := c.pages.ExecuteTemplate(&out, page, data); err != nil {
		c.log.Error("cannot render a page", "page", page, "error", err)
		http.Error(w, "the page could not be rendered", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = out.WriteTo(w) // the reader may have gone
}

func ago(t time.Time) string {
	switch since := max(0, time.Since(t)); {
	case since < time.Minute:
		return fmt.Sprintf("%d s ago", since/time.Second)
	case since < 2*time.Hour:
		return fmt.Sprintf("%d min ago", since/time.Minute)
	default:
		return fmt.Sprintf("%d h ago", since/time.Hour)
	}
}
