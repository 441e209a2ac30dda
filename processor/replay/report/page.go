package report

import (
	"iter"
	"slices"
)

// Tool is one tool's calls, and how many of them failed or were refused for looping.
type Tool struct {
	Name                   string
	Calls, Errors, Refused int64
}

// A Warning says why a quiet replay may not mean a healthy history.
type Warning struct {
	Headline string
	Details  []string
}

// Page is the report on a whole replay.
type Page struct {
	Source string // what was replayed
	Filter string // which part of it, if not all
	Policy string // under which policy
	Totals Totals
	// Outcomes is nil unless some sessions have one. Sources splits it.
	Outcomes *Outcomes
	Sources  []*Outcomes
	// Comparison is nil unless two policies were compared.
	Comparison *Comparison

	// Flagged holds sessions that were blocked or stopped, worst first, and Top says how many
	// of them a terminal lists.
	Flagged []Session
	Top     int
	Tools   []Tool

	// Audit holds the latest of AuditLines lines, in order.
	Audit      []*AuditLine
	AuditLines int64

	// Unreadable counts the parts of the input that could not be read, and Problems names the first.
	Unreadable int64
	Problems   []string

	// Warnings are about the keys whose traffic could not all be judged, apart from MoreWarnings of them.
	Warnings     []Warning
	MoreWarnings int64

	// Featured holds the sessions that get a timeline. Timelines yields those, so that only one
	// is in memory at a time.
	Featured  []Session
	Timelines iter.Seq[*Timeline]
}

// Worst is the head of Flagged.
func (p *Page) Worst() []Session { return p.Flagged[:min(len(p.Flagged), p.Top)] }

// A Listing is some changes, with the page that may link to their timelines.
type Listing struct {
	*Page
	Changes []Change
}

// Listing is for a template, which passes on only one value.
func (p *Page) Listing(changes []Change) Listing { return Listing{Page: p, Changes: changes} }

// Features reports whether the page has a session's timeline.
func (p *Page) Features(s Session) bool {
	return slices.ContainsFunc(p.Featured, func(f Session) bool { return f.Tenant == s.Tenant && f.ID == s.ID })
}
