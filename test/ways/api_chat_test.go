package ways_test

import "github.com/tidwall/gjson"

type chat struct{}

func (chat) name() string        { return "Chat" }
func (chat) streamIDs() []string { return []string{changingIDs, changingIDs} }

func (chat) route(body object, streamed bool) string {
	body["stream"] = streamed
	return "/v1/chat/completions"
}

func (chat) prompt(text string) object { return object{"role": "user", "content": text} }

func (chat) said(s sentStep) []object {
	message := object{"role": "assistant", "content": s.text}
	var calls []object
	for i, c := range s.calls {
		calls = append(calls, object{"id": s.ids[i], "type": "function", "function": object{"name": c.tool, "arguments": c.arguments}})
	}
	if calls != nil {
		message["tool_calls"] = calls
	}
	return []object{message}
}

// results puts images apart in any case, since a tool's message can hold none.
func (chat) results(s sentStep, _ bool) (entries []object) {
	var images []object
	for _, i := range s.order {
		c := s.calls[i]
		entries = append(entries, object{"role": "tool", "tool_call_id": s.ids[i], "content": c.output})
		if c.screen > 0 {
			images = append(images, object{"type": "image_url", "image_url": object{"url": c.imageURL()}})
		}
	}
	if images != nil {
		entries = append(entries, object{"role": "user", "content": images})
	}
	return entries
}

func (chat) request(system string, history []object) object {
	tool := object{"type": "function", "function": object{"name": "read", "parameters": object{"type": "object"}}}
	return object{"model": modelName, "max_tokens": 1000, "tools": []object{tool},
		"messages": append([]object{{"role": "system", "content": system}}, history...)}
}

func (chat) usage(s sentStep) object {
	return object{"prompt_tokens": inputTokens, "completion_tokens": s.outputTokens()}
}

func (chat) finish(s sentStep) string {
	if len(s.calls) > 0 {
		return "tool_calls"
	}
	return "stop"
}

func (c chat) reply(s sentStep, usage object) object {
	choice := object{"index": 0, "message": c.said(s)[0], "finish_reason": c.finish(s)}
	return object{"id": s.id, "object": "chat.completion", "model": modelName, "choices": []object{choice}, "usage": usage}
}

func (c chat) stream(t *trial, s sentStep, usage object) (chunks []object) {
	add := func(fields object) {
		chunks = append(chunks, with(fields, object{"id": s.id, "object": "chat.completion.chunk", "model": modelName}))
	}
	delta := func(fields object) { add(object{"choices": []object{{"index": 0, "delta": fields}}}) }
	delta(object{"role": "assistant"})
	for _, piece := range t.fragments(s.text) {
		delta(object{"content": piece})
	}
	for i, call := range s.calls {
		delta(object{"tool_calls": []object{{"index": i, "id": s.ids[i], "type": "function", "function": object{"name": call.tool, "arguments": ""}}}})
		for _, piece := range t.fragments(call.arguments) {
			part := object{"index": i, "function": object{"arguments": piece}}
			if t.ids == changingIDs {
				part["id"] = t.callID(i)
			}
			delta(object{"tool_calls": []object{part}})
		}
	}
	add(object{"choices": []object{{"index": 0, "delta": object{}, "finish_reason": c.finish(s)}}})
	if usage != nil {
		add(object{"choices": []object{}, "usage": usage})
	}
	return chunks
}

func (chat) callIDs(t *trial, answer []gjson.Result) (ids []string) {
	for _, document := range answer {
		for _, call := range document.Get("choices.0.message.tool_calls").Array() {
			ids = append(ids, call.Get("id").Str)
		}
		for _, part := range document.Get("choices.0.delta.tool_calls").Array() {
			switch i, id := int(part.Get("index").Int()), part.Get("id").Str; {
			case i >= len(ids):
				ids = append(ids, id)
			case t.keepsID == "joined":
				ids[i] += id
			case t.keepsID == "last" && id != "":
				ids[i] = id
			}
		}
	}
	return ids
}
