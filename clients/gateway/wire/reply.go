package wire

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// A Reply is a model's answer: a whole body, or what a stream has added up to.
type Reply struct {
	ID    string
	Model string
	Text  string
	// Calls are those that the agent is to run. Of several choices, only the first is read.
	Calls []provider.ToolCall
	// Served are the calls that the provider runs itself. A call's result may be among the
	// ServedResults of a later reply.
	Served        []provider.ToolCall
	ServedResults []provider.ToolResult
	// Compacted is set if the provider has replaced the history with a summary.
	Compacted bool
	// Usage is what the provider reported, or nil.
	Usage *events.Event
	// Failure is the error in the body, or nil. Some come with status 200.
	Failure *Failure

	// Body is the whole reply, and Parts is what it holds.
	Body  string
	Parts []Part

	api API
}

// ReadReply reads a whole body. One that is not JSON gives a reply that says nothing.
func ReadReply(api API, body string) *Reply {
	if !rawjson.Valid(body) {
		return &Reply{api: api}
	}
	return newReply(api, body, api.Split(gjson.Parse(body)))
}

func newReply(api API, body string, parts []Part) *Reply {
	root := gjson.Parse(body)
	r := &Reply{api: api, Body: body, Parts: parts}
	r.ID = root.Get("id").Str
	r.Model = root.Get("model").Str
	r.Failure = failureIn(root)
	markServed(parts)
	var text strings.Builder
	for _, part := range parts {
		if part.Said.Text != "" && text.Len() > 0 && !part.Continues {
			text.WriteByte('\n')
		}
		text.WriteString(part.Said.Text)
		r.Compacted = r.Compacted || part.Said.Compaction
		if part.Role == CallPart {
			r.Calls = append(r.Calls, part.Said.Calls[0])
		} else {
			r.Served = append(r.Served, part.Said.Calls...)
			r.ServedResults = append(r.ServedResults, part.Said.Results...)
		}
	}
	r.Text = text.String()
	// Some servers report a usage of zeros when they have none to report.
	used, found := provider.Read([]byte(body))
	if found && (used.InputTokens > 0 || used.OutputTokens > 0 || len(used.Parts) > 0 || used.Cost != nil) {
		r.Usage = &used
	}
	return r
}

// markServed finds the calls that look like the agent's, but whose results the reply holds.
func markServed(parts []Part) {
	answered := map[string]bool{}
	for _, part := range parts {
		for _, result := range part.Said.Results {
			answered[result.CallID] = result.CallID != ""
		}
	}
	for i, part := range parts {
		if part.Role == CallPart && answered[part.Said.Calls[0].ID] {
			parts[i].Role = ServedPart
		}
	}
}

// Size is about how many bytes the model wrote.
func (r *Reply) Size() int64 {
	var size int64
	for _, part := range r.Parts {
		size += int64(len(part.Raw))
	}
	return size
}

// ShowsWork reports whether the model has begun anything but text, such as reasoning or a search.
// That is billed even if none of it can be read.
func (r *Reply) ShowsWork() bool {
	return slices.ContainsFunc(r.Parts, func(part Part) bool { return len(part.Raw) > len("{}") && part.FrameKind() != ContentFrame })
}

// HasText reports whether the model said more than white space.
func (r *Reply) HasText() bool { return strings.TrimSpace(r.Text) != "" }

// Empty reports whether the reply gives the agent nothing to read or to do.
func (r *Reply) Empty() bool {
	return !r.HasText() && len(r.Calls)+len(r.Served)+len(r.ServedResults) == 0 && !r.Compacted && r.Understood()
}
