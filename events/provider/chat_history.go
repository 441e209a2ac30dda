package provider

import "github.com/doomstop/doomstop/events/provider/rawjson"

// readChatMessage reads a message that has a role and content.
func readChatMessage(fields rawjson.Members) (Message, bool) {
	m := Message{Role: roleNamed(fields.Text("role"))}
	if m.Role == "" {
		return m, false
	}
	callID := fields.Text("tool_call_id")
	if m.Role == ToolRole || m.Role == UserRole && callID != "" {
		m.Role = ToolRole
		m.readToolMessage(callID, fields)
		return m, true
	}
	m.Partial = fields.Text("type") == "message" && m.Role == ModelRole && !fields.Get("usage", "stop_reason").Exists()
	m.readContent(fields.Get("content"))
	m.say(fields.Text("refusal"))
	if listed := chatCalls(fields); len(listed) > 0 {
		m.Calls = listed // the content may repeat them
		return m, true
	}
	for _, field := range fields {
		holdsObjects := field.Value.IsObject() || field.Value.Get("0").IsObject()
		if holdsObjects && namesCall(field.Name) {
			m.Unread = field.Name
		}
	}
	return m, true
}

func (m *Message) readToolMessage(callID string, fields rawjson.Members) {
	content := fields.Get("content")
	if callID == "" && content.IsArray() { // its blocks may name their own calls
		m.readContent(content)
	}
	if len(m.Results) > 0 {
		return
	}
	result := ReadResult(content, outcomeFlag(fields.Get("is_error", "status")))
	result.CallID = callID
	result.Tool = fields.Text("name", "tool_name")
	m.Results = []ToolResult{result}
}

func chatCalls(message rawjson.Members) []ToolCall {
	var calls []ToolCall
	if old := message.Get("function_call"); old.IsObject() {
		calls = append(calls, namedCall("", rawjson.MembersOf(old)))
	}
	for entry := range rawjson.FirstElements(message.Get("tool_calls", "toolCalls")) {
		call := rawjson.MembersOf(entry)
		id := call.Text("id")
		if inner := call.Get("function", "custom"); inner.IsObject() {
			call = rawjson.MembersOf(inner)
		}
		calls = append(calls, namedCall(id, call))
	}
	return calls
}

// namedCall reads a tool's name and arguments, which every API keeps side by side.
func namedCall(id string, call rawjson.Members) ToolCall {
	return ToolCall{
		ID:        id,
		Tool:      call.Text("name", "toolName"),
		Arguments: call.JSON("arguments", "input", "args"),
	}
}
