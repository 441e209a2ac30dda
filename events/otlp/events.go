package otlp

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
)

// Events returns the events of the export in the order in which they happened, placed by what is
// known of its traces. Their ids come from the spans, so an export that is sent again repeats them.
// Call it once.
func (x *Export) Events(known Placements) []events.Event {
	var all []timed
	type turnKey struct{ trace, tenant, session string }
	begun := map[turnKey]bool{}
	for _, s := range x.calls() {
		o := x.ownerOf(s, known[s.Trace])
		list := s.events()
		key := turnKey{trace: s.Trace, tenant: o.Tenant, session: o.Session}
		if o.Agent == "" && s.kind != embeddingSpan && !begun[key] {
			begun[key] = true
			if s.beginsTurn() {
				list = slices.Insert(list, 0, s.event(events.Event{Type: events.Turn, Source: events.Human}, s.Start))
				list[0].ID = s.Trace + ".turn"
			}
		}
		for _, e := range list {
			e.Tenant = cmp.Or(o.Tenant, events.Default)
			e.KeyID = cmp.Or(o.KeyID, events.Default)
			e.SessionID = o.Session
			e.AgentID = o.Agent
			all = append(all, e)
		}
	}
	slices.SortStableFunc(all, func(a, b timed) int { return a.at.Compare(b.at) })
	list := make([]events.Event, len(all))
	for i := range all {
		list[i] = all[i].Event
	}
	return list
}

// timed is an event and its place in time, which it has even if its span has no times.
type timed struct {
	events.Event
	at time.Time
}

// beginsTurn reports whether the first call of a trace shows that the trace is a run of its own.
// With no span above them, every call of a run has its own trace.
func (s *span) beginsTurn() bool {
	return s.prompt == userPrompt || s.prompt == unknownPrompt && s.Parent != ""
}

func (s *span) events() []timed {
	if s.kind == toolSpan {
		return []timed{s.callEvent(0, s.Start), s.resultEvent(0, s.End)}
	}
	var list []timed
	for i := range s.results {
		list = append(list, s.resultEvent(i, s.Start))
	}
	if s.usage != nil {
		list = append(list, s.event(*s.usage, s.End))
	}
	// Ten graders that each answer "yes" are not a model that repeats itself.
	if strings.TrimSpace(s.text) != "" && !s.standsAlone {
		text, _ := jsontext.AppendQuote(nil, s.text)
		list = append(list, s.event(events.Event{Type: events.Text, Text: text}, s.End))
	}
	for i := range s.calls {
		list = append(list, s.callEvent(i, s.End))
	}
	if s.failure != nil {
		list = append(list, s.event(*s.failure, s.End))
	}
	return list
}

func (s *span) callEvent(i int, at time.Time) timed {
	e := s.event(s.calls[i].Event(), at)
	e.ID += strconv.Itoa(i)
	// An id that begins with that of the span shows that the call has none of its own.
	e.CallID = cmp.Or(e.CallID, s.ID+"."+strconv.Itoa(i))
	if tooLarge(e.Arguments) {
		e.LoopKey, _ = jsontext.AppendQuote(nil, events.DeriveID(string(e.Arguments)))
		e.Arguments = nil
	}
	return e
}

func (s *span) resultEvent(i int, at time.Time) timed {
	e := s.event(s.results[i].Event(), at)
	e.ID += strconv.Itoa(i)
	e.CallID = cmp.Or(e.CallID, s.ID)
	e.Tool = s.results[i].Tool
	return e
}

const stepDigits = 12

// event ties an event to the span.
func (s *span) event(e events.Event, at time.Time) timed {
	from := s.Span
	from.Quoted = s.kind != toolSpan && (e.Type == events.ToolCall || e.Type == events.ToolResult)
	e.Span = &from
	e.ID = s.Trace + "." + s.ID + "." + string(e.Type)
	if at.Unix() > 0 {
		e.Time = at
	}
	switch {
	case s.kind == embeddingSpan: // these are no steps of the agent, so they share one
		e.Step = events.Step(s.Trace)
	case e.Type == events.Usage || e.Type == events.Text || e.Type == events.ToolCall:
		e.Step = events.Step(events.DeriveID(s.Trace, s.ID)[:stepDigits])
	}
	if tooLarge(e.Output) || tooLarge(e.Text) {
		e.Conceal()
	}
	return timed{Event: e, at: at}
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
