package otlptest

import "fmt"

// A Step is one model call and the call of a shell that it asked for. Its texts are as they were
// recorded, and nil where they were not.
type Step struct {
	ID string
	// Arguments are JSON. Command is the same as plain text, for instrumentations that have only that.
	Arguments, Command, Result any
	Failed                     bool
}

// A Style is how one instrumentation records content.
type Style struct {
	Name string
	// model and tool return the spans of a step, with no ids or times. tool may be nil.
	model func(now Step, before *Step) Span
	tool  func(Step) Span
}

// Styles returns one for each place that content may be in.
func Styles() []Style {
	plain := func(Step, *Step) Span { return Span{Attributes: Attributes{"gen_ai.operation.name": "chat"}} }
	return []Style{
		{"GenAI", plain, toolIn("gen_ai.operation.name", "execute_tool", "gen_ai.tool.name", "gen_ai.tool.call.arguments", "gen_ai.tool.call.result")},
		{"OpenInference", plain, toolIn("openinference.span.kind", "TOOL", "tool.name", "input.value", "output.value")},
		{"AI SDK", plain, toolIn("ai.operationId", "ai.toolCall", "ai.toolCall.name", "ai.toolCall.args", "ai.toolCall.result")},
		{"ADK", plain, toolIn("gen_ai.operation.name", "execute_tool", "gen_ai.tool.name", "gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.tool_response")},
		{"Strands", plain, strandsTool},
		{"Claude Code", plain, claudeCodeTool},
		{"numbered messages", numberedModel, nil},
		{"messages as events", eventsModel, nil},
	}
}

// Spans returns the spans of some steps, each of which takes a second and costs a cent.
func (s Style) Spans(r Run, steps []Step) (spans []Span) {
	place := func(span Span, step, role int, from, to float64) {
		placed := r.span(step, role, from, to, span.Attributes)
		placed.Name = span.Name
		placed.Events = span.Events
		placed.Failed = span.Failed
		spans = append(spans, placed.With(nil))
	}
	var before *Step
	for i, step := range steps {
		usage := Attributes{"gen_ai.request.model": "gpt-4.1", "gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 1000}
		place(s.model(step, before).With(usage), i, 0, 0.1, 0.5)
		if s.tool != nil {
			place(s.tool(step), i, 1, 0.6, 0.9)
		}
		before = &steps[i]
	}
	return r.named(spans, s.Name, "session.id")
}

func toolIn(kindKey, kind, nameKey, argumentsKey, resultKey string) func(Step) Span {
	return func(s Step) Span {
		return Span{Failed: s.Failed, Attributes: Attributes{kindKey: kind, nameKey: "shell", argumentsKey: s.Arguments, resultKey: s.Result}}
	}
}

func strandsTool(s Step) Span {
	status := map[bool]string{false: "success", true: "error"}[s.Failed]
	return Span{
		Attributes: Attributes{"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "shell", "gen_ai.tool.call.id": s.ID, "gen_ai.tool.status": status},
		Events: []Event{
			{Name: "gen_ai.tool.message", Attributes: Attributes{"content": s.Arguments}},
			{Name: "gen_ai.choice", Attributes: Attributes{"message": s.Result}},
		},
	}
}

func claudeCodeTool(s Step) Span {
	return Span{
		Name:       "claude_code.tool",
		Failed:     s.Failed,
		Attributes: Attributes{"tool_name": "Bash", "tool_use_id": s.ID, "full_command": s.Command},
		Events:     []Event{{Name: "tool.output", Attributes: Attributes{"output": s.Result}}},
	}
}

func numberedModel(now Step, before *Step) Span {
	const call = "gen_ai.completion.0.tool_calls.0."
	a := Attributes{"llm.request.type": "chat", "gen_ai.prompt.0.role": "user", call + "id": now.ID, call + "name": "shell", call + "arguments": now.Arguments}
	if before != nil {
		a["gen_ai.prompt.9.role"] = "assistant"
		a["gen_ai.prompt.10.role"] = "tool"
		a["gen_ai.prompt.10.tool_call_id"] = before.ID
		a["gen_ai.prompt.10.content"] = before.Result
	}
	return Span{Attributes: a}
}

func eventsModel(now Step, before *Step) Span {
	list := []Event{{Name: "gen_ai.user.message", Attributes: Attributes{"content": "Go."}}}
	if before != nil {
		list = append(list, Event{Name: "gen_ai.assistant.message"},
			Event{Name: "gen_ai.tool.message", Attributes: Attributes{"id": before.ID, "content": before.Result}})
	}
	arguments := "null"
	if now.Arguments != nil {
		arguments = fmt.Sprintf("%q", now.Arguments)
	}
	calls := fmt.Sprintf(`[{"id":%q,"function":{"name":"shell","arguments":%s}}]`, now.ID, arguments)
	list = append(list, Event{Name: "gen_ai.choice", Attributes: Attributes{"message.tool_calls": calls}})
	return Span{Attributes: Attributes{"gen_ai.operation.name": "chat"}, Events: list}
}
