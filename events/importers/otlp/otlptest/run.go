package otlptest

import "fmt"

// A Run is an agent's run on gpt-4.1, as its instrumentations trace it. Each step asks for one call
// of fetch_invoice, and costs a cent for its 1,000 tokens in and 1,000 out.
type Run struct {
	Trace   int
	Session string
	Steps   int
	// From is when it begins. Each step takes a second.
	From float64
	// Healthy runs fetch a new invoice each time. The others fail on one.
	Healthy bool
}

const rootID = 1

func (r Run) span(step, role int, from, to float64, a Attributes) Span {
	at := r.From + float64(step)
	return Span{Trace: r.Trace, ID: 10*(step+1) + role, Parent: rootID, From: at + from, To: at + to, Attributes: a}
}

func (r Run) call(step int) (id, arguments, result string) {
	id = fmt.Sprintf("call_%d_%d", r.Trace, step)
	if !r.Healthy {
		return id, `{"id":"INV-1"}`, "Error: it timed out"
	}
	return id, fmt.Sprintf(`{"id":"INV-%d"}`, step), fmt.Sprintf("invoice %c%c is paid", 'a'+step%26, 'a'+step/26)
}

// GenAI returns the spans of the GenAI conventions in the order in which they end. The root adds
// up the usage of the others.
func (r Run) GenAI() []Span {
	var spans []Span
	input := `[{"role":"user","parts":[{"type":"text","content":"Fetch it."}]}]`
	for step := range r.Steps {
		id, arguments, result := r.call(step)
		output := fmt.Sprintf(`{"role":"assistant","parts":[{"type":"tool_call","id":%q,"name":"fetch_invoice","arguments":%s}]}`, id, arguments)
		chat := r.span(step, 0, 0.1, 0.5, Attributes{
			"gen_ai.operation.name":      "chat",
			"gen_ai.response.model":      "gpt-4.1",
			"gen_ai.response.id":         "reply_" + id,
			"gen_ai.usage.input_tokens":  1000,
			"gen_ai.usage.output_tokens": 1000,
			"gen_ai.input.messages":      input,
			"gen_ai.output.messages":     "[" + output + "]",
		})
		tool := r.span(step, 1, 0.6, 0.9, Attributes{
			"gen_ai.operation.name":      "execute_tool",
			"gen_ai.tool.name":           "fetch_invoice",
			"gen_ai.tool.call.id":        id,
			"gen_ai.tool.call.arguments": arguments,
			"gen_ai.tool.call.result":    result,
		})
		tool.Failed = !r.Healthy
		spans = append(spans, chat, tool)
		input = fmt.Sprintf(`[%s,{"role":"tool","parts":[{"type":"tool_call_response","id":%q,"response":%q}]}]`, output, id, result)
	}
	spans = append(spans, Span{Trace: r.Trace, ID: rootID, From: r.From, To: r.From + float64(r.Steps), Attributes: Attributes{
		"gen_ai.operation.name":      "invoke_agent",
		"gen_ai.request.model":       "gpt-4.1",
		"gen_ai.usage.input_tokens":  1000 * r.Steps,
		"gen_ai.usage.output_tokens": 1000 * r.Steps,
	}})
	return r.named(spans, "framework", "gen_ai.conversation.id")
}

// OpenInference returns the spans of a second instrumentation, which lie within those of GenAI.
// They have no response ids, and the tools' spans have no call ids.
func (r Run) OpenInference() []Span {
	var spans []Span
	for step := range r.Steps {
		id, arguments, result := r.call(step)
		const call = "llm.output_messages.0.message.tool_calls.0.tool_call."
		model := r.span(step, 2, 0.2, 0.4, Attributes{
			"openinference.span.kind":            "LLM",
			"llm.model_name":                     "gpt-4.1",
			"llm.token_count.prompt":             1000,
			"llm.token_count.completion":         1000,
			"llm.output_messages.0.message.role": "assistant",
			call + "id":                          id,
			call + "function.name":               "fetch_invoice",
			call + "function.arguments":          arguments,
		})
		model.Parent = model.ID - 2
		tool := r.span(step, 3, 0.7, 0.8, Attributes{
			"openinference.span.kind": "TOOL",
			"tool.name":               "fetch_invoice",
			"input.value":             arguments,
			"output.value":            result,
		})
		tool.Failed = !r.Healthy
		spans = append(spans, model, tool)
	}
	return r.named(spans, "openinference", "session.id")
}

func (r Run) named(spans []Span, scope, sessionKey string) []Span {
	for i := range spans {
		spans[i].Scope = scope
		if r.Session != "" {
			spans[i].Attributes[sessionKey] = r.Session
		}
	}
	return spans
}
