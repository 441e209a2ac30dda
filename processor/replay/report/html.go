package report

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"strings"
	"sync"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/words"
	"github.com/doomstop/doomstop/sinks"
)

//go:embed *.html
var templateFiles embed.FS

var (
	//go:embed timeline.css
	timelineStyle string
	//go:embed page.css
	pageStyle string
	//go:embed page.js
	pageScript string
)

// Style is the CSS of a timeline's fragment. It applies only inside the class "timeline".
func Style() string { return timelineStyle }

// Funcs are what templates need to show commands.
func Funcs() template.FuncMap {
	return template.FuncMap{
		// html/template keeps text from becoming markup; this keeps it from reordering the page.
		"text":    func(v any) string { return events.Printable(fmt.Sprint(v)) },
		"lines":   printableLines,
		"count":   words.Count[int64],
		"plural":  words.Plural[int64],
		"label":   Label,
		"intent":  Intent,
		"cause":   Cause,
		"explain": Explain,
	}
}

// printableLines is events.Printable for text that is shown with its own lines and indents.
func printableLines(text string) string {
	var lines []string
	for line := range strings.Lines(text) {
		line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
		lines = append(lines, events.Printable(strings.ReplaceAll(line, "\t", "    ")))
	}
	return strings.Join(lines, "\n")
}

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(Funcs()).Funcs(template.FuncMap{
		"anchor": anchor,
		"script": func() template.JS { return template.JS(pageScript) },
		"scriptHash": func() string {
			sum := sha256.Sum256([]byte(pageScript))
			return base64.StdEncoding.EncodeToString(sum[:])
		},
		"join":  strings.Join,
		"style": func() template.CSS { return template.CSS(pageStyle + timelineStyle) },
	}).ParseFS(templateFiles, "*.html"))
})

// HTML is the timeline's cost chart and table as a fragment, with no script or inline style.
func (t *Timeline) HTML() (template.HTML, error) {
	var out strings.Builder
	err := templates().ExecuteTemplate(&out, "timeline", t)
	return template.HTML(out.String()), err
}

func anchor(s Session) string { return "s-" + events.DeriveID(s.Tenant, s.ID) }

// WriteHTML writes one self-contained page.
func (p *Page) WriteHTML(w io.Writer) error { return templates().ExecuteTemplate(w, "page", p) }

// File is where a page may be written.
func File(path string) sinks.File {
	return sinks.File{Path: path, Kind: "a doomstop report", Is: func(r io.Reader) bool {
		head, _ := io.ReadAll(io.LimitReader(r, 1024)) // what cannot be read is not replaced
		return bytes.HasPrefix(head, []byte("<!doctype html>")) && bytes.Contains(head, []byte("<title>doomstop replay</title>"))
	}}
}
