package provider

import (
	"crypto/rand"
	"strings"

	"github.com/tidwall/gjson"
)

func (Responses) Route() Route {
	return Route{
		Name:          "responses",
		Path:          "/responses",
		CountPath:     "/responses/input_tokens",
		HistoryField:  "input",
		CapFields:     []string{"max_output_tokens"},
		StoresReplies: true,
	}
}

func (Responses) ErrorBody(r Refusal) string { return jsonObject{"error": r}.String() }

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
	a.setHistory(kept, 0)
}

// A provider that keeps a response also keeps the calls that were withheld from it, and wants
// their results with the next request. The id that the agent gets lists them, so that any
// gateway can add them: resp_1~function_call:call_2.
const withheldResult = "[doomstop] This call was not run."

func (Responses) endingID(e Ending) string {
	id := e.Reply.ID
	if gjson.Get(e.Reply.body, "store").Type == gjson.False {
		return id
	}
	marks := []string{id}
	for i, item := range e.Reply.callItems() {
		if e.Withheld[i] {
			marks = append(marks, item.Get("type").Str+":"+e.Reply.Calls[i].ID)
		}
	}
	return strings.Join(marks, idMark)
}

func (Responses) continueFrom(a *Ask, id string) {
	marks := strings.SplitN(id, idMark, maxReplyParts+1)
	if a.request.Field("previous_response_id").Exists() {
		a.set("previous_response_id", jsonString(marks[0]))
	}
	var outputs []string
	for _, mark := range marks[1:min(len(marks), maxReplyParts)] {
		kind, callID, _ := strings.Cut(mark, ":")
		output, _ := callOutput(kind, callID, withheldResult)
		outputs = append(outputs, output)
	}
	if outputs != nil {
		a.insert(0, outputs...)
	}
}

// blankScreen is a PNG of one pixel.
const blankScreen = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4//8/AAX+Av4N70a4AAAAAElFTkSuQmCC"

// callOutput is the item that answers a call of some kind which was not run. Some kinds have no
// place for the text that says why.
func callOutput(kind, callID, text string) (item string, holdsText bool) {
	output := jsonObject{"type": kind + "_output", "call_id": callID, "output": text}
	holdsText = true
	switch kind {
	case "shell_call":
		output["output"] = []jsonObject{{"stdout": "", "stderr": text, "outcome": jsonObject{"type": "exit", "exit_code": 1}}}
	case "apply_patch_call":
		output["status"] = "failed"
	case "computer_call":
		output["output"] = jsonObject{"type": "computer_screenshot", "image_url": blankScreen}
		holdsText = false
	case "tool_search_call":
		output = jsonObject{"type": "tool_search_output", "call_id": callID, "execution": "client", "status": "completed", "tools": []string{}}
		holdsText = false
	}
	return output.String(), holdsText
}

func (Responses) turnToolsOff(a *Ask) { a.set("tool_choice", `"none"`) }

func (Responses) tell(a *Ask, note string) {
	content := []jsonObject{{"type": "input_text", "text": note}}
	a.append(jsonObject{"type": "message", "role": "user", "content": content}.String())
}

func (r Responses) answer(a *Ask, reply *Reply, errors []string) {
	if a.request.Conversation() != "" { // it holds the last ask and its reply already
		a.setHistory([]string{}, reply.Size())
	} else {
		a.append(itemsToResend(a.request, reply)...)
	}
	var untold []string
	for i, item := range reply.callItems() {
		output, holdsText := callOutput(item.Get("type").Str, reply.Calls[i].ID, errors[i])
		a.append(output)
		if !holdsText {
			untold = append(untold, errors[i])
		}
	}
	if untold != nil {
		r.tell(a, strings.Join(untold, "\n")+" The empty result above stands in for a real one.")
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
	for item := range firstElementsOf(body.Get("output")) {
		parts = append(parts, itemPart(item.Raw))
	}
	return parts
}

func itemPart(item string) replyPart {
	part := newPart(item, item)
	switch gjson.Get(item, "type").Str {
	case "message":
	case "reasoning":
		part.role = leadPart
	case "function_call", "custom_tool_call", "shell_call", "local_shell_call", "apply_patch_call", "computer_call", "tool_search_call":
		if part.role != callPart {
			part.role = servedPart
		}
		part.unknown = gjson.Get(item, "pending_safety_checks.0").Exists() // only the agent may acknowledge them
	case "web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call",
		"mcp_list_tools", "shell_call_output", "tool_search_output", "compaction":
		part.role = servedPart
	default:
		part.unknown = true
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
