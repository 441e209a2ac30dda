package provider

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

func (Responses) Route() Route {
	return Route{
		Name:         "responses",
		Path:         "/responses",
		CountPath:    "/responses/input_tokens",
		HistoryField: "input",
		CapFields:    []string{"max_output_tokens"},
	}
}

func (Responses) ErrorBody(r Refusal) string { return Chat{}.ErrorBody(r) }

// Conversation is the id of a history that the provider adds every ask and reply to, or "".
func (r *Request) Conversation() string {
	conversation := r.Field("conversation")
	return cmp.Or(conversation.Str, conversation.Get("id").Str)
}

// ownItem begins the id of an item that the gateway wrote, and that the provider does not know.
const ownItem = "msg_doomstop"

func (Responses) prepare(a *Ask) {
	if previous := a.request.Field("previous_response_id").Str; previous != "" {
		a.ContinueFrom(previous)
	}
	if !strings.Contains(a.request.body, ownItem) {
		return
	}
	var kept []string
	for _, entry := range a.entries() {
		switch {
		case !strings.HasPrefix(gjson.Get(entry, "id").Str, ownItem):
			kept = append(kept, entry)
		case gjson.Get(entry, "content").Exists(): // a mere reference to it is left out
			kept = append(kept, withoutField(entry, "id"))
		}
	}
	a.history = kept
}

// A provider that keeps a response also keeps the calls that were withheld from it, and wants
// their results with the next request. The id that the agent gets lists them, so that any
// gateway can add them: resp_1~function_call:call_2.
const (
	withheldMark   = "~"
	withheldResult = "[doomstop] This call was not run."
)

// ID is the id under which the agent can continue from the ending.
func (e Ending) ID() string {
	id := e.Reply.ID
	if e.Reply.api != (Responses{}) || gjson.Get(e.Reply.body, "store").Type == gjson.False {
		return id
	}
	for i, item := range e.Reply.callItems() {
		if e.Withheld[i] {
			id += withheldMark + item.Get("type").Str + ":" + e.Reply.Calls[i].ID
		}
	}
	return id
}

// ContinueFrom makes a Responses ask follow the ending with that ID.
func (a *Ask) ContinueFrom(id string) {
	marks := strings.Split(id, withheldMark)
	if a.request.Field("previous_response_id").Exists() {
		a.set("previous_response_id", jsonString(marks[0]))
	}
	for _, mark := range slices.Backward(marks[1:min(len(marks), maxReplyParts)]) {
		kind, callID, _ := strings.Cut(mark, ":")
		a.insert(0, callOutput(kind, callID, withheldResult))
	}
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

// callOutput is the item that gives a call of some kind an error.
func callOutput(kind, callID, text string) string {
	item := jsonObject{"type": kind + "_output", "call_id": callID, "output": text}
	switch kind {
	case "shell_call":
		item["output"] = []jsonObject{{"stdout": "", "stderr": text, "outcome": jsonObject{"type": "exit", "exit_code": 1}}}
	case "apply_patch_call":
		item["status"] = "failed"
	}
	return item.String()
}

func (Responses) turnToolsOff(a *Ask) { a.set("tool_choice", `"none"`) }

func (Responses) tell(a *Ask, note string) {
	content := []jsonObject{{"type": "input_text", "text": note}}
	a.append(jsonObject{"type": "message", "role": "user", "content": content}.String())
}

func (Responses) answer(a *Ask, reply *Reply, errors []string) {
	if a.request.Conversation() != "" { // it holds the last ask and its reply already
		a.history = []string{}
		a.added += reply.Size()
	} else {
		a.append(itemsToResend(a.request, reply)...)
	}
	for i, item := range reply.callItems() {
		a.append(callOutput(item.Get("type").Str, reply.Calls[i].ID, errors[i]))
	}
}

// itemsToResend leaves out what a provider that stores nothing could not look up.
func itemsToResend(r *Request, reply *Reply) []string {
	if r.Field("store").Type != gjson.False {
		return rawParts(reply.parts)
	}
	var items []string
	for _, part := range reply.parts {
		switch {
		case part.role == leadPart && gjson.Get(part.raw, "encrypted_content").Type == gjson.Null:
		case part.role == callPart || part.said.Text != "":
			items = append(items, withoutField(part.raw, "id"))
		default:
			items = append(items, part.raw)
		}
	}
	return items
}

func (Responses) split(body gjson.Result) []replyPart {
	var parts []replyPart
	for _, item := range body.Get("output").ForEach {
		parts = append(parts, itemPart(item.Raw))
	}
	return parts
}

func itemPart(item string) replyPart {
	part := newPart(item, item)
	if gjson.Get(item, "type").Str == "reasoning" {
		part.role = leadPart
	}
	return part
}

func (Responses) join(body string, parts []replyPart) string {
	var texts []string
	for _, part := range parts {
		if part.said.Text != "" {
			texts = append(texts, part.said.Text)
		}
	}
	// Without this field, OpenRouter's SDK takes the first message for the whole answer.
	if len(texts) > 1 || gjson.Get(body, "output_text").Exists() {
		body = withString(body, "output_text", strings.Join(texts, "\n\n"))
	}
	return withRaw(body, "output", jsonList(rawParts(parts)))
}

func (Responses) textPart(text string) replyPart {
	return itemPart(jsonObject{
		"id":      ownItem + strings.ToLower(rand.Text()),
		"type":    "message",
		"role":    "assistant",
		"status":  "completed",
		"content": []jsonObject{{"type": "output_text", "text": text, "annotations": []string{}}},
	}.String())
}
