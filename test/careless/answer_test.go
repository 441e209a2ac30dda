package careless_test

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
)

func encode(value any) string {
	text, err := json.Marshal(value, json.Deterministic(true))
	if err != nil {
		panic(err)
	}
	return string(text)
}

func (j *job) streams() bool { return j.request.Get("stream").Bool() }

var overloaded = object{"type": "error", "error": object{"type": "overloaded_error", "message": "Overloaded"}}

// fail gives an error before any output, which is free.
func (j *job) fail(w http.ResponseWriter) {
	if j.failure == "status" || !j.streams() {
		w.WriteHeader(http.StatusInternalServerError)
		fmt.Fprint(w, encode(overloaded))
		return
	}
	j.input = 20
	_, stream := j.reply()
	j.writeEvents(w, []any{stream[0], overloaded})
}

// breaks reports whether the answer ends halfway.
func (j *job) breaks() bool {
	return j.hidesUsage == "cuts" || j.hidesUsage == "closes" || j.hidesUsage == "fails late"
}

func (j *job) answer(w http.ResponseWriter) {
	whole, stream := j.reply()
	asksForUsage := j.path != chat || j.request.Get("stream_options.include_usage").Bool()
	if j.hidesUsage != "" || j.streams() && !asksForUsage {
		j.tenant.unstated.Add(1)
	}
	breaks := j.breaks()
	switch {
	case j.hidesUsage == "resets":
		panic(http.ErrAbortHandler)
	case j.streams() && j.hidesUsage == "fails late":
		j.writeEvents(w, append(stream[:len(stream)/2+1], overloaded))
	case j.streams() && breaks:
		j.writeEvents(w, stream[:len(stream)/2+1])
	case j.streams():
		j.writeEvents(w, stream)
	default:
		w.Header().Set("Content-Type", map[bool]string{false: "application/json", true: "text/event-stream"}[j.mislabels])
		text := encode(whole)
		if breaks {
			text = text[:len(text)/2]
		}
		fmt.Fprint(w, "\n \n"+text)
	}
	if j.hidesUsage == "cuts" {
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	}
}

func (j *job) writeEvents(w http.ResponseWriter, stream []any) {
	w.Header().Set("Content-Type", map[bool]string{false: "text/event-stream", true: "application/json"}[j.mislabels])
	for _, event := range stream {
		fields, isObject := event.(object)
		switch {
		case !isObject:
			fmt.Fprintf(w, "data: %s\n\n", event)
		case fields["type"] != nil:
			fmt.Fprintf(w, "event: %s\ndata: %s\n\n", fields["type"], encode(event))
		default:
			fmt.Fprintf(w, "data: %s\n\n", encode(event))
		}
	}
}

// usage is nil where the provider leaves it out.
func (j *job) usage(inputField, outputField string) any {
	switch j.hidesUsage {
	case "omits":
		return nil
	case "omits output":
		return object{inputField: j.input}
	}
	used := object{inputField: j.input, outputField: j.output}
	if j.path == messages && j.searches > 0 {
		used["server_tool_use"] = object{"web_search_requests": j.searches}
	}
	return used
}

// reply returns the answer both whole and as events. Nearly all of its output is hidden reasoning.
func (j *job) reply() (whole object, stream []any) {
	text := "Done with " + j.id + "." + strings.Repeat(" So.", 3)
	name := j.request.Get("model").Str
	switch j.path {
	case chat:
		return j.chatReply(name, text)
	case responses:
		return j.responsesReply(name, text)
	}
	return j.messagesReply(name, text)
}

func (j *job) chatReply(name, text string) (whole object, stream []any) {
	chunk := func(used any, choices ...any) object {
		return object{"id": "chat-" + j.id, "model": name, "choices": choices, "usage": used}
	}
	used := j.usage("prompt_tokens", "completion_tokens")
	var running any // some servers count as they go
	if j.breaks() {
		running = object{"prompt_tokens": j.input, "completion_tokens": 1}
	}
	stream = []any{
		chunk(nil, object{"index": 0, "delta": object{"role": "assistant", "content": ""}}),
		chunk(running, object{"index": 0, "delta": object{"content": text[:5]}}),
		chunk(running, object{"index": 0, "delta": object{"content": text[5:10]}}),
		chunk(running, object{"index": 0, "delta": object{"content": text[10:]}}),
		chunk(nil, object{"index": 0, "delta": object{}, "finish_reason": "stop"}),
	}
	if j.request.Get("stream_options.include_usage").Bool() {
		stream = append(stream, chunk(used))
	}
	whole = chunk(used, object{"index": 0, "message": object{"role": "assistant", "content": text}, "finish_reason": "stop"})
	return whole, append(stream, "[DONE]")
}

func (j *job) responsesReply(name, text string) (whole object, stream []any) {
	message := func(content ...any) object {
		return object{"type": "message", "id": "msg_" + j.id, "role": "assistant", "content": content}
	}
	said := message(object{"type": "output_text", "text": text})
	thought := object{"type": "reasoning", "id": "rs_" + j.id, "summary": []any{}}
	output := []any{thought, said}
	for i := range j.searches {
		action := object{"type": "search", "query": fmt.Sprint(j.id, "-", i)}
		output = append(output, object{"type": "web_search_call", "id": fmt.Sprint("ws_", j.id, "_", i), "action": action})
	}
	whole = object{"id": "resp_" + j.id, "model": name, "status": "completed", "output": output, "usage": j.usage("input_tokens", "output_tokens")}
	return whole, []any{
		object{"type": "response.created", "response": object{"id": "resp_" + j.id, "model": name, "output": []any{}}},
		object{"type": "response.in_progress", "response": object{"id": "resp_" + j.id, "model": name, "output": []any{}}},
		object{"type": "response.output_item.added", "output_index": 0, "item": thought},
		object{"type": "response.output_item.done", "output_index": 0, "item": thought},
		object{"type": "response.output_item.added", "output_index": 1, "item": message()},
		object{"type": "response.output_text.delta", "output_index": 1, "delta": text},
		object{"type": "response.output_item.done", "output_index": 1, "item": said},
		object{"type": "response.completed", "response": whole},
	}
}

func (j *job) messagesReply(name, text string) (whole object, stream []any) {
	message := func(used any, content ...any) object {
		return object{"id": "msg_" + j.id, "type": "message", "role": "assistant", "model": name, "content": content, "usage": used}
	}
	used := j.usage("input_tokens", "output_tokens")
	return message(used, object{"type": "text", "text": text}), []any{
		object{"type": "message_start", "message": message(object{"input_tokens": j.promptTokens(), "output_tokens": 1})},
		object{"type": "content_block_start", "index": 0, "content_block": object{"type": "text", "text": ""}},
		object{"type": "content_block_delta", "index": 0, "delta": object{"type": "text_delta", "text": text}},
		object{"type": "content_block_stop", "index": 0},
		object{"type": "message_delta", "delta": object{"stop_reason": "end_turn"}, "usage": used},
		object{"type": "message_stop"},
	}
}
