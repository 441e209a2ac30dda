package wire

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/provider"
	"github.com/doomstop/doomstop/events/provider/rawjson"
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
	return api.Join(e.envelope(), append(e.opening(), e.rest(0)...))
}

// envelope is the reply's body, under the id that the agent may continue from.
func (e Ending) envelope() string {
	if id := e.ID(); id != e.Reply.ID {
		return rawjson.WithString(e.Reply.Body, "id", id)
	}
	return e.Reply.Body
}

// opening is the thinking that the agent's own history led to. It takes the place of the
// thinking that rest leaves out, since some models want a reply to begin with some.
func (e Ending) opening() []Part {
	var parts []Part
	if e.Edited && e.Unedited != nil {
		for _, part := range e.Unedited.Parts {
			if part.Role != BoundPart {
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
func (e Ending) rest(from int) []Part {
	parts := e.marked(from)
	if cut := e.Note != "" || slices.Contains(e.Withheld, true); cut {
		dropLooseEnds(parts)
	}
	var kept, leads []Part
	diverged := e.Edited
	for _, part := range parts {
		switch {
		case part.dropped:
			diverged = true
		case part.Role == BoundPart && diverged:
		case part.Role == LeadPart:
			leads = append(leads, part.Part)
		default:
			kept = append(kept, leads...)
			kept = append(kept, part.Part)
			leads = nil
		}
	}
	e.keepSignature(kept)
	if e.Note != "" {
		kept = e.withNote(kept)
	}
	return kept
}

// withNote adds the note to the model's last words, which come before any calls and their reasoning.
func (e Ending) withNote(parts []Part) []Part {
	api := e.Reply.api
	at := slices.IndexFunc(parts, func(p Part) bool { return p.Role == CallPart })
	if at < 0 {
		at = len(parts)
	}
	for at > 0 && parts[at-1].Role == LeadPart {
		at--
	}
	if at > 0 {
		last := &parts[at-1]
		if path := api.TextPath(gjson.Parse(last.Raw)); path != "" {
			last.Raw = rawjson.WithString(last.Raw, path, gjson.Get(last.Raw, path).Str+"\n\n"+e.Note)
			last.Said.Text += "\n\n" + e.Note
			return parts
		}
	}
	return slices.Insert(parts, at, api.TextPart(e.Note))
}

type markedPart struct {
	Part
	dropped bool
}

// marked lists what the provider did itself in the answered replies, since a part of it may
// answer the agent's history or be answered in this reply. The reply's own parts follow.
func (e Ending) marked(from int) []markedPart {
	var parts []markedPart
	for _, earlier := range e.Answered {
		for i, part := range earlier.Parts {
			leadsToServed := part.Role == LeadPart && i+1 < len(earlier.Parts) && earlier.Parts[i+1].Role == ServedPart
			if part.Role == ServedPart || leadsToServed {
				parts = append(parts, markedPart{Part: part})
			}
		}
	}
	call := 0
	for i, part := range e.Reply.Parts {
		withheld := false
		if part.Role == CallPart {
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
		if part.Role == CallPart && !part.dropped { // the turn goes on
			return
		}
		for _, result := range part.Said.Results {
			answered[result.CallID] = !part.Unknown
		}
	}
	dropped := map[string]bool{}
	for i, part := range parts {
		pending := slices.ContainsFunc(part.Said.Calls, func(c provider.ToolCall) bool { return !answered[c.ID] })
		orphaned := slices.ContainsFunc(part.Said.Results, func(r provider.ToolResult) bool { return dropped[r.CallID] })
		if part.Unknown || pending || orphaned {
			parts[i].dropped = true
			dropped[gjson.Get(part.Raw, "id").Str] = true
		}
	}
}

// keepSignature moves the signature of a withheld first call to the call that is now first.
func (e Ending) keepSignature(kept []Part) {
	first := slices.IndexFunc(kept, func(p Part) bool { return p.Role == CallPart })
	if first < 0 || !e.Withheld[0] {
		return
	}
	kept[first].Raw = e.Reply.api.MoveSignature(e.Reply.CallItems()[0], kept[first].Raw)
}

// ID is the id under which the agent can continue from the ending.
func (e Ending) ID() string { return e.Reply.api.EndingID(e) }

// IDMark parts a reply's own id from what the gateway has added to it.
const IDMark = "~"

// StoredID is the provider's own id for a reply, whatever the gateway has added to it.
func StoredID(id string) string {
	own, _, _ := strings.Cut(id, IDMark)
	return own
}
