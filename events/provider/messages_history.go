package provider

import "strings"

// readMessagesBlock reads a content block of Anthropic's Messages API.
func (m *Message) readMessagesBlock(block members) bool {
	switch kind := block.text("type"); {
	case strings.HasSuffix(kind, "tool_use"):
		call := namedCall(block.text("id"), block)
		call.Upstream = kind != "tool_use"
		m.addCall(call)
	case strings.HasSuffix(kind, "tool_result"):
		content := block.get("content")
		result := ReadResult(content, outcomeFlag(block.get("is_error")))
		result.CallID = block.text("tool_use_id")
		if content.IsObject() && strings.HasSuffix(content.Get("type").Str, "_error") {
			result.Failed = true // as the provider's own tools report it
		}
		m.addResult(result)
	case kind == "compaction":
		m.Compaction = true
	default:
		return false
	}
	return true
}
