package provider

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
)

// A Reply is a model's answer: a whole body, or what a stream has added up to.
type Reply struct {
	ID    string
	Model string
	Text  string
	// Calls are those that the agent is to run. Of several choices, only the first is read.
	Calls []ToolCall
	// Compacted is set if the provider has replaced the history with a summary.
	Compacted bool
	// Usage is what the provider reported, or nil.
	Usage *events.Event
	// Failure is the error in the body, or nil. Some come with status 200.
	Failure *Failure

	api   Proxy
	body  string
	parts []replyPart
}

// A replyPart is a content block, an output item, or some fields of a Chat message.
type replyPart struct {
	raw  string
	role partRole
	said Message
}

type partRole int

const (
	plainPart partRole = iota
	callPart
	// A boundPart is thinking that is valid only after the very history that it was written for.
	boundPart
	// A leadPart is reasoning that is valid only before the part that it led to.
	leadPart
)

// newPart reads a part, given as the entry that it would make in a history.
func newPart(raw, entry string) replyPart {
	part := replyPart{raw: raw}
	part.said, _ = ReadMessage(gjson.Parse(entry))
	if len(part.said.Calls) == 1 && !part.said.Calls[0].Upstream {
		part.role = callPart
	}
	return part
}

// ReadReply reads a whole body. One that is not JSON gives a reply that says nothing.
func ReadReply(api Proxy, body string) *Reply {
	if !validJSON(body) {
		return &Reply{api: api}
	}
	return newReply(api, body, api.split(gjson.Parse(body)))
}

func newReply(api Proxy, body string, parts []replyPart) *Reply {
	root := gjson.Parse(body)
	r := &Reply{api: api, body: body, parts: parts}
	r.ID = root.Get("id").Str
	r.Model = root.Get("model").Str
	r.Failure = failureIn(root)
	var said Message
	for _, part := range parts {
		said.say(part.said.Text)
		r.Compacted = r.Compacted || part.said.Compaction
		if part.role == callPart {
			r.Calls = append(r.Calls, part.said.Calls[0])
		}
	}
	r.Text = said.Text
	// Some servers report a usage of zeros when they have none to report.
	used, found := Read([]byte(body))
	if found && (used.InputTokens > 0 || used.OutputTokens > 0 || len(used.Parts) > 0 || used.Cost != nil) {
		r.Usage = &used
	}
	return r
}

// Size is about how many bytes the model wrote.
func (r *Reply) Size() int64 {
	var size int64
	for _, part := range r.parts {
		size += int64(len(part.raw))
	}
	return size
}

// An Ending is what the agent gets in place of a reply that it may not have as it is.
type Ending struct {
	Reply *Reply
	// Withheld has an element for each of the reply's calls.
	Withheld []bool
	// Note is a text of the gateway's own to end with, or "".
	Note string
	// Edited is that of the ask which Reply answers.
	Edited bool
	// Unedited is the earlier reply to the agent's own history, or nil.
	Unedited *Reply
}

// Body returns the ending as a whole reply.
func (e Ending) Body() string {
	api := e.Reply.api
	return api.join(e.envelope(), append(e.opening(), e.rest(0)...))
}

// envelope is the reply's body, under the id that the agent may continue from.
func (e Ending) envelope() string {
	if id := e.ID(); id != e.Reply.ID {
		return withString(e.Reply.body, "id", id)
	}
	return e.Reply.body
}

// opening is the thinking that the agent's own history led to. It takes the place of the
// thinking that rest leaves out, since some models want a reply to begin with some.
func (e Ending) opening() []replyPart {
	var parts []replyPart
	if e.Edited && e.Unedited != nil {
		for _, part := range e.Unedited.parts {
			if part.role != boundPart {
				break
			}
			parts = append(parts, part)
		}
	}
	return parts
}

// rest returns the parts, from one on, that the agent may keep in its history. Thinking that
// follows anything the agent lacks is left out. Providers accept that, and so no later request
// needs mending, whichever gateway it reaches.
func (e Ending) rest(from int) []replyPart {
	var kept, leads []replyPart
	diverged := e.Edited
	call := 0
	for i, part := range e.Reply.parts {
		withheld := false
		if part.role == callPart {
			withheld = e.Withheld[call]
			call++
		}
		switch {
		case i < from:
		case withheld:
			diverged = true
		case part.role == boundPart && diverged:
		case part.role == leadPart:
			leads = append(leads, part)
		default:
			kept = append(kept, leads...)
			kept = append(kept, part)
			leads = nil
		}
	}
	if e.Note != "" {
		kept = append(kept, e.Reply.api.textPart(e.Note))
	}
	return kept
}

func rawParts(parts []replyPart) []string {
	raws := make([]string, len(parts))
	for i, part := range parts {
		raws[i] = part.raw
	}
	return raws
}

func hasCall(parts []replyPart) bool {
	for _, part := range parts {
		if part.role == callPart {
			return true
		}
	}
	return false
}

// HasText reports whether the model said more than white space.
func (r *Reply) HasText() bool { return strings.TrimSpace(r.Text) != "" }
