package model

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// messages is Anthropic's Messages.
type messages struct{}

func (messages) read(r *Request, body gjson.Result) error {
	r.Model = body.Get("model").String()
	r.Stream = body.Get("stream").Bool()
	r.MaxOutput = body.Get("max_tokens").Int()
	r.Thinking = body.Get("thinking").IsObject() && body.Get("thinking.type").String() != "disabled"
	for _, tool := range body.Get("tools").Array() {
		r.Tools = append(r.Tools, tool.Get("name").String())
	}
	r.ToolsOff = len(r.Tools) == 0 || body.Get("tool_choice.type").String() == "none"

	r.addText("system", textOf(body.Get("system")))
	var role string
	for _, message := range body.Get("messages").Array() {
		role = message.Get("role").String()
		blocks := blocksOf(message.Get("content"))
		if len(blocks) == 0 {
			return errors.New("all messages must have non-empty content")
		}
		if err := checkNovel(blocks); err != nil {
			return err
		}
		for _, block := range blocks {
			if err := readBlock(r, role, block); err != nil {
				return err
			}
		}
	}
	var err error
	r.pendingSearches, err = checkSearches(body.Get("messages").Array())
	switch {
	case err != nil:
		return err
	case r.Header.Get("Anthropic-Version") == "":
		return errors.New("anthropic-version: header is required")
	case r.MaxOutput <= 0:
		return errors.New("max_tokens: field required")
	case r.MaxOutput <= body.Get("thinking.budget_tokens").Int():
		return errors.New("max_tokens must be greater than thinking.budget_tokens")
	case role == "" || role == "assistant":
		return errors.New("the conversation must end with a user message")
	}
	return checkThinking(r, body)
}

// blocksOf returns content as blocks. A string is short for one text block.
func blocksOf(content gjson.Result) []gjson.Result {
	if content.Type == gjson.String {
		return []gjson.Result{gjson.Parse(`{"type":"text","text":` + content.Raw + `}`)}
	}
	return content.Array()
}

func readBlock(r *Request, role string, block gjson.Result) error {
	switch block.Get("type").String() {
	case "text":
		text := block.Get("text").String()
		if text == "" {
			return errors.New("text content blocks must be non-empty")
		}
		r.addText(role, text)
	case "tool_use":
		r.addCall(Call{ID: block.Get("id").String(), Tool: block.Get("name").String(), Args: block.Get("input").Raw})
	case "tool_result":
		r.addResult(Result{
			CallID:  block.Get("tool_use_id").String(),
			Text:    textOf(block.Get("content")),
			IsError: block.Get("is_error").Bool(),
		})
	}
	return nil
}

func (messages) whole(r *Request) object {
	var content []object
	if r.Thinking {
		content = append(content, object{"type": "thinking", "thinking": thought, "signature": sign(thought, r.binding)})
	}
	finished, searches := searchBlocks(r)
	content = append(content, finished...)
	if r.Reply.Text != "" {
		content = append(content, object{"type": "text", "text": r.Reply.Text})
	}
	content = append(content, searches...)
	if r.Reply.Novel {
		content = append(content, novelPart(r))
	}
	for _, call := range r.Reply.Calls {
		content = append(content, object{"type": "tool_use", "id": call.ID, "name": call.Tool, "input": jsontext.Value(call.Args)})
	}
	reason := "end_turn"
	switch {
	case r.Truncated():
		reason = "max_tokens"
	case len(r.Reply.Calls) > 0:
		reason = "tool_use"
	}
	message := object{
		"id": newID("msg_"), "type": "message", "role": "assistant", "model": r.Model,
		"content": content, "stop_reason": reason, "stop_sequence": nil,
		"usage": object{
			"input_tokens":                r.Usage.Input,
			"output_tokens":               r.Usage.Output,
			"cache_read_input_tokens":     r.Usage.CacheRead,
			"cache_creation_input_tokens": r.Usage.CacheWrite + r.Usage.CacheWrite1h,
			"cache_creation": object{
				"ephemeral_5m_input_tokens": r.Usage.CacheWrite,
				"ephemeral_1h_input_tokens": r.Usage.CacheWrite1h,
			},
			"service_tier": "standard",
		},
	}
	var transformations []object
	for _, path := range r.dropped {
		transformations = append(transformations, object{"type": "thinking_dropped", "path": path})
	}
	if transformations != nil {
		message["input_transformations"] = transformations
	}
	return message
}

func (m messages) stream(r *Request, out *stream) {
	message := m.whole(r)
	usage := with(message["usage"].(object), object{"output_tokens": 1})
	out.event("message_start", object{"message": with(message, object{"content": []object{}, "stop_reason": nil, "usage": usage})})
	out.event("ping", object{})
	for i, block := range message["content"].([]object) {
		start := func(emptied object) {
			out.event("content_block_start", object{"index": i, "content_block": with(block, emptied)})
		}
		deltas := func(kind, field string, pieces ...string) {
			for _, piece := range pieces {
				out.event("content_block_delta", object{"index": i, "delta": object{"type": kind, field: piece}})
			}
		}
		switch block["type"] {
		case "thinking":
			start(object{"thinking": "", "signature": ""})
			deltas("thinking_delta", "thinking", halves(thought)...)
			deltas("signature_delta", "signature", block["signature"].(string))
		case "text":
			start(object{"text": ""})
			deltas("text_delta", "text", halves(r.Reply.Text)...)
		case "tool_use", "server_tool_use":
			start(object{"input": object{}})
			deltas("input_json_delta", "partial_json", halves(encode(block["input"]))...)
		default:
			start(nil)
		}
		out.event("content_block_stop", object{"index": i})
	}
	out.event("message_delta", object{
		"delta": object{"stop_reason": message["stop_reason"], "stop_sequence": nil},
		"usage": object{"output_tokens": r.Usage.Output},
	})
	out.event("message_stop", object{})
}

func (messages) tokenCount(tokens int64) object { return object{"input_tokens": tokens} }

func (messages) failure(status int, message string) object {
	kinds := map[int]string{
		http.StatusBadRequest:      "invalid_request_error",
		http.StatusUnauthorized:    "authentication_error",
		http.StatusNotFound:        "not_found_error",
		http.StatusTooManyRequests: "rate_limit_error",
	}
	return object{"type": "error", "error": object{"type": cmp.Or(kinds[status], "api_error"), "message": message}}
}
