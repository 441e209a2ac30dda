package otlp

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
)

// largeExport is the number of spans from which an export's events are numbered. A session's fold
// remembers too few ids to know all the events of a large export when it is sent again.
const largeExport = 64

// Events returns the events of the export in the order in which they happened, placed by what is
// known of its traces. Their ids come from the spans, so an export that is sent again repeats them.
// Call it once.
func (x *Export) Events(known Placements) iter.Seq[events.Event] {
	calls := x.calls()
	name := nameOf(calls)
	type runKey struct{ run, tenant, session string }
	begun := map[runKey]bool{}
	return func(yield func(events.Event) bool) {
		for i, part := range inOrder(calls) {
			s := part.span
			o := x.ownerOf(s, known[s.tie.Trace])
			key := runKey{run: cmp.Or(s.tie.Run, s.tie.Trace), tenant: o.Tenant, session: o.Session}
			isFirstOfRun := o.Agent == "" && (s.kind == modelSpan || s.kind == toolSpan) && !begun[key]
			begun[key] = begun[key] || isFirstOfRun
			for n, e := range part.events(isFirstOfRun) {
				e.Tenant = cmp.Or(o.Tenant, events.Default)
				e.KeyID = cmp.Or(o.KeyID, events.Default)
				e.SessionID = o.Session
				e.AgentID = o.Agent
				if name != "" {
					e.Span.Export = name
					e.Span.Place = int64(i)<<placeBits + int64(n) + 1
				}
				if !yield(e) {
					return
				}
			}
		}
	}
}

// placeBits has room for the events of one span, so that the places of the next do not depend on them.
const placeBits = 16

// nameOf returns "" for an export that is not large.
func nameOf(calls []*span) string {
	if len(calls) < largeExport {
		return ""
	}
	digest := xxhash.New()
	for _, s := range calls {
		_, _ = digest.Write(s.trace[:]) // a hash takes all that it is given
		_, _ = digest.Write(s.id[:])
	}
	return strconv.FormatUint(digest.Sum64(), 36)
}

// A stage is the start of a span, or the end of a tool's.
type stage struct {
	span  *span
	isEnd bool
}

func (p stage) at() time.Time {
	if p.isEnd {
		return p.span.tie.End
	}
	return p.span.tie.Start
}

// inOrder puts all that a model's span says at its start, since an agent may run a call while the
// reply that asks for it is still streaming.
func inOrder(calls []*span) []stage {
	var stages []stage
	for _, s := range calls {
		stages = append(stages, stage{span: s})
		if s.kind == toolSpan {
			stages = append(stages, stage{span: s, isEnd: true})
		}
	}
	slices.SortStableFunc(stages, func(a, b stage) int { return a.at().Compare(b.at()) })
	return stages
}

// events yields the events of a stage. The turn has the number 0, whether there is one or not.
func (p stage) events(isFirstOfRun bool) iter.Seq2[int, events.Event] {
	s := p.span
	return func(yield func(int, events.Event) bool) {
		if turn, begins := s.turn(isFirstOfRun); begins && !yield(0, turn) {
			return
		}
		switch {
		case p.isEnd, s.kind == outcomeSpan:
			yield(1, s.resultEvent(0, s.tie.End))
		case s.kind == toolSpan:
			yield(1, s.callEvent(0, s.tie.Start))
		case !s.isCall(): // it only tells that there is usage which is not read
			yield(1, s.event(events.Event{Type: events.Usage, Cost: new(events.Money)}, s.tie.End))
		default:
			n := 0
			for e := range s.modelEvents {
				n++
				if !yield(n, e) {
					return
				}
			}
		}
	}
}

func (s *span) modelEvents(yield func(events.Event) bool) {
	for i := range s.results {
		if !yield(s.resultEvent(i, s.tie.Start)) {
			return
		}
	}
	if s.usage != nil && !yield(s.event(*s.usage, s.tie.End)) {
		return
	}
	if strings.TrimSpace(s.text) != "" {
		text := s.event(events.Event{Type: events.Text, Text: appendQuoted(nil, s.text)}, s.tie.End)
		text.Span.NoHistory = s.prompt == userPrompt && !s.hasHistory
		if !yield(text) {
			return
		}
	}
	for i := range s.calls {
		if !yield(s.callEvent(i, s.tie.End)) {
			return
		}
	}
	if s.failure != nil {
		yield(s.event(*s.failure, s.tie.End))
	}
}

func (s *span) callEvent(i int, at time.Time) events.Event {
	e := s.event(s.calls[i].Event(), at)
	e.ID += strconv.Itoa(i)
	// An id that begins with that of the span shows that the call has none of its own.
	e.CallID = cmp.Or(e.CallID, s.tie.ID+"."+strconv.Itoa(i))
	if tooLarge(e.Arguments) {
		e.LoopKey = appendQuoted(nil, events.DeriveID(stringOf(e.Arguments)))
		e.Arguments = nil
	}
	return e
}

func (s *span) resultEvent(i int, at time.Time) events.Event {
	e := s.event(s.results[i].Event(), at)
	e.ID += strconv.Itoa(i)
	e.CallID = cmp.Or(e.CallID, s.tie.ID)
	e.Tool = s.results[i].Tool
	return e
}

const stepDigits = 12

// event ties an event to the span.
func (s *span) event(e events.Event, at time.Time) events.Event {
	tie := s.tie
	tie.Quoted = s.kind == modelSpan && (e.Type == events.ToolCall || e.Type == events.ToolResult)
	if e.Type != events.Usage {
		tie.Unread = ""
	}
	e.Span = &tie
	e.ID = tie.Trace + "." + tie.ID + "." + string(e.Type)
	if at.Unix() > 0 {
		e.Time = at
	}
	switch {
	case s.kind != modelSpan && e.Type == events.Usage: // these are no steps of the agent, so they share one
		e.Step = events.Step(tie.Trace)
	case e.Type == events.Usage || e.Type == events.Text || e.Type == events.ToolCall:
		e.Step = events.Step(events.DeriveID(tie.Trace, tie.ID)[:stepDigits])
	}
	if tooLarge(e.Output) && isCrowded(stringOf(e.Output)) { // as text, it is digested without being taken apart
		e.Output = appendQuoted(nil, stringOf(e.Output))
	}
	if tooLarge(e.Output) || tooLarge(e.Text) {
		e.Conceal()
	}
	return e
}

// tooLarge reports whether content might take an event past its limits.
func tooLarge(content jsontext.Value) bool {
	if len(content) > events.MaxEventBytes/4 {
		return true
	}
	if len(content) < events.MaxDepth {
		return false
	}
	_, err := events.Decode(slices.Concat([]byte(`{"type":"turn","session_id":"s","output":`), content, []byte("}")))
	return err != nil
}
