package replay

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/session"
	"github.com/doomstop/doomstop/sinks/report"
)

// maxTools bounds the tool names that are told apart, since agents can make them up.
const maxTools = 10_000

func (r *Result) countTool(e *events.Event, out *session.Output) {
	name := e.Tool
	if out.Failed {
		name = out.Tool
	} else if e.Type != events.ToolCall {
		return
	}
	if r.tools[name] == nil && len(r.tools) >= maxTools {
		name = "(other tools)"
	}
	tool := r.tools[name]
	if tool == nil {
		tool = &report.Tool{Name: name}
		r.tools[name] = tool
	}
	if out.Failed {
		tool.Errors++
		return
	}
	tool.Calls++
	// Calls under a stop are refused whatever their tool, and have no fingerprint.
	if slices.ContainsFunc(out.Commands, func(c events.Command) bool { return refuses(&c) && c.Fingerprint != "" }) {
		tool.Refused++
	}
}

func (r *Result) notePolicy(p *policy.Policy) {
	if !slices.Contains(r.policies, p.Digest) {
		r.policies = append(r.policies, p.Digest)
	}
}

// Overview sums up the replay, with at most top flagged sessions, worst first.
func (r *Result) Overview(source string, top int) (*report.Page, error) {
	page := &report.Page{Source: source, Policy: "policy " + strings.Join(r.policies, ", ")}
	if len(r.policies) == 0 || slices.Equal(r.policies, []string{r.fallback.Digest}) {
		page.Policy = "default policy"
	}
	err := r.Sessions(func(s *report.Session) error {
		if page.Totals.Add(s); s.Flagged() {
			page.Flagged = rank(page.Flagged, *s, top, worseSession)
		}
		return nil
	})
	for _, tool := range r.tools {
		if tool.Errors+tool.Refused > 0 {
			page.Tools = rank(page.Tools, *tool, 10, worseTool)
		}
	}
	return page, err
}

// rank inserts v into a sorted list of at most limit.
func rank[T any](list []T, v T, limit int, compare func(a, b T) int) []T {
	if at, _ := slices.BinarySearchFunc(list, v, compare); at < limit {
		list = slices.Insert(list, at, v)
	}
	return list[:min(len(list), limit)]
}

func worseSession(a, b report.Session) int {
	return cmp.Or(
		cmp.Compare(report.Strength(b.Worst), report.Strength(a.Worst)),
		cmp.Compare(b.CostAfterStop, a.CostAfterStop), cmp.Compare(b.StepsAfterStop, a.StepsAfterStop),
		cmp.Compare(b.Cost, a.Cost), cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.ID, b.ID))
}

func worseTool(a, b report.Tool) int {
	return cmp.Or(cmp.Compare(b.Refused, a.Refused), cmp.Compare(b.Errors, a.Errors), cmp.Compare(a.Name, b.Name))
}

// WriteHTML writes an Overview with the timelines of its flagged sessions. It needs KeepAll.
func (r *Result) WriteHTML(w io.Writer, page *report.Page) error {
	var failure error
	page.Timelines = func(yield func(*report.Timeline) bool) {
		for _, s := range page.Flagged {
			var timeline *report.Timeline
			if timeline, failure = r.Timeline(s.Tenant, s.ID); timeline == nil || !yield(timeline) {
				return
			}
		}
	}
	err := page.WriteHTML(w)
	return errors.Join(failure, err)
}
