package provider

import (
	"cmp"

	"github.com/tidwall/gjson"
)

// readGeminiContent reads an entry of Gemini's contents. Python's dumps of it are in snake case.
func readGeminiContent(content members) (Message, bool) {
	parts := content.get("parts")
	role := roleNamed(cmp.Or(content.text("role"), "user"))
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
	for entry := range elementsOf(parts) {
		m.say(entry.Str)
		if entry.IsObject() {
			m.readGeminiPart(membersOf(entry))
		}
	}
	return m
}

func (m *Message) readGeminiPart(part members) {
	call := membersOf(part.get("functionCall", "function_call"))
	answer := membersOf(part.get("functionResponse", "function_response"))
	switch {
	case call != nil:
		m.addCall(namedCall(call.text("id"), call))
	case answer != nil:
		m.addResult(geminiResult(answer))
	case part.get("thought").Bool():
	case !m.readTextBlock(part):
		m.noteUnread(part)
		m.attach(part)
	}
}

func geminiResult(answer members) ToolResult {
	output := answer.get("response")
	flag := Unflagged
	response := membersOf(output)
	if failure := response.get("error"); failure.Exists() && failure.Raw != "false" && failure.Raw != `""` {
		flag = FlaggedFailed
	}
	if only := response.get("error", "output", "result", "content"); only.Exists() && len(response) == 1 {
		output = only
	}
	result := ReadResult(output, flag)
	result.CallID = answer.text("id")
	result.Tool = answer.text("name")
	return result
}
