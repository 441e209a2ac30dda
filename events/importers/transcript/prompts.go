package transcript

import (
	"slices"
	"strings"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// This file decides what a user's message is: a prompt, and whose, or a part of a result.

const (
	// keptPrompts is how many of an agent's prompts a later one is compared with.
	keptPrompts = 8
	// longPrompt is the length from which a person is unlikely to say the same thing twice.
	longPrompt = 120
)

// answer delivers all that a chat showed the model between two replies, as the gateway reads it.
// After a reply with calls, a user's message belongs to their results and begins no turn.
func (t *track) answer(r *Reader, after []provider.Message) error {
	if len(after) == 0 {
		return nil
	}
	tail := provider.Tail{After: after}
	var open []*openCall
	for i := range t.Calls {
		if call := &t.Calls[i]; !call.Answered && !call.Upstream {
			open = append(open, call)
			tail.Reply.Calls = append(tail.Reply.Calls, provider.ToolCall{ID: call.GivenID, Tool: call.Tool})
		}
	}
	if len(open) == 0 {
		return t.addPrompts(r, tail)
	}

	t.Replying = false
	pairByName(tail)
	for _, outcome := range tail.Outcomes() {
		e := outcome.Event()
		e.CallID = fitID(e.CallID)
		if outcome.Call >= 0 {
			open[outcome.Call].Answered = true
			e.CallID = open[outcome.Call].ID
		}
		if e.CallID == "" {
			continue
		}
		if err := t.advance(r, e); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(after, func(m provider.Message) bool { return m.Compaction }) {
		return t.compact(r)
	}
	return nil
}

// pairByName puts the tools' names in place of the ids, unless every call and result has one. If
// a result has no name either, only their order is left.
func pairByName(tail provider.Tail) {
	anyResult := func(is func(provider.ToolResult) bool) bool {
		return slices.ContainsFunc(tail.After, func(m provider.Message) bool { return slices.ContainsFunc(m.Results, is) })
	}
	callLacksID := slices.ContainsFunc(tail.Reply.Calls, func(c provider.ToolCall) bool { return c.ID == "" })
	if !callLacksID && !anyResult(func(r provider.ToolResult) bool { return r.CallID == "" }) {
		return
	}
	named := !anyResult(func(r provider.ToolResult) bool { return r.Tool == "" })
	key := func(tool string) string {
		if named {
			return tool
		}
		return ""
	}
	for i, call := range tail.Reply.Calls {
		tail.Reply.Calls[i].ID = key(call.Tool)
	}
	for _, m := range tail.After {
		for i, result := range m.Results {
			m.Results[i].CallID = key(result.Tool)
		}
	}
}

// addPrompts delivers what follows a reply with no calls. However many messages, it is one turn.
func (t *track) addPrompts(r *Reader, tail provider.Tail) error {
	last := -1
	for i, m := range tail.After {
		if m.Prompt != "" {
			last = i
		}
	}
	for i, m := range tail.After {
		prompt := m
		m.Prompt = ""
		err := t.add(r, m)
		if err == nil && i == last {
			err = t.prompt(r, prompt, tail.Shown())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// prompt begins a turn. shown is all that the model was given with it.
func (t *track) prompt(r *Reader, m provider.Message, shown string) error {
	turn := events.Event{Type: events.Turn, Source: t.sourceOf(m)}
	if turn.Source == events.Unknown {
		turn.Output = quote(shown)
	}
	return t.advance(r, turn)
}

// sourceOf says who wrote a prompt. One that comes again after no work may be a harness's or a
// person's "go on", and only what the model makes of it can tell.
func (t *track) sourceOf(m provider.Message) events.Source {
	text := hash(strings.TrimSpace(m.Text))
	insists := len(t.Prompts) > 0 && t.Prompts[len(t.Prompts)-1] == text && !t.Worked && m.Text != ""
	scripted := len(m.Text) >= longPrompt && slices.Contains(t.Prompts, text)
	mayBeResult := m.Prompt == events.Unknown || t.CallsInText || t.UnsureOfCalls
	t.Prompts = append(t.Prompts[max(0, len(t.Prompts)+1-keptPrompts):], text)
	t.Worked = false
	switch {
	case t.Step > 0 && m.Prompt == events.Retry:
		return events.Retry
	case m.Prompt == events.Agent || slices.Contains(t.WakeUps, text):
		return events.Agent
	case t.Step > 0 && (mayBeResult || insists && t.Agent == ""):
		return events.Unknown
	case t.Step > 0 && (scripted || insists):
		return events.Retry
	case t.Agent != "":
		return events.Agent
	}
	return events.Human
}
