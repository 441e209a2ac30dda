package provider

import (
	"strings"

	"github.com/tidwall/gjson"
)

func (Chat) Route() Route {
	return Route{
		Name:          "chat",
		Path:          "/chat/completions",
		HistoryField:  "messages",
		CapFields:     []string{"max_tokens", "max_completion_tokens"},
		EndsByClosing: true,
	}
}

func (Chat) ErrorBody(r Refusal) string { return jsonObject{"error": r}.String() }

func (Chat) askForUsage(a *Ask) bool {
	options := a.request.Field("stream_options")
	if !a.request.Stream || options.Get("include_usage").Bool() {
		return false
	}
	a.set("stream_options", withRaw(options.Raw, "include_usage", "true"))
	return true
}

// turnToolsOff sets a choice only beside tools, since OpenAI refuses a choice among none.
func (Chat) turnToolsOff(a *Ask) {
	if a.request.Field("tools").Get("0").Exists() {
		a.set("tool_choice", `"none"`)
	}
	if a.request.Field("functions").Get("0").Exists() {
		a.set("function_call", `"none"`)
	}
}

// tell adds to the last message, since some servers refuse a user's message after a tool's.
func (Chat) tell(a *Ask, note string) {
	entries := a.entries()
	at := len(entries) - 1
	if at > 0 && gjson.Get(entries[at], "role").Str == "assistant" { // the start of an answer, by the caller
		at--
	}
	content := gjson.Get(entries[at], "content")
	if content.IsArray() {
		a.replace(at, withRaw(entries[at], "content.-1", textBlock(note)))
		return
	}
	a.replace(at, withString(entries[at], "content", strings.TrimPrefix(content.String()+"\n\n"+note, "\n\n")))
}

func (Chat) answer(a *Ask, reply *Reply, errors []string) {
	message := joinChatParts(reply.parts)
	for _, replyOnly := range [...]string{"refusal", "annotations"} { // strict servers refuse them in a request
		message = withoutField(message, replyOnly)
	}
	a.append(message)
	legacy := gjson.Get(message, "function_call").IsObject()
	for i, call := range reply.Calls {
		result := jsonObject{"role": "tool", "tool_call_id": call.ID, "content": errors[i]}
		if legacy {
			result = jsonObject{"role": "function", "name": call.Tool, "content": errors[i]}
		}
		a.append(result.String())
	}
}

func (Chat) split(body gjson.Result) []replyPart {
	var message chatMessage
	message.add(body.Get("choices.0.message"), false)
	return append(message.wordParts(), message.callParts()...)
}

func (Chat) join(body string, parts []replyPart) string {
	choice := gjson.Get(body, "choices.0").Raw
	reason := gjson.Get(choice, "finish_reason").Str
	if !hasCall(parts) && (reason == "" || reason == "tool_calls" || reason == "function_call") {
		choice = withString(choice, "finish_reason", "stop")
	}
	choice = withRaw(choice, "message", joinChatParts(parts))
	return withRaw(body, "choices", jsonList([]string{choice})) // the other choices' calls were not judged
}

func (Chat) textPart(text string) replyPart { return chatPart(jsonObject{"content": text}.String()) }

// chatPart reads some of a message's fields.
func chatPart(fields string) replyPart {
	return newPart(fields, withString(fields, "role", "assistant"))
}

func joinChatParts(parts []replyPart) string {
	var message chatMessage
	for _, part := range parts {
		if part.said.Text != "" && message.hasText() {
			message.add(gjson.Parse(`{"content":"\n\n"}`), false)
		}
		message.add(gjson.Parse(part.raw), false)
	}
	return message.String()
}

// In Chat Completions, Gemini signs only the first of a reply's calls, in this field. It refuses
// a history in which the first call of a step has no signature.
const (
	signatureField = "extra_content"
	signaturePath  = "tool_calls.0." + signatureField
)

func (Chat) moveSignature(withheld gjson.Result, call string) string {
	signature := withheld.Get(signaturePath)
	if !signature.IsObject() || gjson.Get(call, signaturePath).IsObject() {
		return call
	}
	return withRaw(call, signaturePath, signature.Raw)
}
