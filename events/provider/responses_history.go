package provider

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// readResponsesItem reads an item of the Responses API other than a message, which has a role.
func readResponsesItem(item rawjson.Members) (Message, bool) {
	kind := item.Text("type")
	if item.Get("role").Exists() && kind != "additional_tools" {
		return Message{}, false
	}
	switch {
	case strings.HasSuffix(kind, "_call"):
		return responsesCall(kind, item), true
	case strings.HasSuffix(kind, "_call_output"), kind == "tool_search_output":
		return Message{Role: ToolRole, Results: []ToolResult{responsesResult(item)}}, true
	}
	switch kind {
	case "reasoning", "mcp_list_tools", "mcp_approval_request":
		return Message{Role: ModelRole, Partial: true}, true
	case "compaction", "compaction_summary", "context_compaction":
		return Message{Role: SystemRole, Compaction: true}, true
	case "item_reference", "mcp_approval_response", "additional_tools", "compaction_trigger":
		return Message{Role: SystemRole}, true
	}
	return Message{}, false
}

func responsesCall(kind string, item rawjson.Members) Message {
	call := ToolCall{
		ID:        item.Text("call_id", "id"),
		Tool:      cmp.Or(item.Text("name"), strings.TrimSuffix(kind, "_call")),
		Arguments: item.JSON("arguments", "input", "action", "actions", "operation", "queries", "code"),
		// Only a call that the agent must answer has a call_id.
		Upstream: kind != "function_call" && !item.Get("call_id").Exists(),
	}
	m := Message{Role: ModelRole, Partial: true, Calls: []ToolCall{call}}
	if call.Upstream {
		result := ReadResult(item.Get("error", "output", "outputs", "results"), Unflagged)
		result.CallID = call.ID
		result.Failed = result.Failed || item.Get("error").Exists() || item.Text("status") == "failed"
		m.Results = []ToolResult{result}
	}
	return m
}

func responsesResult(item rawjson.Members) ToolResult {
	// The status "completed" says that the item is whole, not that the tool succeeded.
	flag := outcomeFlag(item.Get("is_error"))
	output := item.Get("output", "tools")
	if item.Text("status") == "failed" || item.Text("type") == "shell_call_output" && shellFailed(output) {
		flag = FlaggedFailed
	}
	result := ReadResult(output, flag)
	result.CallID = item.Text("call_id", "id")
	return result
}

func shellFailed(commands gjson.Result) bool {
	for command := range rawjson.Elements(commands) {
		outcome := command.Get("outcome")
		if outcome.Get("type").Str == "timeout" || outcome.Get("exit_code").Int() != 0 {
			return true
		}
	}
	return false
}
