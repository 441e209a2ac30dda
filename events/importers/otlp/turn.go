package otlp

import (
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// An input is what a model was sent since its last answer.
type input struct {
	prompt prompt
	// hasHistory is false of the first call of a conversation, and of a grader's or a router's.
	hasHistory bool
	// source and words are of a user's message that follows an answer with no calls. Like the
	// gateway, we take such a message as one that may be a tool's result.
	source events.Source
	words  string
}

// prompt is what a model was sent last.
type prompt uint8

const (
	unknownPrompt prompt = iota
	userPrompt
	resultsPrompt
)

// readInput also returns the results that the model was sent.
func readInput(a *attributes) (input, []provider.ToolResult) {
	entries := entriesIn(a, inputFact)
	if len(entries) == 0 {
		entries = eventEntries(a, a.MessageEvents)
	}
	start := len(entries)
	for start > 0 && !isAnswer(entries[start-1]()) {
		start--
	}
	sent := readEntries(entries[start:], provider.UserRole)
	in := input{hasHistory: start > 0}
	switch {
	case len(sent.results) > 0:
		in.prompt = resultsPrompt
	case sent.fromUser:
		in.prompt = userPrompt
		in.readPrompt(entries[:start], &sent)
	}
	return in, sent.results
}

// mostSearched is how far back a history is searched for a call.
const mostSearched = 32

func (in *input) readPrompt(history []entry, sent *message) {
	if len(history) == 0 || len(readEntries(history[len(history)-1:], provider.ModelRole).calls) > 0 {
		return
	}
	var before provider.Message
	hasCalls := false
	for i := len(history) - 2; i >= max(0, len(history)-mostSearched) && !hasCalls; i-- {
		earlier := readEntries(history[i:i+1], provider.UserRole)
		hasCalls = len(earlier.calls)+len(earlier.results) > 0
		if i == len(history)-2 && earlier.fromUser {
			before = provider.UserMessage(string(earlier.text))
		}
	}
	text := string(sent.text)
	in.source = provider.UserMessage(text).Source(before, hasCalls)
	if !sent.textLost && !sent.hasMedia {
		in.words = text
	}
}

// turn returns the turn that a span's call begins, if any.
//
// Where a trace is one run of an agent, its first call begins a person's turn, and a later message
// may be anyone's. Where each call has its own trace, only the message can tell.
func (s *span) turn(isFirstOfRun bool) (turn events.Event, begins bool) {
	traceIsRun := s.tie.Run != "" || s.tie.Parent != "" && !s.tracePerCall
	var opensRun bool
	switch {
	case !isFirstOfRun || s.prompt == resultsPrompt:
	case s.prompt == unknownPrompt:
		opensRun = traceIsRun && (s.kind == modelSpan || !s.tracePerCall)
	default:
		opensRun = s.source == "" || s.source == events.Human && !traceIsRun
	}
	mayBePerson := s.source == events.Human || s.source == events.Unknown
	turn = events.Event{Type: events.Turn, Source: s.source}
	switch {
	case opensRun:
		turn.Source = events.Human
	case s.source == "":
		return turn, false
	case mayBePerson:
		turn.Source = events.Unknown
	}
	if turn.Source == events.Unknown && s.words != "" {
		turn.Output = appendQuoted(nil, s.words)
	}
	turn = s.event(turn, s.tie.Start)
	turn.Span.MayOpenRun = isFirstOfRun && traceIsRun && turn.Source == events.Unknown
	if opensRun {
		turn.ID = s.tie.Trace + ".turn"
	}
	return turn, true
}
