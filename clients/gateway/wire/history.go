package wire

import (
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

// These read a request's history from one end, and no further than they must.

// Tail returns the end of the history. A reference stands for a reply that the body does not hold.
func (r *Request) Tail() provider.Tail {
	from := 0
	if r.Demand.Weight.References > 0 {
		for i, entry := range slices.Backward(r.History) {
			if entry.Get("type").Str == "item_reference" {
				from = i + 1
				break
			}
		}
	}
	tail := provider.ReadTail(r.History[from:])
	tail.ReplyStart += from
	tail.Start += from
	return tail
}

// FirstPrompt returns what the user first asked for.
func (r *Request) FirstPrompt() string {
	for _, entry := range r.History {
		if m, _ := provider.ReadMessage(entry); m.Role == provider.UserRole && m.Text != "" {
			return m.Text
		}
	}
	return ""
}

// FirstCall returns the first call that the agent ran, and whether there is one. Of a call that
// the history holds only the result of, only the id is known.
func (r *Request) FirstCall() (provider.ToolCall, bool) {
	for _, entry := range r.History {
		if !provider.MayHoldCall(entry.Raw) {
			continue
		}
		m, _ := provider.ReadMessage(entry)
		for _, call := range m.Calls {
			if !call.Upstream {
				return call, true
			}
		}
		if m.Role != provider.ModelRole && len(m.Results) > 0 {
			return provider.ToolCall{ID: m.Results[0].CallID}, true
		}
	}
	return provider.ToolCall{}, false
}

// WakesUp reports whether the model itself asked, earlier in the history, to be sent a prompt.
func (r *Request) WakesUp(prompt string) bool {
	for _, entry := range r.History {
		if !provider.NamesWakeUpTool(entry.Raw) {
			continue
		}
		m, _ := provider.ReadMessage(entry)
		if prompt != "" && slices.ContainsFunc(m.Calls, func(call provider.ToolCall) bool { return call.WakeUp() == prompt }) {
			return true
		}
	}
	return false
}

// A Turn is the part of a history that a person's latest prompt began.
type Turn struct {
	// Start is the index of that prompt, or -1 if the history has none.
	Start  int
	Prompt string
	// Steps has the calls of the turn's latest replies, the last reply first.
	Steps [][]provider.ToolCall
}

// Turn reads the current turn, with the calls of at most so many steps. A user's message that
// follows a result is a framework's reminder, and begins no turn.
func (r *Request) Turn(steps int) Turn {
	turn := Turn{Start: -1}
	var calls []provider.ToolCall
	endStep := func() {
		if len(calls) > 0 {
			turn.Steps = append(turn.Steps, calls)
			calls = nil
		}
	}
	for i, entry := range slices.Backward(r.History) {
		if provider.HoldsResults(entry) {
			endStep()
			continue
		}
		if len(turn.Steps) == steps && entry.Get("role").Str != "user" {
			continue
		}
		m, _ := provider.ReadMessage(entry)
		calls = append(calls, m.Calls[:min(len(m.Calls), MaxParts-len(calls))]...)
		if m.Prompt == events.Human && (i == 0 || !provider.HoldsResults(r.History[i-1])) {
			turn.Start = i
			turn.Prompt = m.Text
			break
		}
	}
	endStep()
	return turn
}
