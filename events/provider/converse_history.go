package provider

// readConverseBlock reads a content block of Bedrock's Converse API, which has no type.
func (m *Message) readConverseBlock(block members) bool {
	if use := membersOf(block.get("toolUse")); use != nil {
		m.Calls = append(m.Calls, namedCall(use.text("toolUseId"), use))
		return true
	}
	answer := membersOf(block.get("toolResult"))
	if answer == nil {
		return false
	}
	content := answer.get("content")
	if blocks := content.Array(); len(blocks) == 1 && blocks[0].Get("json").Exists() {
		content = blocks[0].Get("json")
	}
	result := ReadResult(content, outcomeFlag(answer.get("status")))
	result.CallID = answer.text("toolUseId")
	m.Results = append(m.Results, result)
	return true
}
