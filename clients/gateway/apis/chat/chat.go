// Package chat owns the proxying of OpenAI's Chat Completions, which most other providers also speak.
package chat

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// API implements wire.API.
type API struct{ wire.Defaults }

var route = wire.Route{
	Name: "chat",
	Paths: []wire.Path{
		{Method: "POST", Pattern: "/chat/completions", Use: wire.Metered},
		{Method: "GET", Pattern: "/chat/completions/{id}"},
		{Method: "DELETE", Pattern: "/chat/completions/{id}"},
		{Method: "GET", Pattern: "/chat/completions/{id}/messages"},
		{Method: "POST", Pattern: "/moderations"},
		{Method: "GET", Pattern: "/models"},
		{Method: "GET", Pattern: "/models/{model}"},
	},
	HistoryField:  "messages",
	CapFields:     []string{"max_tokens", "max_completion_tokens"},
	CallFields:    []string{"type", "id", "index", "name", "arguments", "input", signatureField},
	CallHolders:   []string{"tool_calls", "function_call", "function", "custom"},
	EndsByClosing: true,
	VaryingFields: []string{"created", "obfuscation"},
}

func (API) Route() *wire.Route { return &route }

func (API) AskForUsage(a *wire.Ask) bool {
	options := a.Request.Field("stream_options")
	if !a.Request.Stream || options.Get("include_usage").Bool() {
		return false
	}
	a.Set("stream_options", rawjson.With(options.Raw, "include_usage", "true"))
	return true
}

// TurnToolsOff sets a choice only beside tools, since OpenAI refuses a choice among none.
func (API) TurnToolsOff(a *wire.Ask) {
	if a.Request.Field("tools").Get("0").Exists() {
		a.Set("tool_choice", `"none"`)
	}
	if a.Request.Field("functions").Get("0").Exists() {
		a.Set("function_call", `"none"`)
	}
}

// Tell adds to the last message, since some servers refuse a user's message after a tool's.
func (API) Tell(a *wire.Ask, note string) {
	entries := a.Entries()
	at := len(entries) - 1
	if at > 0 && gjson.Get(entries[at], "role").Str == "assistant" { // the start of an answer, by the caller
		at--
	}
	content := gjson.Get(entries[at], "content")
	if content.IsArray() {
		a.Replace(at, rawjson.With(entries[at], "content.-1", wire.TextBlock(note)))
		return
	}
	a.Replace(at, rawjson.WithString(entries[at], "content", strings.TrimPrefix(content.String()+"\n\n"+note, "\n\n")))
}

func (API) Answer(a *wire.Ask, reply *wire.Reply, errors []string) {
	message := joinChatParts(reply.Parts)
	for _, replyOnly := range [...]string{"refusal", "annotations"} { // strict servers refuse them in a request
		message = rawjson.Without(message, replyOnly)
	}
	a.Append(message)
	legacy := gjson.Get(message, "function_call").IsObject()
	for i, call := range reply.Calls {
		result := rawjson.Object{"role": "tool", "tool_call_id": call.ID, "content": errors[i]}
		if legacy {
			result = rawjson.Object{"role": "function", "name": call.Tool, "content": errors[i]}
		}
		a.Append(result.String())
	}
}

func (API) Split(body gjson.Result) []wire.Part {
	var message chatMessage
	message.add(body.Get("choices.0.message"), false)
	return append(message.wordParts(), message.callParts()...)
}

func (API) Join(body string, parts []wire.Part) string {
	choice := gjson.Get(body, "choices.0").Raw
	reason := gjson.Get(choice, "finish_reason").Str
	if !wire.HasCall(parts) && (reason == "" || reason == "tool_calls" || reason == "function_call") {
		choice = rawjson.WithString(choice, "finish_reason", "stop")
	}
	choice = rawjson.With(choice, "message", joinChatParts(parts))
	return rawjson.With(body, "choices", rawjson.List([]string{choice})) // the other choices' calls were not judged
}

func (API) TextPart(text string) wire.Part { return chatPart(rawjson.Object{"content": text}.String()) }

// chatPart reads some of a message's fields.
func chatPart(fields string) wire.Part {
	return wire.NewPart(fields, rawjson.WithString(fields, "role", "assistant"))
}

func joinChatParts(parts []wire.Part) string {
	var message chatMessage
	for _, part := range parts {
		if part.Said.Text != "" && message.hasText() {
			message.add(gjson.Parse(`{"content":"\n\n"}`), false)
		}
		message.add(gjson.Parse(part.Raw), false)
	}
	return message.String()
}

// In Chat Completions, Gemini signs only the first of a reply's calls, in this field. It refuses
// a history in which the first call of a step has no signature.
const (
	signatureField = "extra_content"
	signaturePath  = "tool_calls.0." + signatureField
)

func (API) MoveSignature(withheld gjson.Result, call string) string {
	signature := withheld.Get(signaturePath)
	if !signature.IsObject() || gjson.Get(call, signaturePath).IsObject() {
		return call
	}
	return rawjson.With(call, signaturePath, signature.Raw)
}
