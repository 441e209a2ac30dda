package provider

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
)

// LangChainFields returns the object that holds a LangChain message's fields: the message
// itself, or what it keeps under data or kwargs.
func LangChainFields(message gjson.Result) gjson.Result {
	if inner := membersOf(message).get("kwargs", "data"); inner.IsObject() {
		return inner
	}
	return message
}

func readLangChainMessage(fields members) (Message, bool) {
	kind := fields.text("type")
	if class := fields.get("id"); kind == "constructor" && class.IsArray() {
		for name := range elementsOf(class) { // the class is the last of its path
			kind = name.Str
		}
	}
	if inner := fields.get("kwargs", "data"); inner.IsObject() {
		fields = membersOf(inner)
	}
	name := strings.TrimSuffix(strings.TrimSuffix(kind, "Chunk"), "Message")
	if strings.EqualFold(name, "chat") {
		name = fields.text("role")
	}
	m := Message{Role: roleNamed(name)}
	switch {
	case m.Role == "" || !fields.get("content", "tool_calls").Exists():
		return m, false
	case m.Role == ToolRole:
		m.readToolMessage(fields.text("tool_call_id"), fields)
		return m, true
	}
	m.readContent(fields.get("content"))
	calls := chatCalls(fields)
	for entry := range firstElementsOf(fields.get("invalid_tool_calls")) {
		call := membersOf(entry)
		invalid := namedCall(call.text("id"), call)
		invalid.Tool = cmp.Or(invalid.Tool, "unnamed")
		calls = append(calls, invalid)
	}
	if len(calls) == 0 {
		calls = chatCalls(membersOf(fields.get("additional_kwargs")))
	}
	if len(calls) > 0 { // the content repeats them, in the provider's own form
		m.Calls = calls
		m.Unread = ""
	}
	return m, true
}
