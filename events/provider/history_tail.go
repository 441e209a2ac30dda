package provider

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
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
	// Turn says who prompted the model since its reply, and is empty if nobody did.
	// Frameworks also put user messages between the steps of a run, so a prompt that follows
	// a reply with calls is less sure to be a person's.
	Turn events.Source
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
	for next >= 0 && m.Role != ModelRole {
		tail.After = append(tail.After, m)
		next--
		m = read()
	}
	slices.Reverse(tail.After)
	tail.Start = next + 1
	var reply []Message
	for m.Role == ModelRole && (reply == nil || m.Partial || reply[len(reply)-1].Partial) {
		reply = append(reply, m)
		next--
		m = read()
	}
	slices.Reverse(reply)
	tail.Reply = joinReply(reply)
	tail.ReplyStart = next + 1
	tail.judge(m)
	return tail
}

// judge sets Turn and Compaction, given the message that came before the reply.
func (t *Tail) judge(before Message) {
	for _, m := range t.After {
		t.Compaction = t.Compaction || m.Compaction
		switch {
		case m.Prompt == "":
		case len(t.Reply.Calls) == 0 && m.repeats(before):
			t.Turn = events.Retry
		default:
			t.Turn = m.Prompt
		}
	}
	if t.Compaction && t.After[len(t.After)-1].Prompt == "" {
		t.Turn = "" // the prompts ahead of a summary are old ones, kept beside it
	}
}

// joinReply makes one message of the entries of a reply.
func joinReply(entries []Message) Message {
	var reply Message
	for _, m := range entries {
		reply.Role = ModelRole
		reply.say(m.Text)
		reply.Calls = append(reply.Calls, m.Calls...)
		reply.Results = append(reply.Results, m.Results...)
		reply.Compaction = reply.Compaction || m.Compaction
	}
	return reply.finished()
}

// repeats reports whether a prompt says just what an earlier one did. If the model called no
// tool in between, that is a harness sending it back, and not new work.
func (m *Message) repeats(earlier Message) bool {
	return earlier.Prompt != "" && strings.TrimSpace(m.Text) != "" && m.Text == earlier.Text
}
