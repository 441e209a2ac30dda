package ways_test

import (
	"encoding/json"

	"github.com/tidwall/gjson"
)

type messages struct{}

func (messages) name() string        { return "Messages" }
func (messages) streamIDs() []string { return nil }

func (messages) route(body object, streamed bool) string {
	body["stream"] = streamed
	return "/v1/messages"
}

func (messages) prompt(text string) object { return object{"role": "user", "content": text} }

func (messages) blocks(s sentStep) (blocks []object) {
	if s.text != "" {
		blocks = append(blocks, object{"type": "text", "text": s.text})
	}
	for i, c := range s.calls {
		blocks = append(blocks, object{"type": "tool_use", "id": s.ids[i], "name": c.tool, "input": json.RawMessage(c.arguments)})
	}
	return blocks
}

func (m messages) said(s sentStep) []object {
	return []object{{"role": "assistant", "content": m.blocks(s)}}
}

func (messages) image(c call) object {
	return object{"type": "image", "source": object{"type": "base64", "media_type": "image/png", "data": c.image()}}
}

func (m messages) output(c call) any {
	if c.screen == 0 {
		return c.output
	}
	return []object{{"type": "text", "text": c.output}, m.image(c)}
}

func (m messages) results(s sentStep, imagesApart bool) []object {
	var blocks, images []object
	for _, i := range s.order {
		c := s.calls[i]
		if c.screen > 0 && imagesApart {
			images = append(images, m.image(c))
			c.screen = 0
		}
		blocks = append(blocks, object{"type": "tool_result", "tool_use_id": s.ids[i], "content": m.output(c), "is_error": c.failed})
	}
	if blocks == nil {
		return nil
	}
	return []object{{"role": "user", "content": append(blocks, images...)}}
}

func (messages) request(system string, history []object) object {
	tool := object{"name": "read", "input_schema": object{"type": "object"}}
	return object{"model": modelName, "max_tokens": 1000, "tools": []object{tool}, "system": system, "messages": history}
}

func (messages) usage(s sentStep) object {
	return object{"input_tokens": inputTokens, "output_tokens": s.outputTokens()}
}

func (m messages) reply(s sentStep, usage object) object {
	reason := "end_turn"
	if len(s.calls) > 0 {
		reason = "tool_use"
	}
	return object{"id": s.id, "type": "message", "role": "assistant", "model": modelName, "content": m.blocks(s), "stop_reason": reason, "usage": usage}
}

func (m messages) stream(t *trial, s sentStep, usage object) (events []object) {
	add := func(kind string, fields object) { events = append(events, with(fields, object{"type": kind})) }
	add("message_start", object{"message": with(m.reply(s, nil), object{"content": []object{}, "stop_reason": nil})})
	for i, block := range m.blocks(s) {
		kind, field, text := "text_delta", "text", s.text
		if input, isCall := block["input"].(json.RawMessage); isCall {
			kind, field, text = "input_json_delta", "partial_json", string(input)
			block["input"] = object{}
		} else {
			block["text"] = ""
		}
		add("content_block_start", object{"index": i, "content_block": block})
		for _, piece := range t.fragments(text) {
			add("content_block_delta", object{"index": i, "delta": object{"type": kind, field: piece}})
		}
		add("content_block_stop", object{"index": i})
	}
	add("message_delta", object{"delta": object{"stop_reason": m.reply(s, nil)["stop_reason"]}, "usage": usage})
	add("message_stop", object{})
	return events
}

func (messages) callIDs(_ *trial, answer []gjson.Result) (ids []string) {
	for _, document := range answer {
		for _, block := range append(document.Get("content").Array(), document.Get("content_block")) {
			if block.Get("type").Str == "tool_use" {
				ids = append(ids, block.Get("id").Str)
			}
		}
	}
	return ids
}
