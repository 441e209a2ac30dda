package ways_test

import (
	"fmt"
	"maps"

	"github.com/tidwall/gjson"
)

type responses struct{}

func (responses) name() string        { return "Responses" }
func (responses) streamIDs() []string { return nil }

func (responses) route(body object, streamed bool) string {
	body["stream"] = streamed
	return "/v1/responses"
}

func (responses) prompt(text string) object {
	return object{"type": "message", "role": "user", "content": []object{{"type": "input_text", "text": text}}}
}

func (responses) said(s sentStep) (items []object) {
	if s.text != "" {
		text := object{"type": "output_text", "text": s.text, "annotations": []object{}}
		items = append(items, object{"type": "message", "id": "msg_" + s.id, "role": "assistant", "status": "completed", "content": []object{text}})
	}
	for i, c := range s.calls {
		items = append(items, object{"type": "function_call", "id": fmt.Sprint("fc_", s.id, i), "status": "completed",
			"call_id": s.ids[i], "name": c.tool, "arguments": c.arguments})
	}
	return items
}

func (responses) output(c call) any {
	if c.screen == 0 {
		return c.output
	}
	return []object{{"type": "input_text", "text": c.output}, {"type": "input_image", "image_url": c.imageURL()}}
}

func (r responses) results(s sentStep, imagesApart bool) (items []object) {
	var images []object
	for _, i := range s.order {
		c := s.calls[i]
		if c.screen > 0 && imagesApart {
			images = append(images, object{"type": "input_image", "image_url": c.imageURL()})
			c.screen = 0
		}
		items = append(items, object{"type": "function_call_output", "call_id": s.ids[i], "output": r.output(c)})
	}
	if images != nil {
		items = append(items, object{"type": "message", "role": "user", "content": images})
	}
	return items
}

func (responses) request(system string, history []object) object {
	tool := object{"type": "function", "name": "read", "parameters": object{"type": "object"}}
	return object{"model": modelName, "max_output_tokens": 1000, "store": false, "tools": []object{tool}, "instructions": system, "input": history}
}

func (responses) usage(s sentStep) object {
	return object{"input_tokens": inputTokens, "output_tokens": s.outputTokens()}
}

func (r responses) reply(s sentStep, usage object) object {
	return object{"id": s.id, "object": "response", "model": modelName, "status": "completed", "output": r.said(s), "usage": usage}
}

func (r responses) stream(t *trial, s sentStep, usage object) (events []object) {
	add := func(kind string, fields object) {
		events = append(events, with(fields, object{"type": "response." + kind, "sequence_number": len(events)}))
	}
	add("created", object{"response": with(r.reply(s, nil), object{"status": "in_progress", "output": []object{}})})
	for i, item := range r.said(s) {
		begun := with(maps.Clone(item), object{"status": "in_progress"})
		kind, text := "output_text.delta", s.text
		if arguments, isCall := item["arguments"].(string); isCall {
			kind, text = "function_call_arguments.delta", arguments
			begun["arguments"] = ""
		} else {
			begun["content"] = []object{}
		}
		add("output_item.added", object{"output_index": i, "item": begun})
		for _, piece := range t.fragments(text) {
			add(kind, object{"output_index": i, "item_id": item["id"], "delta": piece})
		}
		add("output_item.done", object{"output_index": i, "item": item})
	}
	add("completed", object{"response": r.reply(s, usage)})
	return events
}

func (responses) callIDs(_ *trial, answer []gjson.Result) (ids []string) {
	for _, document := range answer {
		items := document.Get("output").Array()
		if document.Get("type").Str == "response.output_item.done" {
			items = append(items, document.Get("item"))
		}
		for _, item := range items {
			if item.Get("type").Str == "function_call" {
				ids = append(ids, item.Get("call_id").Str)
			}
		}
	}
	return ids
}
