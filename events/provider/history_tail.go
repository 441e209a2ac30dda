package provider

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// Tail is the end of a request's history: the model's last reply, and what has happened
// since. All that comes before the reply was in an earlier request.
type Tail struct {
	// Reply is the last reply, its entries joined. It has no Role if there is none.
	Reply Message
	// The reply's entries begin at index ReplyStart, and those of After at index Start.
	ReplyStart, Start int
	// After has one message for each entry that follows the reply, leaving out the start of
	// an answer that the caller wrote for the model. An unknown entry has no Role.
	After []Message
	// Prompt is the last message of After that asks for something, if there is one. Frameworks
	// also put user messages between the steps of a run, so a prompt that follows a reply with
	// calls is less sure to be a person's.
	Prompt Message
	// Before is the message that came before the reply.
	Before Message
	// Compaction is true if After holds a summary of earlier messages.
	Compaction bool
}

// ReadTail reads a history from its end, and no further back than it must.
func ReadTail(entries []gjson.Result) Tail {
	var tail Tail
	next := len(entries) - 1 // the latest entry that is not yet part of the tail
	read := func() Message {
		if next < 0 {
			return Message{}
		}
		m, _ := ReadMessage(entries[next])
		return m
	}
	m := read()
	if next > 0 && m.Role == ModelRole && len(m.Calls) == 0 {
		next--
		m = read()
	}
	for next >= 0 && m.Role != ModelRole && len(tail.After) < rawjson.MaxElements {
		tail.After = append(tail.After, m)
		next--
		m = read()
	}
	slices.Reverse(tail.After)
	tail.Start = next + 1
	var reply []Message
	for m.Role == ModelRole && len(reply) < rawjson.MaxElements && (reply == nil || m.Partial || reply[len(reply)-1].Partial) {
		reply = append(reply, m)
		next--
		m = read()
	}
	slices.Reverse(reply)
	tail.Reply = joinReply(reply)
	tail.ReplyStart = next + 1
	tail.Before = m
	tail.judge()
	return tail
}

// judge sets Prompt and Compaction.
func (t *Tail) judge() {
	for _, m := range t.After {
		t.Compaction = t.Compaction || m.Compaction
		if m.Prompt != "" {
			t.Prompt = m
		}
	}
	if t.Compaction && t.After[len(t.After)-1].Prompt == "" {
		t.Prompt = Message{} // the prompts ahead of a summary are old ones, kept beside it
	}
}

// InToolStep reports whether the reply had calls for the agent, or the agent brings results.
func (t Tail) InToolStep() bool {
	return slices.ContainsFunc(t.Reply.Calls, func(call ToolCall) bool { return !call.Upstream }) ||
		slices.ContainsFunc(t.After, func(m Message) bool { return len(m.Results) > 0 })
}

// joinReply makes one message of the entries of a reply.
func joinReply(entries []Message) Message {
	var reply Message
	for _, m := range entries {
		reply.Role = ModelRole
		reply.say(m.Text)
		for _, call := range m.Calls {
			reply.addCall(call)
		}
		for _, result := range m.Results {
			reply.addResult(result)
		}
		reply.Compaction = reply.Compaction || m.Compaction
	}
	return reply.finished()
}

// HoldsResults reports whether an entry brings results, without reading them, which takes time.
func HoldsResults(entry gjson.Result) bool {
	switch entry.Get("role").Str {
	case "tool", "function":
		return true
	case "user":
		first := entry.Get("parts.0")
		return entry.Get("content.0.type").Str == "tool_result" || first.Get("functionResponse").Exists() || first.Get("function_response").Exists()
	}
	return strings.HasSuffix(entry.Get("type").Str, "_output")
}

// MayHoldCall is false of most entries that hold no call and no result, and true of all that do.
func MayHoldCall(entry string) bool {
	words := []string{"_call", "tool_use", "functionCall", "functionResponse", "function_response"}
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(entry, word) })
}
