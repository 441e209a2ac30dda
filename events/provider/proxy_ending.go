package provider

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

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
	// Answered are the replies before Reply whose calls the gateway answered itself.
	Answered []*Reply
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
	parts := e.marked(from)
	if cut := e.Note != "" || slices.Contains(e.Withheld, true); cut {
		dropLooseEnds(parts)
	}
	var kept, leads []replyPart
	diverged := e.Edited
	for _, part := range parts {
		switch {
		case part.dropped:
			diverged = true
		case part.role == boundPart && diverged:
		case part.role == leadPart:
			leads = append(leads, part.replyPart)
		default:
			kept = append(kept, leads...)
			kept = append(kept, part.replyPart)
			leads = nil
		}
	}
	e.keepSignature(kept)
	if e.Note != "" {
		kept = append(kept, e.Reply.api.textPart(e.Note))
	}
	return kept
}

type markedPart struct {
	replyPart
	dropped bool
}

// marked lists what the provider did itself in the answered replies, since a part of it may
// answer the agent's history or be answered in this reply. The reply's own parts follow.
func (e Ending) marked(from int) []markedPart {
	var parts []markedPart
	for _, earlier := range e.Answered {
		for i, part := range earlier.parts {
			leadsToServed := part.role == leadPart && i+1 < len(earlier.parts) && earlier.parts[i+1].role == servedPart
			if part.role == servedPart || leadsToServed {
				parts = append(parts, markedPart{replyPart: part})
			}
		}
	}
	call := 0
	for i, part := range e.Reply.parts {
		withheld := false
		if part.role == callPart {
			withheld = e.Withheld[call]
			call++
		}
		if i >= from {
			parts = append(parts, markedPart{part, withheld})
		}
	}
	return parts
}

// dropLooseEnds drops what a provider would refuse in a turn that the gateway has ended: unknown
// parts, results of those, and calls of its own that it would have run at the next step.
func dropLooseEnds(parts []markedPart) {
	answered := map[string]bool{}
	for _, part := range parts {
		if part.role == callPart && !part.dropped { // the turn goes on
			return
		}
		for _, result := range part.said.Results {
			answered[result.CallID] = !part.unknown
		}
	}
	dropped := map[string]bool{}
	for i, part := range parts {
		pending := slices.ContainsFunc(part.said.Calls, func(c ToolCall) bool { return !answered[c.ID] })
		orphaned := slices.ContainsFunc(part.said.Results, func(r ToolResult) bool { return dropped[r.CallID] })
		if part.unknown || pending || orphaned {
			parts[i].dropped = true
			dropped[gjson.Get(part.raw, "id").Str] = true
		}
	}
}

// keepSignature moves the signature of a withheld first call to the call that is now first.
func (e Ending) keepSignature(kept []replyPart) {
	first := slices.IndexFunc(kept, func(p replyPart) bool { return p.role == callPart })
	if first < 0 || !e.Withheld[0] {
		return
	}
	kept[first].raw = e.Reply.api.moveSignature(e.Reply.callItems()[0], kept[first].raw)
}

// ID is the id under which the agent can continue from the ending.
func (e Ending) ID() string { return e.Reply.api.endingID(e) }

// idMark parts a reply's own id from what the gateway has added to it.
const idMark = "~"

// StoredID is the provider's own id for a reply, whatever the gateway has added to it.
func StoredID(id string) string {
	own, _, _ := strings.Cut(id, idMark)
	return own
}
