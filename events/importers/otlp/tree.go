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
			above = x.byID[spanKey{trace: s.trace, id: above.parent}]
			if above == nil || above == s || !yield(above) {
				return
			}
		}
	}
}

// inherited returns whom a span or those above it name. An agent that a tool runs is a sub-agent.
func (x *Export) inherited(s *span) owner {
	o := owner{}.or(s.named)
	var agent spanID
	for above := range x.ancestors(s) {
		if above.kind == toolSpan {
			o.Agent = cmp.Or(o.Agent, agent.String())
		}
		if above.kind == agentSpan {
			agent = above.id
		}
		o = o.or(above.named)
	}
	return o
}

// calls returns the spans that make events, in the order in which they began. Of spans that lie one
// within another and describe one call, it returns only those that tell it best.
func (x *Export) calls() []*span {
	calls := slices.DeleteFunc(slices.Clone(x.spans), func(s *span) bool { return s.call == nil })
	innermost := x.innermost(calls)
	dropped := map[*span]bool{}
	for _, s := range calls {
		x.dropSumsAbove(s, dropped)
		if outer := x.outerToolSpan(s); outer != nil {
			outer.absorbTool(s)
			dropped[s] = true
		}
	}
	for _, outer := range calls {
		switch within := innermost[outer]; {
		case len(within) == 0:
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
	slices.SortStableFunc(calls, func(a, b *span) int { return a.tie.Start.Compare(b.tie.Start) })
	return calls
}

// dropSumsAbove drops each span above a model call whose usage could be a sum, since it is one.
func (x *Export) dropSumsAbove(s *span, dropped map[*span]bool) {
	if !s.reportsUsage() {
		return
	}
	for above := range x.ancestors(s) {
		if above.call != nil && above.tie.MaybeSum {
			dropped[above] = true
		}
	}
}

// outerToolSpan returns another instrumentation's span of the same tool that a tool span lies within.
func (x *Export) outerToolSpan(s *span) *span {
	if s.kind != toolSpan {
		return nil
	}
	for above := range x.ancestors(s) {
		if above.kind == toolSpan && above.calls[0].Tool == s.calls[0].Tool && above.tie.Source != s.tie.Source {
			return above
		}
		if !above.onlyLinks() {
			break
		}
	}
	return nil
}

func (s *span) onlyLinks() bool { return s.kind == unknownSpan || s.kind == otherSpan }

// absorbTool takes from a span within this one whatever only that has recorded.
func (s *span) absorbTool(inner *span) {
	if s.calls[0].Arguments == nil {
		s.calls[0].Arguments = inner.calls[0].Arguments
	}
	if s.results[0].Output == nil {
		s.results[0].Output = inner.results[0].Output
		s.results[0].Failed = s.results[0].Failed || inner.results[0].Failed
	}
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
	if s.kind != modelSpan && s.kind != embeddingSpan {
		return nil
	}
	for above := range x.ancestors(s) {
		if above.kind == s.kind {
			return above
		}
		if !above.onlyLinks() {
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
		s.tie.Unread = outer.tie.Unread
	}
	if s.usage != nil && outer.usage != nil {
		s.usage.Provider = cmp.Or(s.usage.Provider, outer.usage.Provider)
		s.usage.Model = cmp.Or(s.usage.Model, outer.usage.Model)
	}
	s.input = cmp.Or(s.input, outer.input)
	s.tie.MaybeSum = s.tie.MaybeSum && outer.tie.MaybeSum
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
