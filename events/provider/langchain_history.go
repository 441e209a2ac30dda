package provider

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// LangChainFields returns the object that holds a LangChain message's fields: the message
// itself, or what it keeps under data or kwargs.
func LangChainFields(message gjson.Result) gjson.Result {
	if inner := rawjson.MembersOf(message).Get("kwargs", "data"); inner.IsObject() {
		return inner
	}
	return message
}

func readLangChainMessage(fields rawjson.Members) (Message, bool) {
	kind := fields.Text("type")
	if class := fields.Get("id"); kind == "constructor" && class.IsArray() {
		for name := range rawjson.Elements(class) { // the class is the last of its path
			kind = name.Str
		}
	}
	if inner := fields.Get("kwargs", "data"); inner.IsObject() {
		fields = rawjson.MembersOf(inner)
	}
	name := strings.TrimSuffix(strings.TrimSuffix(kind, "Chunk"), "Message")
	if strings.EqualFold(name, "chat") {
		name = fields.Text("role")
	}
	m := Message{Role: roleNamed(name)}
	switch {
	case m.Role == "" || !fields.Get("content", "tool_calls").Exists():
		return m, false
	case m.Role == ToolRole:
		m.readToolMessage(fields.Text("tool_call_id"), fields)
		return m, true
	}
	m.readContent(fields.Get("content"))
	calls := chatCalls(fields)
	for entry := range rawjson.FirstElements(fields.Get("invalid_tool_calls")) {
		call := rawjson.MembersOf(entry)
		invalid := namedCall(call.Text("id"), call)
		invalid.Tool = cmp.Or(invalid.Tool, "unnamed")
		calls = append(calls, invalid)
	}
	if len(calls) == 0 {
		calls = chatCalls(rawjson.MembersOf(fields.Get("additional_kwargs")))
	}
	if len(calls) > 0 { // the content repeats them, in the provider's own form
		m.Calls = calls
		m.Unread = ""
	}
	return m, true
}
