package otlp

import (
	"cmp"
	"time"
)

// Placements says, by trace id, where the spans of traces have gone.
type Placements map[string]Placement

// A Placement is what is known of one trace. It lets a span that names no session join those that
// do, and keeps all spans of one call in one session, where the fold can count them once.
type Placement struct {
	Owner owner `json:"owner,omitzero"`
	// Calls that came before any session was named went to a session named after the trace.
	// These are the times that they cover.
	StrayModels period `json:"stray_models,omitzero"`
	StrayTools  period `json:"stray_tools,omitzero"`
	// OnCalls is set if a call's own span named the session, and not only a span around it.
	OnCalls bool `json:"on_calls,omitzero"`
}

type period struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

func (p period) isEmpty() bool { return p.Start.IsZero() }

func (p period) with(other period) period {
	if p.isEmpty() || other.isEmpty() {
		return cmp.Or(p, other)
	}
	if other.Start.Before(p.Start) {
		p.Start = other.Start
	}
	if other.End.After(p.End) {
		p.End = other.End
	}
	return p
}

func (p period) overlaps(s *span) bool {
	crosses := s.tie.Start.Before(p.End) && p.Start.Before(s.tie.End)
	sharesAnEnd := s.tie.Start.Equal(p.Start) || s.tie.End.Equal(p.End)
	return !p.isEmpty() && (crosses || sharesAnEnd)
}

func (p *Placement) strays(s *span) *period {
	if s.kind == toolSpan || s.kind == outcomeSpan {
		return &p.StrayTools
	}
	return &p.StrayModels
}

func (p Placement) hasStrays() bool { return !p.StrayModels.isEmpty() || !p.StrayTools.isEmpty() }

// Placements returns what the export alone says of each trace that has calls or names an owner.
func (x *Export) Placements() Placements {
	found := Placements{}
	for _, s := range x.spans {
		if s.call != nil {
			found[s.tie.Trace] = Placement{}
		}
	}
	for _, s := range x.spans {
		if s.named == nil {
			continue
		}
		trace := s.trace.String()
		p, known := found[trace]
		// Other traces are noted only for calls that may still come, so they may not crowd out these.
		if !known && x.MaxCalls > 0 && len(found) >= x.MaxCalls {
			continue
		}
		p.Owner = p.Owner.or(s.named)
		p.Owner.Agent = ""
		p.OnCalls = p.OnCalls || s.isCall() && s.named.Session != ""
		found[trace] = p
	}
	for _, s := range x.spans {
		if !s.isCall() {
			continue
		}
		if p := found[s.tie.Trace]; p.Owner.or(s.resource).Session == "" {
			*p.strays(s) = p.strays(s).with(period{Start: s.tie.Start, End: s.tie.End})
			found[s.tie.Trace] = p
		}
	}
	return found
}

// Then returns what is known of a trace once a later export of it has come.
func (p Placement) Then(later Placement) Placement {
	// A session that only the root names comes last. To move then would cut a loop in two.
	if p.hasStrays() && !later.OnCalls {
		later.Owner.Session = ""
	}
	p.Owner = p.Owner.or(&later.Owner)
	p.OnCalls = p.OnCalls || later.OnCalls
	if p.Owner.Session == "" {
		p.StrayModels = p.StrayModels.with(later.StrayModels)
		p.StrayTools = p.StrayTools.with(later.StrayTools)
	}
	return p
}

func (x *Export) ownerOf(s *span, p Placement) owner {
	o := x.inherited(s).or(&p.Owner).or(s.resource)
	if o.Session == "" || p.hasStrays() && p.Owner.Session == "" || p.strays(s).overlaps(s) {
		o.Session = s.tie.Trace
	}
	return o
}
