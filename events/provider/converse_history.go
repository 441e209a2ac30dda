package provider

import "github.com/doomstop/doomstop/events/provider/rawjson"

// readConverseBlock reads a content block of Bedrock's Converse API, which has no type.
func (m *Message) readConverseBlock(block rawjson.Members) bool {
	if use := rawjson.MembersOf(block.Get("toolUse")); use != nil {
		m.addCall(namedCall(use.Text("toolUseId"), use))
		return true
	}
	answer := rawjson.MembersOf(block.Get("toolResult"))
	if answer == nil {
		return false
	}
	content := answer.Get("content")
	if only := content.Get("0.json"); only.Exists() && !content.Get("1").Exists() {
		content = only
	}
	result := ReadResult(content, outcomeFlag(answer.Get("status")))
	result.CallID = answer.Text("toolUseId")
	m.addResult(result)
	return true
}
