package provider

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// readGeminiContent reads an entry of Gemini's contents. Python's dumps of it are in snake case.
func readGeminiContent(content rawjson.Members) (Message, bool) {
	parts := content.Get("parts")
	role := roleNamed(cmp.Or(content.Text("role"), "user"))
	if !parts.Exists() || role == "" {
		return Message{}, false
	}
	return readParts(role, parts), true
}

// ReadParts reads a message that is known only by its role and its parts, in Gemini's form.
func ReadParts(role Role, parts gjson.Result) Message { return readParts(role, parts).finished() }

func readParts(role Role, parts gjson.Result) Message {
	// A chat keeps each chunk of a streamed reply as an entry of its own.
	m := Message{Role: role, Partial: role == ModelRole}
	for entry := range rawjson.Elements(parts) {
		m.say(entry.Str)
		if entry.IsObject() {
			m.readGeminiPart(rawjson.MembersOf(entry))
		}
	}
	return m
}

func (m *Message) readGeminiPart(part rawjson.Members) {
	call := rawjson.MembersOf(part.Get("functionCall", "function_call"))
	answer := rawjson.MembersOf(part.Get("functionResponse", "function_response"))
	switch {
	case call != nil:
		m.addCall(namedCall(call.Text("id"), call))
	case answer != nil:
		m.addResult(geminiResult(answer))
	case part.Get("thought").Bool():
	case !m.readTextBlock(part):
		m.noteUnread(part)
		m.attach(part)
	}
}

func geminiResult(answer rawjson.Members) ToolResult {
	output := answer.Get("response")
	flag := Unflagged
	response := rawjson.MembersOf(output)
	if failure := response.Get("error"); failure.Exists() && failure.Raw != "false" && failure.Raw != `""` {
		flag = FlaggedFailed
	}
	if only := response.Get("error", "output", "result", "content"); only.Exists() && len(response) == 1 {
		output = only
	}
	result := ReadResult(output, flag)
	var beside Message // such as a screenshot
	for part := range rawjson.Elements(answer.Get("parts")) {
		beside.attach(rawjson.MembersOf(part))
	}
	result = result.With(beside)
	result.CallID = answer.Text("id")
	result.Tool = answer.Text("name")
	return result
}
