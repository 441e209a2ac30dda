package provider

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

func (Messages) Route() Route {
	return Route{
		Name:          "messages",
		Path:          "/messages",
		CountPath:     "/messages/count_tokens",
		HistoryField:  "messages",
		CapFields:     []string{"max_tokens"},
		Version:       "/v1",
		KeyHeader:     "X-Api-Key",
		OwnHeader:     "Anthropic-Version",
		StoresReplies: true,
	}
}

func (Messages) ErrorBody(r Refusal) string {
	types := map[int]string{
		http.StatusBadRequest:            "invalid_request_error",
		http.StatusUnauthorized:          "authentication_error",
		http.StatusPaymentRequired:       "billing_error",
		http.StatusForbidden:             "permission_error",
		http.StatusNotFound:              "not_found_error",
		http.StatusRequestEntityTooLarge: "request_too_large",
		http.StatusUnsupportedMediaType:  "invalid_request_error",
		http.StatusGatewayTimeout:        "timeout_error",
	}
	failure := jsonObject{"type": cmp.Or(types[r.Status], "api_error"), "code": r.Kind, "message": r.Message}
	if r.Metadata != nil {
		failure["metadata"] = r.Metadata
	}
	return jsonObject{"type": "error", "error": failure}.String()
}

func (Messages) turnToolsOff(a *Ask) {
	if a.request.HasTools() {
		a.set("tool_choice", `{"type":"none"}`)
	}
}

// tell adds a block to the user's last message, where it follows any results. While the provider
// has a call of its own to finish, it refuses text there, so the note goes into the last result.
// A turn that the provider paused must come back as it was, and gets no note.
func (Messages) tell(a *Ask, note string) {
	entries := a.entries()
	at := len(entries) - 1
	for ; at >= 0 && gjson.Get(entries[at], "role").Str != "user"; at-- {
		if m, _ := ReadMessage(gjson.Parse(entries[at])); len(m.Calls)+len(m.Results) > 0 {
			return
		}
	}
	switch {
	case at < 0:
		a.append(`{"role":"user","content":[` + textBlock(note) + `]}`)
	case providerHasMoreToRun(entries[:at]):
		path := "content." + strconv.FormatInt(gjson.Get(entries[at], "content.#").Int()-1, 10)
		result := gjson.Get(entries[at], path)
		if _, plain := plainText(result.Get("content")); plain && result.Get("type").Str == "tool_result" {
			a.replace(at, withRaw(entries[at], path, withTextBlock(result.Raw, note)))
		}
	default:
		a.replace(at, withTextBlock(entries[at], note))
	}
}

// withTextBlock adds a block to the content of a message or a result.
func withTextBlock(holder, text string) string {
	if content := gjson.Get(holder, "content"); content.Type == gjson.String {
		holder = withRaw(holder, "content", "[]")
		if content.Str != "" { // an empty text is refused
			holder = withRaw(holder, "content.-1", textBlock(content.Str))
		}
	}
	return withRaw(holder, "content.-1", textBlock(text))
}

// providerHasMoreToRun reports whether the last reply of a history left a server tool unfinished.
func providerHasMoreToRun(entries []string) bool {
	for _, entry := range slices.Backward(entries) {
		if gjson.Get(entry, "role").Str != "assistant" {
			continue
		}
		open := map[string]bool{}
		for block := range firstElementsOf(gjson.Get(entry, "content")) {
			kind := block.Get("type").Str
			if calledByProvider(block) {
				return true
			}
			if strings.HasSuffix(kind, "_tool_use") {
				open[block.Get("id").Str] = true
			}
			delete(open, block.Get("tool_use_id").Str)
		}
		return len(open) > 0
	}
	return false
}

// calledByProvider reports whether a call comes from code that the provider runs, and which waits
// for its result.
func calledByProvider(call gjson.Result) bool {
	caller := call.Get("caller.type").Str
	return caller != "" && caller != "direct" && call.Get("type").Str == "tool_use"
}

func (Messages) answer(a *Ask, reply *Reply, errors []string) {
	var blocks []string
	for _, part := range reply.parts {
		if gjson.Get(part.raw, "type").Str != "text" || part.said.Text != "" { // an empty text is refused
			blocks = append(blocks, part.raw)
		}
	}
	var results []jsonObject
	for i, call := range reply.Calls {
		results = append(results, jsonObject{"type": "tool_result", "tool_use_id": call.ID, "content": errors[i], "is_error": true})
	}
	a.append(
		jsonObject{"role": "assistant", "content": jsontext.Value(jsonList(blocks))}.String(),
		jsonObject{"role": "user", "content": results}.String(),
	)
}

func (Messages) split(body gjson.Result) []replyPart {
	var parts []replyPart
	for block := range firstElementsOf(body.Get("content")) {
		parts = append(parts, blockPart(block.Raw))
	}
	return parts
}

func blockPart(block string) replyPart {
	part := newPart(block, `{"role":"assistant","content":[`+block+`]}`)
	switch gjson.Get(block, "type").Str {
	case "text":
	case "tool_use":
		part.awaited = calledByProvider(gjson.Parse(block))
		part.unknown = part.awaited
	case "thinking", "redacted_thinking":
		part.role = boundPart
	case "server_tool_use", "mcp_tool_use", "compaction":
		part.role = servedPart
	default:
		// Whatever its type, a block that names a call is that call's result.
		part.role = servedPart
		answers := gjson.Get(block, "tool_use_id").Str
		part.unknown = answers == ""
		if !part.unknown && len(part.said.Results) == 0 {
			part.said.Results = []ToolResult{{CallID: answers}}
		}
	}
	return part
}

func (Messages) join(body string, parts []replyPart) string {
	if !hasCall(parts) && gjson.Get(body, "stop_reason").Str == "tool_use" {
		body = withString(body, "stop_reason", "end_turn")
	}
	return withRaw(body, "content", jsonList(rawParts(parts)))
}

func (Messages) textPart(text string) replyPart { return blockPart(textBlock(text)) }
