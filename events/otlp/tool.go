package otlp

import (
	"cmp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"

	"github.com/doomstop/doomstop/events/provider"
)

func (s *span) readToolCall(raw *tracepb.Span, a attributes) {
	arguments := a.content("gen_ai.tool.call.arguments", "input.value", "ai.toolCall.args", "traceloop.entity.input", "tool_arguments")
	// OpenLLMetry puts LangChain's arguments among details that differ from call to call.
	if inner := gjson.GetBytes(arguments, "inputs"); inner.IsObject() && gjson.GetBytes(arguments, "input_str").Exists() {
		arguments = jsontext.Value(inner.Raw)
	}
	arguments = recorded(arguments)

	output := a.content("gen_ai.tool.call.result", "output.value", "ai.toolCall.result", "traceloop.entity.output", "tool_response")
	flag := provider.Unflagged
	if failed(raw, a) {
		flag = provider.FlaggedFailed
		// Where content is hidden, an error's words are often a stock phrase that hides it too.
		if output == nil && arguments != nil {
			output = errorText(raw)
		}
	}
	result := readResult(output, flag)
	result.CallID = cmp.Or(a.label("gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id"), result.CallID, s.ID)

	tool := a.label("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name", "tool_name")
	tool = cmp.Or(tool, fit(strings.TrimPrefix(raw.Name, "execute_tool ")), "unnamed")
	s.calls = []provider.ToolCall{{ID: result.CallID, Tool: tool, Arguments: arguments}}
	s.results = []provider.ToolResult{result}
}

func errorText(raw *tracepb.Span) jsontext.Value {
	text := raw.GetStatus().GetMessage()
	for _, event := range raw.Events {
		if event.GetName() == "exception" {
			text = cmp.Or(attributesOf(event.Attributes).text("exception.message"), text)
		}
	}
	if text == "" {
		return nil
	}
	return contentOf(text)
}

// readResult takes a result out of the LangChain message in which some instrumentations leave it.
func readResult(output jsontext.Value, flag provider.ResultFlag) provider.ToolResult {
	if output == nil {
		return provider.ToolResult{Failed: flag == provider.FlaggedFailed}
	}
	value := gjson.ParseBytes(output)
	result := provider.ReadResult(value, flag)
	for _, wrapper := range [...]gjson.Result{value, value.Get("output")} {
		if !wrapper.IsObject() || !provider.LangChainFields(wrapper).Get("tool_call_id").Exists() {
			continue
		}
		if m, ok := provider.ReadMessage(wrapper); ok && len(m.Results) == 1 {
			result = m.Results[0]
			result.CallID = fit(result.CallID)
			result.Failed = result.Failed || flag == provider.FlaggedFailed
		}
	}
	result.Output = recorded(result.Output)
	return result
}
