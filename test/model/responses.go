package model

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// responses is OpenAI's Responses. Unless a request says store:false, it keeps each response and
// its items, so that later requests can name them instead of sending them.
type responses struct {
	mu       sync.Mutex
	answered map[string]*Request     // by the response's id
	items    map[string]gjson.Result // by the item's id
}

func newResponses() *responses {
	return &responses{answered: map[string]*Request{}, items: map[string]gjson.Result{}}
}

func (s *responses) read(r *Request, body gjson.Result) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.Model = body.Get("model").String()
	r.Stream = body.Get("stream").Bool()
	r.MaxOutput = body.Get("max_output_tokens").Int()
	r.Thinking = body.Get("reasoning").IsObject()
	for _, tool := range body.Get("tools").Array() {
		r.Tools = append(r.Tools, tool.Get("name").String())
	}
	for _, tool := range body.Get(`input.#(type=="additional_tools")#.tools|@flatten`).Array() {
		r.Tools = append(r.Tools, tool.Get("name").String())
	}
	r.ToolsOff = len(r.Tools) == 0 || body.Get("tool_choice").String() == "none"
	if r.MaxOutput > 0 && r.MaxOutput < 16 {
		return errors.New("max_output_tokens must be at least 16")
	}

	r.addText("system", body.Get("instructions").String())
	if id := body.Get("previous_response_id").String(); id != "" {
		previous, ok := s.answered[id]
		if !ok {
			return fmt.Errorf("previous response with id %q not found", id)
		}
		inherit(r, previous)
	}
	input := body.Get("input")
	if !input.IsArray() {
		r.addText("user", input.String())
		return nil
	}
	for _, item := range input.Array() {
		if item.Get("type").String() == "item_reference" {
			id := item.Get("id").String()
			item = s.items[id]
			if !item.Exists() {
				return fmt.Errorf("item with id %q not found", id)
			}
			r.storedTokens += tokensIn(item.Raw)
		}
		if err := checkOutput(item); err != nil {
			return err
		}
		readItem(r, item)
	}
	return checkNovel(input.Array())
}

// inherit adds an earlier request's history and its answer, but not its instructions.
func inherit(r, previous *Request) {
	history := previous.History
	if gjson.Get(previous.Body, "instructions").String() != "" {
		history = history[1:]
	}
	r.History = slices.Concat(r.History, history)
	r.addText("assistant", previous.Reply.Text)
	for _, call := range previous.Reply.Calls {
		r.addCall(call)
	}
	r.storedTokens = previous.Usage.Prompt() + previous.Usage.Output
}

func readItem(r *Request, item gjson.Result) {
	callID := item.Get("call_id").String()
	switch item.Get("type").String() {
	case "", "message":
		r.addText(openAIRole(item), textOf(item.Get("content")))
	case "function_call":
		r.addCall(Call{ID: callID, Tool: item.Get("name").String(), Args: item.Get("arguments").String()})
	case CustomCall, ComputerCall, ToolSearchCall, NovelCall:
		r.addCall(Call{ID: callID, Tool: item.Get("name").String(), Args: item.Get("input").String(), Kind: item.Get("type").String()})
	case "function_call_output", CustomCall + "_output", ComputerCall + "_output", "tool_search_output", NovelCall + "_output":
		r.addResult(Result{CallID: callID, Text: textOf(item.Get("output"))})
	}
}

func outputItems(r *Request) []object {
	var items []object
	if r.Thinking {
		items = append(items, object{
			"type": "reasoning", "id": newID("rs_"), "summary": []object{}, "encrypted_content": newID("sealed"),
		})
	}
	if r.Reply.Text != "" {
		items = append(items, object{
			"type": "message", "id": newID("msg_"), "status": "completed",
			"role": "assistant", "content": []object{outputText(r.Reply.Text)},
		})
	}
	for _, search := range r.Reply.Searches {
		action := object{"type": "search", "query": search.Query}
		items = append(items, object{"type": "web_search_call", "id": newID("ws_"), "status": "completed", "action": action})
	}
	if r.Reply.Novel {
		items = append(items, novelPart(r))
	}
	for _, call := range r.Reply.Calls {
		items = append(items, callItem(call))
	}
	return items
}

func callItem(call Call) object {
	item := object{"type": cmp.Or(call.Kind, "function_call"), "id": newID("fc_"), "status": "completed", "call_id": call.ID}
	switch call.Kind {
	case CustomCall:
		return with(item, object{"name": call.Tool, "input": call.Args})
	case ComputerCall:
		return with(item, object{"action": jsontext.Value(call.Args), "pending_safety_checks": []object{}})
	case ToolSearchCall:
		return with(item, object{"arguments": jsontext.Value(call.Args), "execution": "client"})
	case NovelCall:
		return with(item, object{"action": jsontext.Value(call.Args)})
	}
	return with(item, object{"name": call.Tool, "arguments": call.Args})
}

func outputText(text string) object {
	return object{"type": "output_text", "text": text, "annotations": []object{}, "logprobs": []object{}}
}

func (s *responses) whole(r *Request) object {
	id := newID("resp_")
	items := outputItems(r)
	if gjson.Get(r.Body, "store").Type != gjson.False {
		s.store(id, r, items)
	}
	now := time.Now().Unix()
	response := object{
		"id": id, "object": "response", "model": r.Model, "output": items,
		"status": "completed", "created_at": now, "completed_at": now, "error": nil, "incomplete_details": nil,
		"instructions": nil, "metadata": object{}, "tools": []object{}, "tool_choice": "auto", "parallel_tool_calls": true,
		"temperature": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0, "service_tier": "default",
		"usage": object{
			"input_tokens":          r.Usage.Prompt(),
			"output_tokens":         r.Usage.Output,
			"total_tokens":          r.Usage.Prompt() + r.Usage.Output,
			"input_tokens_details":  object{"cached_tokens": r.Usage.CacheRead},
			"output_tokens_details": object{"reasoning_tokens": r.Usage.Reasoning},
		},
	}
	if r.Truncated() {
		response["status"] = "incomplete"
		response["incomplete_details"] = object{"reason": "max_output_tokens"}
	}
	return response
}

func (s *responses) store(id string, r *Request, items []object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answered[id] = r
	for _, item := range items {
		s.items[item["id"].(string)] = gjson.Parse(encode(item))
	}
}

func (s *responses) stream(r *Request, out *stream) {
	sequence := 0
	send := func(name string, fields object) {
		fields["sequence_number"] = sequence
		sequence++
		out.event("response."+name, fields)
	}
	response := s.whole(r)
	begun := with(response, object{
		"status": "in_progress", "output": []object{}, "usage": nil, "completed_at": nil, "incomplete_details": nil,
	})
	send("created", object{"response": begun})
	send("in_progress", object{"response": begun})
	for i, item := range response["output"].([]object) {
		streamItem(r, item, func(name string, fields object) {
			send(name, with(fields, object{"output_index": i}))
		})
	}
	send(response["status"].(string), object{"response": response})
}

func streamItem(r *Request, item object, send func(name string, fields object)) {
	switch item["type"] {
	case "message":
		part := object{"item_id": item["id"], "content_index": 0}
		send("output_item.added", object{"item": with(item, object{"status": "in_progress", "content": []object{}})})
		send("content_part.added", with(part, object{"part": outputText("")}))
		for _, piece := range halves(r.Reply.Text) {
			send("output_text.delta", with(part, object{"delta": piece, "logprobs": []object{}}))
		}
		send("output_text.done", with(part, object{"text": r.Reply.Text, "logprobs": []object{}}))
		send("content_part.done", with(part, object{"part": outputText(r.Reply.Text)}))
	case "function_call":
		arguments := item["arguments"].(string)
		send("output_item.added", object{"item": with(item, object{"status": "in_progress", "arguments": ""})})
		for _, piece := range halves(arguments) {
			send("function_call_arguments.delta", object{"item_id": item["id"], "delta": piece})
		}
		send("function_call_arguments.done", object{"item_id": item["id"], "name": item["name"], "arguments": arguments})
	default:
		send("output_item.added", object{"item": item})
	}
	send("output_item.done", object{"item": item})
}

// with returns a copy of base in which the given fields are set.
func with(base, fields object) object {
	merged := maps.Clone(base)
	maps.Copy(merged, fields)
	return merged
}

func (*responses) tokenCount(tokens int64) object {
	return object{"object": "response.input_tokens", "input_tokens": tokens}
}

func (*responses) failure(status int, message string) object { return chat{}.failure(status, message) }
