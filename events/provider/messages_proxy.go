package provider

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

func (Messages) Route() Route {
	return Route{
		Name:         "messages",
		Path:         "/messages",
		CountPath:    "/messages/count_tokens",
		HistoryField: "messages",
		CapFields:    []string{"max_tokens"},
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

func (Messages) prepare(*Ask) {}

func (Messages) turnToolsOff(a *Ask) {
	if a.request.HasTools() {
		a.set("tool_choice", `{"type":"none"}`)
	}
}

// tell adds a block to the user's last message, where it follows any results.
func (Messages) tell(a *Ask, note string) {
	entries := a.entries()
	at := len(entries) - 1
	for at > 0 && gjson.Get(entries[at], "role").Str != "user" {
		at--
	}
	if at < 0 {
		a.append(`{"role":"user","content":[` + textBlock(note) + `]}`)
		return
	}
	message := entries[at]
	if content := gjson.Get(message, "content"); content.Type == gjson.String {
		message = withRaw(message, "content", jsonList([]string{textBlock(content.Str)}))
	}
	a.replace(at, withRaw(message, "content.-1", textBlock(note)))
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
	for _, block := range body.Get("content").ForEach {
		parts = append(parts, blockPart(block.Raw))
	}
	return parts
}

func blockPart(block string) replyPart {
	part := newPart(block, `{"role":"assistant","content":[`+block+`]}`)
	if strings.HasSuffix(gjson.Get(block, "type").Str, "thinking") {
		part.role = boundPart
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
