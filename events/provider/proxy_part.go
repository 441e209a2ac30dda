package provider

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// This file holds one rule: rewrite only what we understand. Each API says what role its parts
// have, and a part is unknown unless it says so. The methods below decide from that alone how
// the gateway may keep a call from the agent.

// maxReplyParts bounds the calls and the other parts that are kept of one reply.
const maxReplyParts = 4096

// A replyPart is a content block, an output item, or some fields of a Chat message.
type replyPart struct {
	raw  string
	role partRole
	// unknown is set if we cannot tell what depends on the part or, for a call, how to answer it.
	unknown bool
	// awaited is set for a call from code that the provider runs, and which waits for its result.
	awaited bool
	said    Message
}

type partRole int

const (
	plainPart partRole = iota
	// A callPart is a call that the agent is to run.
	callPart
	// A boundPart is thinking that is valid only after the very history that it was written for.
	boundPart
	// A leadPart is reasoning that is valid only before the part that it led to.
	leadPart
	// A servedPart records what the provider did itself: a call that it ran, or that call's
	// result, which may come in a later reply.
	servedPart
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

// frameKind is that of the frames which carry the part.
func (p replyPart) frameKind() FrameKind {
	switch {
	case p.role == callPart || p.role == servedPart || p.unknown:
		return CallFrame
	case p.role == leadPart:
		return LeadFrame
	}
	return ContentFrame
}

// Understood reports whether every part of the reply is known. Only then can the gateway answer
// its calls itself, or put it after another history than it was written for.
func (r *Reply) Understood() bool {
	return len(r.parts) < maxReplyParts && !slices.ContainsFunc(r.parts, func(p replyPart) bool { return p.unknown })
}

// CanWithhold reports whether the agent could go on after this reply to a request without its
// calls. It cannot if the provider still waits for an answer that we are unable to give.
func (r *Reply) CanWithhold(request *Request) bool {
	for _, part := range r.parts {
		needsAnswer := part.role == callPart || strings.HasSuffix(gjson.Get(part.raw, "type").Str, "_request")
		providerWaits := request.Continues != "" || part.awaited
		if part.unknown && needsAnswer && providerWaits {
			return false
		}
	}
	return true
}

// maxDroppedCalls keeps the search for their ids short.
const maxDroppedCalls = 128

// CanDrop reports whether the reply's other calls stay valid without the withheld ones. They may
// not if one of those has a field that we do not know, or if another part refers to it.
func (r *Reply) CanDrop(withheld []bool) bool {
	if !r.Understood() || len(r.Calls) > maxDroppedCalls {
		return false
	}
	for i, item := range r.callItems() {
		if withheld[i] && (!onlyKnownFields(item) || r.refersTo(r.Calls[i].ID)) {
			return false
		}
	}
	return true
}

func (r *Reply) refersTo(callID string) bool {
	quoted := jsonString(callID)
	return callID != "" && slices.ContainsFunc(r.parts, func(p replyPart) bool {
		return p.role != callPart && strings.Contains(p.raw, quoted)
	})
}

func onlyKnownFields(call gjson.Result) bool {
	for _, field := range membersOf(call) {
		switch field.name {
		case "tool_calls", "function_call", "function", "custom":
			for inner := range elementsOf(field.value) {
				if !onlyKnownFields(inner) {
					return false
				}
			}
		case "type", "id", "call_id", "index", "status", "name", "namespace", "caller", "execution", "environment",
			"arguments", "input", "action", "actions", "operation", "pending_safety_checks", "extra_content":
		default:
			return false
		}
	}
	return true
}

func (r *Reply) callItems() []gjson.Result {
	var items []gjson.Result
	for _, part := range r.parts {
		if part.role == callPart {
			items = append(items, gjson.Parse(part.raw))
		}
	}
	return items
}

func rawParts(parts []replyPart) []string {
	raws := make([]string, len(parts))
	for i, part := range parts {
		raws[i] = part.raw
	}
	return raws
}

func hasCall(parts []replyPart) bool {
	return slices.ContainsFunc(parts, func(p replyPart) bool { return p.role == callPart })
}

// textBlock is text in the form that Chat Completions and Messages share.
func textBlock(text string) string { return `{"type":"text","text":` + jsonString(text) + `}` }
