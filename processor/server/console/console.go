// Package console serves the pages on which an operator watches a fleet and acts on it. They are
// rendered here from the answers of package ops, work without their script, and load nothing from
// elsewhere. Every link is relative, so a proxy may put them under any path.
package console

import (
	"bytes"
	"context"
	"crypto/rand"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"time"

	"github.com/doomstop/doomstop/processor/replay/report"
	"github.com/doomstop/doomstop/processor/server/access"
	"github.com/doomstop/doomstop/processor/server/operator"
	"github.com/doomstop/doomstop/processor/words"
)

//go:embed pages console.css console.js icon.svg
var files embed.FS

const contentPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; frame-ancestors 'none'; base-uri 'none'"

// Console handles the pages. Serve it behind access.Guard.Pages.
type Console struct {
	operator.Config
	mux       *http.ServeMux
	templates *template.Template
	timelines *timelines
}

// A page is what a handler has to show.
type page struct {
	Template string
	Title    string
	Section  string // the entry of the menu that it belongs to
	Live     bool   // it keeps itself up to date
	Zone     string // of its times, if that is not UTC
	Body     any
	// Status is 200 unless it is set, and with Redirect there is nothing to show.
	Status   int
	Redirect template.URL
	// Undone is set if what the page shows belies the action that led to it, which it then does not report.
	Undone bool
	// CSV is sent in place of the page, as a file that Title names.
	CSV []byte

	Grant  access.Grant
	Search string
	Notice string
	Behind bool // the processors have not folded all that came before the request
}

type handler func(ctx context.Context, q *operator.Request, r *http.Request) (*page, error)

// New returns a console that has not touched the network yet.
func New(config operator.Config) *Console {
	c := &Console{Config: config, mux: http.NewServeMux(), timelines: newTimelines(config.Service)}
	c.templates = template.Must(template.New("").Funcs(report.Funcs()).Funcs(c.funcs()).ParseFS(files, "pages/*.html"))
	c.handle("GET /{$}", access.AnyKey, c.home)
	c.handle("GET /sessions", access.AnyKey, c.sessions)
	c.handle("GET /search", access.AnyKey, c.search)
	c.handle("GET /session", access.AnyKey, c.session)
	c.handle("GET /spend", access.AnyKey, c.spend)
	c.handle("GET /spend.csv", access.AnyKey, c.spendCSV)
	c.handle("GET /budgets", access.AnyKey, c.budgets)
	c.handle("GET /coverage", access.AnyKey, c.coverage)
	c.handle("GET /pauses", access.Tenants, c.pauses)
	c.handle("GET /alerts", access.Tenants, c.alerts)
	c.handle("GET /verdicts", access.Tenants, c.verdicts)
	c.handle("GET /verdict", access.Admins, c.verdict)
	c.handle("GET /activity", access.Operators, c.activity)
	c.handleKeys()
	for path, a := range c.actions() {
		c.handle("GET /"+path, a.who, a.confirm)
		c.handle("POST /"+path, a.who, c.submit(a))
	}
	c.mux.Handle("GET /console.js", http.FileServerFS(files))
	c.mux.Handle("GET /icon.svg", http.FileServerFS(files))
	c.mux.HandleFunc("GET /console.css", func(w http.ResponseWriter, _ *http.Request) {
		own, _ := files.ReadFile("console.css") // it is embedded
		w.Header().Set("Content-Type", "text/css; charset=utf-8")
		fmt.Fprint(w, report.Style(), string(own))
	})
	return c
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", contentPolicy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "same-origin")
	w.Header().Set("Cache-Control", "no-store")
	c.mux.ServeHTTP(w, r)
}

// home is the overview, which sums up a whole tenant, or else a bound key's sessions.
func (c *Console) home(ctx context.Context, q *operator.Request, r *http.Request) (*page, error) {
	if access.Tenants.Admits(q.Grant) != nil {
		return &page{Redirect: link("sessions", "state", "all", "tenant", q.Tenant())}, q.Err
	}
	return c.overview(ctx, q, r)
}

func (c *Console) handle(pattern string, who access.Who, h handler) {
	c.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), operator.Patience)
		defer cancel()
		var p *page
		behind := false
		q, err := operator.ReadForm(c.Guard, who, r)
		if err == nil {
			behind = c.CatchUp(ctx, r)
			p, err = h(ctx, q, r)
		}
		if err != nil {
			status, text := c.Report(w, r, err)
			p = &page{Template: "problem", Title: http.StatusText(status), Status: status, Body: sentence(text)}
		}
		if p.Redirect != "" {
			w.Header().Set("Location", string(p.Redirect)) // http.Redirect would make it absolute
			w.WriteHeader(http.StatusSeeOther)
			return
		}
		if p.CSV != nil {
			w.Header().Set("Content-Type", "text/csv; charset=utf-8")
			w.Header().Set("Content-Disposition", `attachment; filename="`+p.Title+`.csv"`)
			_, _ = w.Write(p.CSV) // the reader may have gone
			return
		}
		p.Behind = behind
		p.Grant = q.Grant
		p.Search = q.Text("q")
		if !p.Undone {
			p.Notice = notice(q.Text("done"))
		}
		c.render(w, p)
	})
}

func (c *Console) render(w http.ResponseWriter, p *page) {
	var out bytes.Buffer
	if err := c.templates.ExecuteTemplate(&out, p.Template, p); err != nil {
		c.Log.Error("cannot render a page", "page", p.Template, "error", err)
		http.Error(w, "the page could not be rendered", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if p.Status != 0 {
		w.WriteHeader(p.Status)
	}
	_, _ = out.WriteTo(w) // the reader may have gone
}

func (c *Console) funcs() template.FuncMap {
	return template.FuncMap{
		"ago":       func(t time.Time) string { return span(c.Service.Now().Sub(t)) + " ago" },
		"left":      func(t time.Time) string { return "in " + span(t.Sub(c.Service.Now())) },
		"stamp":     func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
		"formKey":   rand.Text,
		"share":     words.Share[int64],
		"link":      link,
		"relink":    relink,
		"state":     stateName,
		"reason":    reason,
		"cost":      sessionCost,
		"account":   account,
		"payer":     payer,
		"grantLink": grantLink,
		"used":      usedPercent,
		"alertsTo":  alertLink,
	}
}
