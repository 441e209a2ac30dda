// Package messages owns the proxying of Anthropic's Messages.
package messages

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events/provider"
	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// API implements wire.API.
type API struct{ wire.Defaults }

var route = wire.Route{
	Name: "messages",
	Paths: []wire.Path{
		{Method: "POST", Pattern: "/messages", Use: wire.Metered},
		{Method: "POST", Pattern: "/messages/count_tokens"},
		{Method: "GET", Pattern: "/models"},
		{Method: "GET", Pattern: "/models/{model}"},
	},
	KeyHeader:     "X-Api-Key",
	OwnHeader:     "Anthropic-Version",
	HistoryField:  "messages",
	CapFields:     []string{"max_tokens"},
	ZeroCap:       true, // it warms the cache
	CallFields:    []string{"type", "id", "name", "input", "caller"},
	StoresReplies: true,
}

func (API) Route() *wire.Route { return &route }

// BasePath adds the version where a provider gives its URL as Anthropic's SDKs take it, with none.
func (API) BasePath(configured, _ string) string {
	if configured == "" || strings.HasSuffix(configured, "/anthropic") || strings.HasSuffix(configured, "/api") {
		return configured + "/v1"
	}
	return configured
}

func (API) ErrorBody(r wire.Refusal) string {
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
	failure := rawjson.Object{"type": cmp.Or(types[r.Status], "api_error"), "code": r.Kind, "message": r.Message}
	if r.Metadata != nil {
		failure["metadata"] = r.Metadata
	}
	return rawjson.Object{"type": "error", "error": failure}.String()
}

func (API) TurnToolsOff(a *wire.Ask) {
	if a.Request.HasTools() {
		a.Set("tool_choice", `{"type":"none"}`)
	}
}

// Tell adds a block to the user's last message, where it follows any results. While the provider
// has a call of its own to finish, it refuses text there, so the note goes into the last result.
// A turn that the provider paused must come back as it was, and gets no note.
func (API) Tell(a *wire.Ask, note string) {
	entries := a.Entries()
	at := len(entries) - 1
	for ; at >= 0 && gjson.Get(entries[at], "role").Str != "user"; at-- {
		if m, _ := provider.ReadMessage(gjson.Parse(entries[at])); len(m.Calls)+len(m.Results) > 0 {
			return
		}
	}
	switch {
	case at < 0:
		a.Append(`{"role":"user","content":[` + wire.TextBlock(note) + `]}`)
	case providerHasMoreToRun(entries[:at]):
		path := "content." + strconv.FormatInt(gjson.Get(entries[at], "content.#").Int()-1, 10)
		result := gjson.Get(entries[at], path)
		if _, plain := provider.PlainText(result.Get("content")); plain && result.Get("type").Str == "tool_result" {
			a.Replace(at, rawjson.With(entries[at], path, withTextBlock(result.Raw, note)))
		}
	default:
		a.Replace(at, withTextBlock(entries[at], note))
	}
}

// withTextBlock adds a block to the content of a message or a result.
func withTextBlock(holder, text string) string {
	if content := gjson.Get(holder, "content"); content.Type == gjson.String {
		holder = rawjson.With(holder, "content", "[]")
		if content.Str != "" { // an empty text is refused
			holder = rawjson.With(holder, "content.-1", wire.TextBlock(content.Str))
		}
	}
	return rawjson.With(holder, "content.-1", wire.TextBlock(text))
}

// providerHasMoreToRun reports whether the last reply of a history left a server tool unfinished.
func providerHasMoreToRun(entries []string) bool {
	for _, entry := range slices.Backward(entries) {
		if gjson.Get(entry, "role").Str != "assistant" {
			continue
		}
		open := map[string]bool{}
		for block := range rawjson.FirstElements(gjson.Get(entry, "content")) {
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

func (API) Answer(a *wire.Ask, reply *wire.Reply, errors []string) {
	var blocks []string
	for _, part := range reply.Parts {
		if gjson.Get(part.Raw, "type").Str != "text" || part.Said.Text != "" { // an empty text is refused
			blocks = append(blocks, part.Raw)
		}
	}
	var results []rawjson.Object
	for i, call := range reply.Calls {
		results = append(results, rawjson.Object{"type": "tool_result", "tool_use_id": call.ID, "content": errors[i], "is_error": true})
	}
	a.Append(
		rawjson.Object{"role": "assistant", "content": jsontext.Value(rawjson.List(blocks))}.String(),
		rawjson.Object{"role": "user", "content": results}.String(),
	)
}

func (API) Split(body gjson.Result) []wire.Part {
	var parts []wire.Part
	for block := range rawjson.FirstElements(body.Get("content")) {
		parts = append(parts, blockPart(block.Raw))
	}
	return parts
}

func blockPart(block string) wire.Part {
	part := wire.NewPart(block, `{"role":"assistant","content":[`+block+`]}`)
	switch gjson.Get(block, "type").Str {
	case "text":
	case "tool_use":
		part.Awaited = calledByProvider(gjson.Parse(block))
		part.Unknown = part.Awaited
	case "thinking", "redacted_thinking":
		part.Role = wire.BoundPart
	case "server_tool_use", "mcp_tool_use", "compaction":
		part.Role = wire.ServedPart
	default:
		// Whatever its type, a block that names a call is that call's result.
		part.Role = wire.ServedPart
		answers := gjson.Get(block, "tool_use_id").Str
		part.Unknown = answers == ""
		if !part.Unknown && len(part.Said.Results) == 0 {
			part.Said.Results = []provider.ToolResult{{CallID: answers}}
		}
	}
	return part
}

func (API) Join(body string, parts []wire.Part) string {
	if !wire.HasCall(parts) && gjson.Get(body, "stop_reason").Str == "tool_use" {
		body = rawjson.WithString(body, "stop_reason", "end_turn")
	}
	return rawjson.With(body, "content", rawjson.List(wire.RawParts(parts)))
}

func (API) TextPath(part gjson.Result) string {
	if part.Get("type").Str != "text" || part.Get("citations.0").Exists() {
		return ""
	}
	return "text"
}

func (API) TextPart(text string) wire.Part { return blockPart(wire.TextBlock(text)) }
