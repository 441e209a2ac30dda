package model

import (
	"cmp"
	"errors"
	"time"

	"github.com/tidwall/gjson"
)

// chat is OpenAI's Chat Completions.
type chat struct{}

func (chat) read(r *Request, body gjson.Result) error {
	r.Model = body.Get("model").String()
	r.Stream = body.Get("stream").Bool()
	r.MaxOutput = cmp.Or(body.Get("max_completion_tokens").Int(), body.Get("max_tokens").Int())
	r.Thinking = body.Get("reasoning_effort").Exists()
	for _, tool := range body.Get("tools").Array() {
		r.Tools = append(r.Tools, tool.Get("function.name").String())
	}
	r.ToolsOff = len(r.Tools) == 0 || body.Get("tool_choice").String() == "none"
	for _, message := range body.Get("messages").Array() {
		text := textOf(message.Get("content"))
		if message.Get("role").String() == "tool" {
			r.addResult(Result{CallID: message.Get("tool_call_id").String(), Text: text})
			continue
		}
		r.addText(openAIRole(message), text)
		for _, call := range message.Get("tool_calls").Array() {
			r.addCall(Call{
				ID:   call.Get("id").String(),
				Tool: call.Get("function.name").String(),
				Args: call.Get("function.arguments").String(),
			})
		}
	}
	switch {
	case len(r.History) == 0:
		return errors.New("messages must not be empty")
	case body.Get("stream_options").IsObject() && !r.Stream:
		return errors.New("stream_options is only allowed when stream is true")
	case body.Get("tool_choice").Type != gjson.Null && len(r.Tools) == 0:
		return errors.New("tool_choice is only allowed when tools are specified")
	case signsCalls(r.Model):
		return checkSignatures(body.Get("messages").Array())
	}
	return nil
}

func openAIRole(message gjson.Result) string {
	role := message.Get("role").String()
	if role == "developer" {
		return "system"
	}
	return role
}

func (c chat) whole(r *Request) object {
	message := object{"role": "assistant", "content": nil}
	if r.Reply.Text != "" {
		message["content"] = r.Reply.Text
	}
	var calls []object
	for i, call := range r.Reply.Calls {
		calls = append(calls, c.call(r, i, call.Args))
	}
	if calls != nil {
		message["tool_calls"] = calls
	}
	return object{
		"id":      newID("chatcmpl-"),
		"object":  "chat.completion",
		"created": time.Now().Unix(),
		"model":   r.Model,
		"choices": []object{{"index": 0, "message": message, "finish_reason": c.finishReason(r)}},
		"usage":   c.usage(r.Usage),
	}
}

func (chat) call(r *Request, i int, arguments string) object {
	call := r.Reply.Calls[i]
	written := object{"id": call.ID, "type": "function", "function": object{"name": call.Tool, "arguments": arguments}}
	if i == 0 && signsCalls(r.Model) {
		written["extra_content"] = signature()
	}
	return written
}

func (c chat) stream(r *Request, out *stream) {
	id := newID("chatcmpl-")
	created := time.Now().Unix()
	chunk := func(choices ...object) object {
		return object{"id": id, "object": "chat.completion.chunk", "created": created, "model": r.Model, "choices": choices}
	}
	send := func(delta object) {
		out.data(encode(chunk(object{"index": 0, "delta": delta, "finish_reason": nil})))
	}

	send(object{"role": "assistant", "content": ""})
	if r.Reply.Text != "" {
		for _, piece := range halves(r.Reply.Text) {
			send(object{"content": piece})
		}
	}
	for i, call := range r.Reply.Calls {
		send(object{"tool_calls": []object{with(c.call(r, i, ""), object{"index": i})}})
		for _, piece := range halves(call.Args) {
			send(object{"tool_calls": []object{{"index": i, "function": object{"arguments": piece}}}})
		}
	}
	out.data(encode(chunk(object{"index": 0, "delta": object{}, "finish_reason": c.finishReason(r)})))
	if gjson.Get(r.Body, "stream_options.include_usage").Bool() {
		last := chunk()
		last["usage"] = c.usage(r.Usage)
		out.data(encode(last))
	}
	out.data("[DONE]")
}

func (chat) finishReason(r *Request) string {
	switch {
	case r.Truncated():
		return "length"
	case len(r.Reply.Calls) > 0:
		return "tool_calls"
	}
	return "stop"
}

func (chat) usage(u Usage) object {
	return object{
		"prompt_tokens":             u.Prompt(),
		"completion_tokens":         u.Output,
		"total_tokens":              u.Prompt() + u.Output,
		"prompt_tokens_details":     object{"cached_tokens": u.CacheRead},
		"completion_tokens_details": object{"reasoning_tokens": u.Reasoning},
	}
}

func (chat) failure(status int, message string) object {
	kind := "invalid_request_error"
	if status >= 500 {
		kind = "server_error"
	}
	return object{"error": object{"message": message, "type": kind, "param": nil, "code": nil}}
}
