package wire

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/provider"
	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// This file holds one rule: rewrite only what we understand. Each API says what role its parts
// have, and a part is unknown unless it says so. The methods below decide from that alone how
// the gateway may keep a call from the agent.

// MaxParts bounds the calls and the other parts that are kept of one reply.
const MaxParts = rawjson.MaxElements

// A Part is a content block, an output item, or some fields of a Chat message.
type Part struct {
	Raw  string
	Role PartRole
	// Unknown is set if we cannot tell what depends on the part or, for a call, how to answer it.
	Unknown bool
	// Awaited is set for a call from code that the provider runs, and which waits for its result.
	Awaited bool
	// Continues is set if the part's text goes on from the last one's, with no break.
	Continues bool
	Said      provider.Message
}

type PartRole int

const (
	PlainPart PartRole = iota
	// A CallPart is a call that the agent is to run.
	CallPart
	// A BoundPart is thinking that is valid only after the very history that it was written for.
	BoundPart
	// A LeadPart is reasoning that is valid only before the part that it led to.
	LeadPart
	// A ServedPart records what the provider did itself: a call that it ran, or that call's
	// result, which may come in a later reply.
	ServedPart
)

// NewPart reads a part, given as the entry that it would make in a history.
func NewPart(raw, entry string) Part {
	part := Part{Raw: raw}
	part.Said, _ = provider.ReadMessage(gjson.Parse(entry))
	if len(part.Said.Calls) == 1 && !part.Said.Calls[0].Upstream {
		part.Role = CallPart
	}
	return part
}

// FrameKind is that of the frames which carry the part.
func (p Part) FrameKind() FrameKind {
	switch {
	case p.Role == CallPart || p.Role == ServedPart || p.Unknown:
		return CallFrame
	case p.Role == LeadPart:
		return LeadFrame
	}
	return ContentFrame
}

// Understood reports whether every part of the reply is known. Only then can the gateway answer
// its calls itself, or put it after another history than it was written for.
func (r *Reply) Understood() bool {
	return len(r.Parts) < MaxParts && !slices.ContainsFunc(r.Parts, func(p Part) bool { return p.Unknown })
}

// CanWithhold reports whether the agent could go on after this reply to a request without its
// calls. It cannot if the provider still waits for an answer that we are unable to give.
func (r *Reply) CanWithhold(request *Request) bool {
	for _, part := range r.Parts {
		needsAnswer := part.Role == CallPart || strings.HasSuffix(gjson.Get(part.Raw, "type").Str, "_request")
		providerWaits := request.Continues != "" || part.Awaited
		if part.Unknown && needsAnswer && providerWaits {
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
	for i, item := range r.CallItems() {
		if withheld[i] && (!r.api.Route().onlyKnownFields(item) || r.refersTo(r.Calls[i].ID)) {
			return false
		}
	}
	return true
}

func (r *Reply) refersTo(callID string) bool {
	quoted := rawjson.String(callID)
	return callID != "" && slices.ContainsFunc(r.Parts, func(p Part) bool {
		return p.Role != CallPart && strings.Contains(p.Raw, quoted)
	})
}

func (route *Route) onlyKnownFields(call gjson.Result) bool {
	for _, field := range rawjson.MembersOf(call) {
		if slices.Contains(route.CallFields, field.Name) {
			continue
		}
		if !slices.Contains(route.CallHolders, field.Name) {
			return false
		}
		for inner := range rawjson.Elements(field.Value) {
			if !route.onlyKnownFields(inner) {
				return false
			}
		}
	}
	return true
}

// CallItems returns the reply's calls as it writes them.
func (r *Reply) CallItems() []gjson.Result {
	var items []gjson.Result
	for _, part := range r.Parts {
		if part.Role == CallPart {
			items = append(items, gjson.Parse(part.Raw))
		}
	}
	return items
}

func RawParts(parts []Part) []string {
	raws := make([]string, len(parts))
	for i, part := range parts {
		raws[i] = part.Raw
	}
	return raws
}

func HasCall(parts []Part) bool {
	return slices.ContainsFunc(parts, func(p Part) bool { return p.Role == CallPart })
}

// TextBlock is text in the form that Chat Completions and Messages share.
func TextBlock(text string) string { return `{"type":"text","text":` + rawjson.String(text) + `}` }
