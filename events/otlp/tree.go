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
	calls := slices.DeleteFunc(slices.Clone(x.spans), func(s *span) bool { return !s.isCall() })
	innermost := x.innermost(calls)
	dropped := map[*span]bool{}
	for _, outer := range calls {
		switch within := innermost[outer]; {
		case len(within) == 1:
			within[0].absorb(outer)
			dropped[outer] = true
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

// innermost returns, for each model span that holds others, those of them that hold none.
func (x *Export) innermost(calls []*span) map[*span][]*span {
	outerOf := map[*span]*span{}
	holdsOthers := map[*span]bool{}
	for _, s := range calls {
		if outer := x.outerModelSpan(s); outer != nil {
			outerOf[s] = outer
			holdsOthers[outer] = true
		}
	}
	within := map[*span][]*span{}
	for _, s := range calls {
		if holdsOthers[s] {
			continue
		}
		outer := outerOf[s]
		for i := 0; outer != nil && i < maxAncestors; i++ {
			within[outer] = append(within[outer], s)
			outer = outerOf[outer]
		}
	}
	return within
}

// outerModelSpan returns the model span that a model span lies within, with no tool or agent between.
func (x *Export) outerModelSpan(s *span) *span {
	if s.kind == toolSpan {
		return nil
	}
	for above := range x.ancestors(s) {
		if above.kind == s.kind {
			return above
		}
		if above.kind != otherSpan {
			return nil
		}
	}
	return nil
}

func (s *span) reportsUsage() bool { return s.usage != nil && !s.usage.Estimated }

// absorb takes from a span around this one whatever that knows better. Counts that differ are a
// sum, over this call and others that are not in the export.
func (s *span) absorb(outer *span) {
	if outer.detail() > s.detail() && (!s.reportsUsage() || outer.usage.OutputTokens == s.usage.OutputTokens) {
		s.usage = outer.usage
	}
	s.prompt = cmp.Or(s.prompt, outer.prompt)
	s.standsAlone = s.standsAlone || outer.standsAlone
	s.text = cmp.Or(s.text, outer.text)
	if len(s.calls) == 0 {
		s.calls = outer.calls
	}
	if len(s.results) == 0 {
		s.results = outer.results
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
