package otlp

import (
	"cmp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

func readToolCall(a *attributes) *call {
	failed := a.failed()
	asked := provider.ToolCall{Tool: cmp.Or(a.label(toolFact), fit(strings.TrimPrefix(a.name, "execute_tool ")), "unnamed")}
	result := provider.ToolResult{Failed: failed}
	if !a.is(contentOffFlag) {
		asked.Arguments = argumentsIn(a)
		result = resultIn(a, failed)
	}
	// Where content is hidden, an error's words are often a stock phrase that hides it too.
	if failed && result.Output == nil && asked.Arguments != nil {
		result.Output = a.content(errorFact)
	}
	result.CallID = cmp.Or(a.label(callIDFact), result.CallID)
	asked.ID = result.CallID
	return &call{calls: []provider.ToolCall{asked}, results: []provider.ToolResult{result}}
}

// readOutcome returns nil unless the span says that its parent's call has failed.
func readOutcome(a *attributes) *call {
	if !a.failed() {
		return nil
	}
	return &call{tie: events.Span{ForParent: true}, results: []provider.ToolResult{{Failed: true}}}
}

func argumentsIn(a *attributes) jsontext.Value {
	arguments := a.content(argumentsFact)
	// OpenLLMetry puts LangChain's arguments among details that differ from call to call.
	text := stringOf(arguments)
	if inner := gjson.Get(text, "inputs"); inner.IsObject() && gjson.Get(text, "input_str").Exists() {
		return jsontext.Value(inner.Raw)
	}
	return arguments
}

func resultIn(a *attributes, failed bool) provider.ToolResult {
	var told message
	if parts := a.first(resultPartsFact); parts != "" && !isCrowded(parts) {
		told.addParts(provider.UserRole, gjson.Parse(parts))
	}
	if results := told.finished().results; len(results) == 1 {
		results[0].Failed = results[0].Failed || failed
		return results[0]
	}
	return readResult(a.content(resultFact), failed)
}

// readResult reads a tool's output, which may be nil, and takes it out of what a framework has put
// around it.
func readResult(output jsontext.Value, failed bool) provider.ToolResult {
	if output == nil || isCrowded(stringOf(output)) {
		return provider.ToolResult{Output: output, Failed: failed}
	}
	value := gjson.Parse(stringOf(output))
	if sole := value.Get("result"); value.IsObject() && sole.Exists() && value.Get("@keys.#").Int() == 1 {
		value = sole
	}
	result := provider.ReadResult(value, provider.Unflagged)
	for _, wrapper := range [...]gjson.Result{value, value.Get("output")} {
		if !wrapper.IsObject() || !provider.LangChainFields(wrapper).Get("tool_call_id").Exists() {
			continue
		}
		if m, ok := provider.ReadMessage(wrapper); ok && len(m.Results) == 1 {
			result = m.Results[0]
			result.CallID = fit(result.CallID)
			result.Tool = ""
		}
	}
	result.Failed = result.Failed || failed
	return result
}
