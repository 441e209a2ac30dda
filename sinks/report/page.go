package report

import (
	"bytes"
	"embed"
	"fmt"
	"html/template"
	"io"
	"iter"
	"strings"
	"sync"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/sinks"
)

//go:embed *.html
var templateFiles embed.FS

var (
	//go:embed timeline.css
	timelineStyle string
	//go:embed page.css
	pageStyle string
)

// Style is the CSS of a page whose body has the class "timeline".
func Style() string { return pageStyle + timelineStyle }

// Funcs are what templates need to show commands.
func Funcs() template.FuncMap {
	return template.FuncMap{
		// html/template keeps text from becoming markup; this keeps it from reordering the page.
		"text":    func(v any) string { return events.Printable(fmt.Sprint(v)) },
		"count":   Count[int64],
		"plural":  Plural[int64],
		"label":   Label,
		"intent":  Intent,
		"cause":   Cause,
		"explain": Explain,
	}
}

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(Funcs()).Funcs(template.FuncMap{
		"anchor":  func(s Session) string { return "s-" + events.DeriveID(s.Tenant, s.ID) },
		"partial": func() string { return partialNote },
		"style":   func() template.CSS { return template.CSS(Style()) },
	}).ParseFS(templateFiles, "*.html"))
})

// HTML is the timeline's cost chart and table as a fragment, with no script or inline style.
func (t *Timeline) HTML() (template.HTML, error) {
	var out strings.Builder
	err := templates().ExecuteTemplate(&out, "timeline", t)
	return template.HTML(out.String()), err
}

// Totals add up sessions. Each session counts under its worst action alone.
type Totals struct {
	Sessions, Steps, ToolCalls int64
	Observed, Blocked, Stopped int64
	Shadow, Partial, Estimated int64
	StepsAfterStop             int64
	Cost, CostAfterStop        events.Money
}

// Add counts one session.
func (t *Totals) Add(s *Session) {
	count := func(n *int64, yes bool) {
		if yes {
			*n++
		}
	}
	t.Sessions, t.Steps, t.ToolCalls = t.Sessions+1, t.Steps+s.Steps, t.ToolCalls+s.ToolCalls
	t.Cost, t.CostAfterStop = events.Sum(t.Cost, s.Cost), events.Sum(t.CostAfterStop, s.CostAfterStop)
	t.StepsAfterStop += s.StepsAfterStop
	count(&t.Observed, s.Worst == events.Observe)
	count(&t.Blocked, s.Worst == events.Block)
	count(&t.Stopped, s.Worst == events.Stop)
	count(&t.Shadow, s.Shadow && s.Flagged())
	count(&t.Partial, s.Partial)
	count(&t.Estimated, s.Estimated)
}

// Flagged is the number of sessions blocked or stopped.
func (t Totals) Flagged() int64 { return t.Blocked + t.Stopped }

// Tool is one tool's calls, and how many of them failed or were refused for looping.
type Tool struct {
	Name                   string
	Calls, Errors, Refused int64
}

// Page is the report on a whole replay.
type Page struct {
	Source string // what was replayed
	Policy string // under which policy
	Totals Totals
	// Flagged holds the worst of the sessions that were blocked or stopped, worst first.
	Flagged []Session
	Tools   []Tool
	// Timelines yields those of Flagged, so that only one is in memory at a time.
	Timelines iter.Seq[*Timeline]
}

// Worst is the head of Flagged.
func (p *Page) Worst() []Session { return p.Flagged[:min(len(p.Flagged), 10)] }

// WriteHTML writes one self-contained page.
func (p *Page) WriteHTML(w io.Writer) error { return templates().ExecuteTemplate(w, "page", p) }

// File is where a page may be written.
func File(path string) sinks.File {
	return sinks.File{Path: path, Kind: "a doomstop report", Is: func(r io.Reader) bool {
		head, _ := io.ReadAll(io.LimitReader(r, 1024)) // what cannot be read is not replaced
		return bytes.HasPrefix(head, []byte("<!doctype html>")) && bytes.Contains(head, []byte("<title>doomstop replay</title>"))
	}}
}
