package otlp

import (
	"cmp"
	"iter"
	"slices"
)

// maxAncestors bounds a walk up a trace, whose parents may form a circle.
const maxAncestors = 256

// ancestors yields the spans above one, as far as the export has them, nearest first.
func (x *Export) ancestors(s *span) iter.Seq[*span] {
	return func(yield func(*span) bool) {
		above := s
		for range maxAncestors {
			above = x.byID[spanKey{trace: s.Trace, id: above.Parent}]
			if above == nil || above == s || !yield(above) {
				return
			}
		}
	}
}

// inherited returns whom a span or those above it name. An agent that a tool runs is a sub-agent.
func (x *Export) inherited(s *span) owner {
	o := s.named
	agent := ""
	for above := range x.ancestors(s) {
		if above.kind == toolSpan {
			o.Agent = cmp.Or(o.Agent, agent)
		}
		if above.kind == agentSpan {
			agent = above.ID
		}
		o = o.or(above.named)
	}
	return o
}

// calls returns the spans of model calls and tool calls, in the order in which they began. Of model
// spans that lie one within another, it returns only those that tell the bill.
func (x *Export) calls() []*span {
	inner := map[*span][]*span{}
	var calls []*span
	for _, s := range x.spans {
		if !s.isCall() {
			continue
		}
		calls = append(calls, s)
		if outer := x.outerModelSpan(s); outer != nil {
			inner[outer] = append(inner[outer], s)
		}
	}
	// Those that end first are the innermost, so what they pass up is passed on.
	slices.SortStableFunc(calls, func(a, b *span) int { return cmp.Or(a.End.Compare(b.End), b.Start.Compare(a.Start)) })
	dropped := map[*span]bool{}
	for _, outer := range calls {
		switch within := inner[outer]; {
		case len(within) == 1:
			outer.absorb(within[0])
			dropped[within[0]] = true
		case slices.ContainsFunc(within, (*span).reportsUsage): // it only adds them up
			dropped[outer] = true
		default:
			for _, s := range within {
				dropped[s] = true
			}
		}
	}
	calls = slices.DeleteFunc(calls, func(s *span) bool { return dropped[s] })
	slices.SortStableFunc(calls, func(a, b *span) int { return a.Start.Compare(b.Start) })
	return calls
}

// outerModelSpan returns the model span that a model span lies within, with no tool or agent between.
func (x *Export) outerModelSpan(s *span) *span {
	if s.kind == toolSpan {
		return nil
	}
	for above := range x.ancestors(s) {
		if above.kind == s.kind && above.Parent != s.ID {
			return above
		}
		if above.kind != otherSpan {
			return nil
		}
	}
	return nil
}

func (s *span) reportsUsage() bool { return s.usage != nil && !s.usage.Estimated }

// absorb takes from another span of the same call whatever that one knows better.
func (s *span) absorb(inner *span) {
	if inner.detail() >= s.detail() {
		s.usage = inner.usage
	}
	s.named = s.named.or(inner.named)
	s.prompt = cmp.Or(s.prompt, inner.prompt)
	s.text = cmp.Or(s.text, inner.text)
	if len(s.calls) == 0 {
		s.calls = inner.calls
	}
	if len(s.results) == 0 {
		s.results = inner.results
	}
}

// detail ranks what spans say of their usage.
func (s *span) detail() int {
	u := s.usage
	switch {
	case u == nil:
		return 0
	case u.Estimated:
		return 1
	case u.Cost != nil:
		return 5
	case u.Model == "":
		return 2
	case u.CacheReadTokens+u.CacheWriteTokens == 0:
		return 3
	}
	return 4
}
