// Package responses owns the proxying of OpenAI's Responses.
package responses

import (
	"crypto/rand"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// API implements wire.API.
type API struct{ wire.Defaults }

var route = wire.Route{
	Name: "responses",
	Paths: []wire.Path{
		{Method: "POST", Pattern: "/responses", Use: wire.Metered},
		{Method: "POST", Pattern: "/responses/input_tokens"},
		{Method: "GET", Pattern: "/responses/{id}"},
		{Method: "DELETE", Pattern: "/responses/{id}"},
		{Method: "GET", Pattern: "/responses/{id}/input_items"},
		{Method: "POST", Pattern: "/conversations"},
		{Method: "GET", Pattern: "/conversations/{id}"},
		{Method: "POST", Pattern: "/conversations/{id}"},
		{Method: "DELETE", Pattern: "/conversations/{id}"},
		{Method: "GET", Pattern: "/conversations/{id}/items"},
		{Method: "POST", Pattern: "/conversations/{id}/items"},
		{Method: "GET", Pattern: "/conversations/{id}/items/{id}"},
		{Method: "DELETE", Pattern: "/conversations/{id}/items/{id}"},
	},
	HistoryField: "input",
	CapFields:    []string{"max_output_tokens"},
	OwnMark:      ownItem,
	CallFields: []string{"type", "id", "call_id", "status", "name", "namespace", "caller", "execution", "environment",
		"arguments", "input", "action", "actions", "operation", "pending_safety_checks"},
	StoresReplies: true,
	VaryingFields: []string{"sequence_number", "obfuscation"},
}

func (API) Route() *wire.Route { return &route }

// ownItem begins the id of an item that the gateway wrote, and that the provider does not know.
const ownItem = "msg_doomstop"

func (API) Prepare(a *wire.Ask) {
	if previous := a.Request.Field("previous_response_id").Str; previous != "" {
		a.ContinueFrom(previous)
	}
	if !a.Request.HoldsOwnMark {
		return
	}
	var kept []string
	for _, entry := range a.Entries() {
		switch {
		case !strings.HasPrefix(gjson.Get(entry, "id").Str, ownItem):
			kept = append(kept, entry)
		case gjson.Get(entry, "content").Exists(): // a mere reference to it is left out
			kept = append(kept, rawjson.Without(entry, "id"))
		}
	}
	a.SetHistory(kept, 0)
}

// A provider that keeps a response also keeps the calls that were withheld from it, and wants
// their results with the next request. The id that the agent gets lists them, so that any
// gateway can add them: resp_1~function_call:call_2.
const withheldResult = "[doomstop] This call was not run."

func (API) EndingID(e wire.Ending) string {
	id := e.Reply.ID
	if gjson.Get(e.Reply.Body, "store").Type == gjson.False {
		return id
	}
	marks := []string{id}
	for i, item := range e.Reply.CallItems() {
		if e.Withheld[i] {
			marks = append(marks, item.Get("type").Str+":"+e.Reply.Calls[i].ID)
		}
	}
	return strings.Join(marks, wire.IDMark)
}

func (API) ContinueFrom(a *wire.Ask, id string) {
	marks := strings.SplitN(id, wire.IDMark, wire.MaxParts+1)
	if a.Request.Field("previous_response_id").Exists() {
		a.Set("previous_response_id", rawjson.String(marks[0]))
	}
	var outputs []string
	for _, mark := range marks[1:min(len(marks), wire.MaxParts)] {
		kind, callID, _ := strings.Cut(mark, ":")
		output, _ := callOutput(kind, callID, withheldResult)
		outputs = append(outputs, output)
	}
	if outputs != nil {
		a.Insert(0, outputs...)
	}
}

// blankScreen is a PNG of one pixel.
const blankScreen = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4//8/AAX+Av4N70a4AAAAAElFTkSuQmCC"

// callOutput is the item that answers a call of some kind which was not run. Some kinds have no
// place for the text that says why.
func callOutput(kind, callID, text string) (item string, holdsText bool) {
	output := rawjson.Object{"type": kind + "_output", "call_id": callID, "output": text}
	holdsText = true
	switch kind {
	case "shell_call":
		output["output"] = []rawjson.Object{{"stdout": "", "stderr": text, "outcome": rawjson.Object{"type": "exit", "exit_code": 1}}}
	case "apply_patch_call":
		output["status"] = "failed"
	case "computer_call":
		output["output"] = rawjson.Object{"type": "computer_screenshot", "image_url": blankScreen}
		holdsText = false
	case "tool_search_call":
		output = rawjson.Object{"type": "tool_search_output", "call_id": callID, "execution": "client", "status": "completed", "tools": []string{}}
		holdsText = false
	}
	return output.String(), holdsText
}

func (API) TurnToolsOff(a *wire.Ask) { a.Set("tool_choice", `"none"`) }

func (API) Tell(a *wire.Ask, note string) {
	content := []rawjson.Object{{"type": "input_text", "text": note}}
	a.Append(rawjson.Object{"type": "message", "role": "user", "content": content}.String())
}

func (r API) Answer(a *wire.Ask, reply *wire.Reply, errors []string) {
	if a.Request.Conversation() != "" { // it holds the last ask and its reply already
		a.SetHistory([]string{}, reply.Size())
	} else {
		a.Append(itemsToResend(a.Request, reply)...)
	}
	var untold []string
	for i, item := range reply.CallItems() {
		output, holdsText := callOutput(item.Get("type").Str, reply.Calls[i].ID, errors[i])
		a.Append(output)
		if !holdsText {
			untold = append(untold, errors[i])
		}
	}
	if untold != nil {
		r.Tell(a, strings.Join(untold, "\n")+" The empty result above stands in for a real one.")
	}
}

// itemsToResend leaves out what a provider that stores nothing could not look up.
func itemsToResend(r *wire.Request, reply *wire.Reply) []string {
	if r.Field("store").Type != gjson.False {
		return wire.RawParts(reply.Parts)
	}
	var items []string
	for _, part := range reply.Parts {
		switch {
		case part.Role == wire.LeadPart && gjson.Get(part.Raw, "encrypted_content").Type == gjson.Null:
		case part.Role == wire.CallPart || part.Said.Text != "":
			items = append(items, rawjson.Without(part.Raw, "id"))
		default:
			items = append(items, part.Raw)
		}
	}
	return items
}

func (API) Split(body gjson.Result) []wire.Part {
	var parts []wire.Part
	for item := range rawjson.FirstElements(body.Get("output")) {
		parts = append(parts, itemPart(item.Raw))
	}
	return parts
}

func itemPart(item string) wire.Part {
	part := wire.NewPart(item, item)
	switch gjson.Get(item, "type").Str {
	case "message":
	case "reasoning":
		part.Role = wire.LeadPart
	case "function_call", "custom_tool_call", "shell_call", "local_shell_call", "apply_patch_call", "computer_call", "tool_search_call":
		if part.Role != wire.CallPart {
			part.Role = wire.ServedPart
		}
		part.Unknown = gjson.Get(item, "pending_safety_checks.0").Exists() // only the agent may acknowledge them
	case "web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call",
		"mcp_list_tools", "shell_call_output", "tool_search_output", "compaction":
		part.Role = wire.ServedPart
	default:
		part.Unknown = true
	}
	return part
}

func (API) Join(body string, parts []wire.Part) string {
	var texts []string
	for _, part := range parts {
		if part.Said.Text != "" {
			texts = append(texts, part.Said.Text)
		}
	}
	// Without this field, OpenRouter's SDK takes the first message for the whole answer.
	if len(texts) > 1 || gjson.Get(body, "output_text").Exists() {
		body = rawjson.WithString(body, "output_text", strings.Join(texts, "\n\n"))
	}
	return rawjson.With(body, "output", rawjson.List(wire.RawParts(parts)))
}

func (API) TextPath(part gjson.Result) string {
	last := "content." + strconv.FormatInt(part.Get("content.#").Int()-1, 10)
	if part.Get("type").Str != "message" || part.Get(last+".type").Str != "output_text" {
		return ""
	}
	return last + ".text"
}

func (API) TextPart(text string) wire.Part {
	return itemPart(rawjson.Object{
		"id":      ownItem + strings.ToLower(rand.Text()),
		"type":    "message",
		"role":    "assistant",
		"status":  "completed",
		"content": []rawjson.Object{{"type": "output_text", "text": text, "annotations": []string{}}},
	}.String())
}
