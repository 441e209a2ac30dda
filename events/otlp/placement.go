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
	return !p.isEmpty() && (s.Start.Before(p.End) && p.Start.Before(s.End) || s.Start.Equal(p.Start) || s.End.Equal(p.End))
}

func (p *Placement) strays(s *span) *period {
	if s.kind == toolSpan {
		return &p.StrayTools
	}
	return &p.StrayModels
}

func (p Placement) hasStrays() bool { return !p.StrayModels.isEmpty() || !p.StrayTools.isEmpty() }

// Placements returns what the export alone says of each trace that has calls or names an owner.
func (x *Export) Placements() Placements {
	found := Placements{}
	for _, s := range x.spans {
		if !s.isCall() && s.kind != agentSpan && s.named == (owner{}) {
			continue
		}
		p := found[s.Trace]
		named := s.named
		named.Agent = ""
		p.Owner = p.Owner.or(named)
		p.OnCalls = p.OnCalls || s.isCall() && named.Session != ""
		found[s.Trace] = p
	}
	for _, s := range x.spans {
		p := found[s.Trace]
		if s.isCall() && p.Owner.Session == "" && s.resource.Session == "" {
			*p.strays(s) = p.strays(s).with(period{Start: s.Start, End: s.End})
			found[s.Trace] = p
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
	p.Owner = p.Owner.or(later.Owner)
	p.OnCalls = p.OnCalls || later.OnCalls
	if p.Owner.Session == "" {
		p.StrayModels = p.StrayModels.with(later.StrayModels)
		p.StrayTools = p.StrayTools.with(later.StrayTools)
	}
	return p
}

func (x *Export) ownerOf(s *span, p Placement) owner {
	o := x.inherited(s).or(p.Owner).or(s.resource)
	if o.Session == "" || p.hasStrays() && p.Owner.Session == "" || p.strays(s).overlaps(s) {
		o.Session = s.Trace
	}
	return o
}
