package provider

// readConverseBlock reads a content block of Bedrock's Converse API, which has no type.
func (m *Message) readConverseBlock(block members) bool {
	if use := membersOf(block.get("toolUse")); use != nil {
		m.addCall(namedCall(use.text("toolUseId"), use))
		return true
	}
	answer := membersOf(block.get("toolResult"))
	if answer == nil {
		return false
	}
	content := answer.get("content")
	if only := content.Get("0.json"); only.Exists() && !content.Get("1").Exists() {
		content = only
	}
	result := ReadResult(content, outcomeFlag(answer.get("status")))
	result.CallID = answer.text("toolUseId")
	m.addResult(result)
	return true
}
