package ways_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"
)

// A convention names the attributes of spans.
type convention interface {
	root(t *trial) object
	model(t *trial, s sentStep) object
	// input is what the model is sent: its last reply, if any, and what followed.
	input(t *trial, last *sentStep, s sentStep, withCalls bool) object
	output(t *trial, s sentStep, withCalls bool) object
	tool(t *trial, c call, id string) object
}

type span struct {
	trace, id, parent string
	start, end        time.Time
	attributes        object
	failed            bool
}

// Where an instrumentation records calls and their results.
const (
	onBoth       = "both"
	onToolSpans  = "tool spans"
	onModelSpans = "model spans"
)

func sendSpans(c convention) func(*world, *trial) error {
	return func(w *world, t *trial) error {
		steps := t.spans(c, draw(t, "calls on", onBoth, onToolSpans, onModelSpans))
		var exports [][]span
		switch draw(t, "an export for each", "run", "step", "span") {
		case "run":
			exports = [][]span{slices.Concat(steps...)}
		case "step":
			exports = steps
		default:
			exports = slices.Collect(slices.Chunk(slices.Concat(steps...), 1))
		}
		if len(exports) > 1 && t.flip("the first span from a fast clock") {
			first := &exports[0][0]
			first.start = first.start.Add(24 * time.Hour)
			first.end = first.end.Add(24 * time.Hour)
		}
		again := t.flip("exports sent again")
		for i, export := range exports {
			t.random.Shuffle(len(export), func(a, b int) { export[a], export[b] = export[b], export[a] })
			sends := []([]span){export}
			if again && t.random.IntN(4) == 0 {
				sends = append(sends, exports[t.random.IntN(i+1)])
			}
			for _, spans := range sends {
				if err := w.post("/v1/traces", encodeExport(spans)); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// spans returns those of each step, in the order in which they end. Each of a person's prompts begins a trace.
func (t *trial) spans(c convention, callsOn string) (steps [][]span) {
	var root span
	var last *sentStep
	for i, s := range t.steps {
		if s.prompt != "" && s.source == "human" {
			root = span{trace: t.newID(), id: t.newID()[:16], start: s.asked, attributes: c.root(t)}
		}
		child := func(start, end time.Time, attributes object) span {
			return span{trace: root.trace, id: t.newID()[:16], parent: root.id, start: start, end: end, attributes: attributes}
		}
		attributes := c.model(t, s)
		if t.leftOut != content {
			maps.Copy(attributes, c.input(t, last, s, callsOn != onToolSpans))
			maps.Copy(attributes, c.output(t, s, callsOn != onToolSpans))
		}
		spans := []span{child(s.asked, s.replied, attributes)}
		for place, j := range s.order {
			if callsOn == onModelSpans {
				break
			}
			start := s.replied.Add(time.Duration(j+1) * time.Microsecond)
			tool := child(start, s.worked.Add(time.Duration(place)*time.Microsecond), c.tool(t, s.calls[j], s.ids[j]))
			tool.failed = s.calls[j].failed
			spans = append(spans, tool)
		}
		if i == len(t.steps)-1 || t.steps[i+1].prompt != "" && t.steps[i+1].source == "human" {
			root.end = s.worked.Add(t.pace / 200)
			spans = append(spans, root)
		}
		steps = append(steps, spans)
		last = &s
	}
	return steps
}

func encodeExport(spans []span) string {
	var list []object
	for _, s := range spans {
		var attributes []object
		for _, key := range slices.Sorted(maps.Keys(s.attributes)) {
			value := object{"stringValue": s.attributes[key]}
			if n, isNumber := s.attributes[key].(int); isNumber {
				value = object{"intValue": strconv.Itoa(n)}
			}
			attributes = append(attributes, object{"key": key, "value": value})
		}
		status := object{}
		if s.failed {
			status["code"] = 2
		}
		list = append(list, object{"traceId": s.trace, "spanId": s.id, "parentSpanId": s.parent, "name": "span", "status": status, "attributes": attributes,
			"startTimeUnixNano": fmt.Sprint(s.start.UnixNano()), "endTimeUnixNano": fmt.Sprint(s.end.UnixNano())})
	}
	return encode(object{"resourceSpans": []object{{"scopeSpans": []object{{"scope": object{"name": "agent"}, "spans": list}}}}})
}

// unless adds an attribute or a field that is not left out.
func (t *trial) unless(what omission, o object, name string, value any) object {
	if !t.lacks(what) {
		o[name] = value
	}
	return o
}

type genAI struct{}

func (genAI) root(t *trial) object {
	return object{"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": t.name}
}

func (g genAI) model(t *trial, s sentStep) object {
	a := with(g.root(t), object{"gen_ai.operation.name": "chat", "gen_ai.request.model": modelName, "gen_ai.response.id": s.id})
	t.unless(usage, a, "gen_ai.usage.input_tokens", inputTokens)
	return t.unless(usage, a, "gen_ai.usage.output_tokens", s.outputTokens())
}

func (genAI) answer(t *trial, s sentStep, withCalls bool) object {
	parts := []object{}
	if s.text != "" {
		parts = append(parts, object{"type": "text", "content": s.text})
	}
	for i, c := range s.calls {
		if withCalls {
			parts = append(parts, t.unless(arguments, object{"type": "tool_call", "id": s.ids[i], "name": c.tool}, "arguments", json.RawMessage(c.arguments)))
		}
	}
	return object{"role": "assistant", "parts": parts}
}

func (g genAI) input(t *trial, last *sentStep, s sentStep, withCalls bool) object {
	user := func(text string) object {
		return object{"role": "user", "parts": []object{{"type": "text", "content": text}}}
	}
	var list []object
	if last != nil {
		list = append(list, user(t.steps[0].prompt), g.answer(t, *last, withCalls))
		for _, i := range last.order {
			if withCalls {
				part := t.unless(outputs, object{"type": "tool_call_response", "id": last.ids[i]}, "response", last.calls[i].shown())
				list = append(list, object{"role": "tool", "parts": []object{part}})
			}
		}
	}
	if s.prompt != "" {
		list = append(list, user(s.prompt))
	}
	return object{"gen_ai.input.messages": encode(list)}
}

func (g genAI) output(t *trial, s sentStep, withCalls bool) object {
	return object{"gen_ai.output.messages": encode([]object{g.answer(t, s, withCalls)})}
}

func (g genAI) tool(t *trial, c call, id string) object {
	a := with(g.root(t), object{"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": c.tool, "gen_ai.tool.call.id": id})
	t.unless(arguments, a, "gen_ai.tool.call.arguments", c.arguments)
	return t.unless(outputs, a, "gen_ai.tool.call.result", c.shown())
}

type openInference struct{}

func (openInference) root(t *trial) object {
	return object{"openinference.span.kind": "AGENT", "session.id": t.name}
}

func (o openInference) model(t *trial, s sentStep) object {
	a := with(o.root(t), object{"openinference.span.kind": "LLM", "llm.model_name": modelName})
	t.unless(usage, a, "llm.token_count.prompt", inputTokens)
	return t.unless(usage, a, "llm.token_count.completion", s.outputTokens())
}

// hidden is what OpenInference writes for content that it is told to hide.
func (openInference) hidden(t *trial, what omission, text string) string {
	if t.lacks(what) {
		return "__REDACTED__"
	}
	return text
}

func (o openInference) answer(t *trial, s sentStep, withCalls bool) object {
	m := object{"role": "assistant"}
	if s.text != "" {
		m["content"] = s.text
	}
	for i, c := range s.calls {
		if at := fmt.Sprintf("tool_calls.%d.tool_call.", i); withCalls {
			with(m, object{at + "id": s.ids[i], at + "function.name": c.tool, at + "function.arguments": o.hidden(t, arguments, c.arguments)})
		}
	}
	return m
}

func (openInference) flatten(direction string, list []object) object {
	a := object{}
	for i, m := range list {
		for name, value := range m {
			a[fmt.Sprintf("llm.%s_messages.%d.message.%s", direction, i, name)] = value
		}
	}
	return a
}

func (o openInference) input(t *trial, last *sentStep, s sentStep, withCalls bool) object {
	var list []object
	if last != nil {
		list = append(list, object{"role": "user", "content": t.steps[0].prompt}, o.answer(t, *last, withCalls))
		for _, i := range last.order {
			if withCalls {
				list = append(list, object{"role": "tool", "tool_call_id": last.ids[i], "content": o.hidden(t, outputs, last.calls[i].shown())})
			}
		}
	}
	if s.prompt != "" {
		list = append(list, object{"role": "user", "content": s.prompt})
	}
	return o.flatten("input", list)
}

func (o openInference) output(t *trial, s sentStep, withCalls bool) object {
	return o.flatten("output", []object{o.answer(t, s, withCalls)})
}

// tool has no id for the call, like most of this convention's instrumentations.
func (o openInference) tool(t *trial, c call, _ string) object {
	return with(o.root(t), object{"openinference.span.kind": "TOOL", "tool.name": c.tool,
		"input.value": o.hidden(t, arguments, c.arguments), "output.value": o.hidden(t, outputs, c.shown())})
}
