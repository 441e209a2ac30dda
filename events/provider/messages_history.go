package provider

import (
	"strings"

	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// readMessagesBlock reads a content block of Anthropic's Messages API.
func (m *Message) readMessagesBlock(block rawjson.Members) bool {
	switch kind := block.Text("type"); {
	case strings.HasSuffix(kind, "tool_use"):
		call := namedCall(block.Text("id"), block)
		call.Upstream = kind != "tool_use"
		m.addCall(call)
	case strings.HasSuffix(kind, "tool_result"):
		content := block.Get("content")
		result := ReadResult(content, outcomeFlag(block.Get("is_error")))
		result.CallID = block.Text("tool_use_id")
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
