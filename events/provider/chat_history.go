package provider

// readChatMessage reads a message that has a role and content.
func readChatMessage(fields members) (Message, bool) {
	m := Message{Role: roleNamed(fields.text("role"))}
	if m.Role == "" {
		return m, false
	}
	callID := fields.text("tool_call_id")
	if m.Role == ToolRole || m.Role == UserRole && callID != "" {
		m.Role = ToolRole
		m.readToolMessage(callID, fields)
		return m, true
	}
	m.Partial = fields.text("type") == "message" && m.Role == ModelRole && !fields.get("usage", "stop_reason").Exists()
	m.readContent(fields.get("content"))
	m.say(fields.text("refusal"))
	if listed := chatCalls(fields); len(listed) > 0 {
		m.Calls = listed // the content may repeat them
		return m, true
	}
	for _, field := range fields {
		holdsObjects := field.value.IsObject() || field.value.Get("0").IsObject()
		if holdsObjects && namesCall(field.name) {
			m.Unread = field.name
		}
	}
	return m, true
}

func (m *Message) readToolMessage(callID string, fields members) {
	content := fields.get("content")
	if callID == "" && content.IsArray() { // its blocks may name their own calls
		m.readContent(content)
	}
	if len(m.Results) > 0 {
		return
	}
	result := ReadResult(content, outcomeFlag(fields.get("is_error", "status")))
	result.CallID = callID
	result.Tool = fields.text("name", "tool_name")
	m.Results = []ToolResult{result}
}

func chatCalls(message members) []ToolCall {
	var calls []ToolCall
	if old := message.get("function_call"); old.IsObject() {
		calls = append(calls, namedCall("", membersOf(old)))
	}
	for entry := range firstElementsOf(message.get("tool_calls", "toolCalls")) {
		call := membersOf(entry)
		id := call.text("id")
		if inner := call.get("function", "custom"); inner.IsObject() {
			call = membersOf(inner)
		}
		calls = append(calls, namedCall(id, call))
	}
	return calls
}

// namedCall reads a tool's name and arguments, which every API keeps side by side.
func namedCall(id string, call members) ToolCall {
	return ToolCall{
		ID:        id,
		Tool:      call.text("name", "toolName"),
		Arguments: call.json("arguments", "input", "args"),
	}
}
