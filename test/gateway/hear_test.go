package gateway_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	"github.com/tmaxmax/go-sse"

	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/rig"
)

// These read replies as strictly as any SDK does, and share no code with the gateway.

// heard is a reply, and the entries that it adds to a history.
type heard struct {
	id      string
	text    string
	calls   []model.Call
	entries []string
}

func hear(t testing.TB, w wire, body string) heard {
	t.Helper()
	demand := func(holds bool, what string) {
		t.Helper()
		if !holds {
			t.Fatalf("%s, in:\n%s", what, body)
		}
	}
	whole := body
	if w.stream {
		var data []gjson.Result
		for event, err := range sse.Read(strings.NewReader(body), nil) {
			rig.Must(t, err)
			demand(event.Data == "[DONE]" || gjson.Valid(event.Data) && event.Type == gjson.Get(event.Data, "type").Str, "an event is malformed")
			data = append(data, gjson.Parse(event.Data))
		}
		assemble := map[model.API]assembly{model.Chat: assembleChat, model.Messages: assembleMessages, model.Responses: assembleResponses, model.Gemini: assembleGemini}
		demand(w.api != model.Gemini || !strings.Contains("\n"+body, "\n:"), "the stream has a comment")
		whole = assemble[w.api](data, demand)
	}
	demand(gjson.Valid(whole), "the reply is not JSON")
	reply := gjson.Parse(whole)
	h := heard{id: reply.Get("id").Str}
	switch w.api {
	case model.Chat:
		message := reply.Get("choices.0.message")
		h.text = message.Get("content").Str
		h.entries = []string{message.Raw}
		for _, call := range message.Get("tool_calls").Array() {
			h.calls = append(h.calls, model.Call{ID: call.Get("id").Str, Tool: call.Get("function.name").Str, Args: call.Get("function.arguments").Str})
		}
		demand((reply.Get("choices.0.finish_reason").Str == "tool_calls") == (len(h.calls) > 0), "finish_reason does not fit the calls")
	case model.Gemini:
		content := reply.Get("candidates.0.content")
		h.entries = []string{content.Raw}
		for _, part := range content.Get("parts").Array() {
			if !part.Get("thought").Bool() {
				h.text += part.Get("text").Str
			}
			if call := part.Get("functionCall"); call.Exists() {
				h.calls = append(h.calls, model.Call{Tool: call.Get("name").Str, Args: call.Get("args").Raw})
			}
		}
		demand(reply.Get("candidates.0.finishReason").Str != "" && content.Get("parts.0").Exists(), "the reply is empty or unfinished")
	case model.Messages:
		h.entries = []string{`{"role":"assistant","content":` + reply.Get("content").Raw + `}`}
		for _, block := range reply.Get("content").Array() {
			h.text += block.Get("text").Str
			if block.Get("type").Str == "tool_use" {
				h.calls = append(h.calls, model.Call{ID: block.Get("id").Str, Tool: block.Get("name").Str, Args: block.Get("input").Raw})
			}
		}
		demand((reply.Get("stop_reason").Str == "tool_use") == (len(h.calls) > 0), "stop_reason does not fit the calls")
	default:
		last := ""
		for _, item := range reply.Get("output").Array() {
			demand(last != "reasoning" || item.Get("type").Str != "reasoning", "reasoning leads to nothing")
			last = item.Get("type").Str
			h.entries = append(h.entries, item.Raw)
			h.text += item.Get("content.0.text").Str
			if item.Get("call_id").Exists() {
				args := item.Get("[arguments,input,action].0").String()
				h.calls = append(h.calls, model.Call{ID: item.Get("call_id").Str, Tool: item.Get("name").Str, Args: args, Kind: last})
			}
		}
		demand(last != "reasoning", "reasoning leads to nothing")
	}
	return h
}

// An assembly adds a stream's events up to a whole reply.
type assembly func(data []gjson.Result, demand func(holds bool, what string)) string

func setRaw(object, path, raw string) string {
	edited, _ := sjson.SetRaw(object, path, raw)
	return edited
}

func extend(object, path, text string) string {
	edited, _ := sjson.Set(object, path, gjson.Get(object, path).Str+text)
	return edited
}

func assembleChat(data []gjson.Result, demand func(bool, string)) string {
	demand(len(data) > 1 && data[len(data)-1].Raw == "[DONE]", "the stream has no end")
	demand(data[0].Get("choices.0.delta.role").Str == "assistant", "the stream has no start")
	message := `{"role":"assistant"}`
	reason := ""
	for _, chunk := range data[:len(data)-1] {
		demand(reason == "" && chunk.Get("id").Str == data[0].Get("id").Str, "a chunk is not of this reply")
		demand(chunk.Get("choices.#").Int() == 1, "a chunk has no choice, though no usage was asked for")
		if text := chunk.Get("choices.0.delta.content").Str; text != "" {
			message = extend(message, "content", text)
		}
		for _, piece := range chunk.Get("choices.0.delta.tool_calls").Array() {
			path := "tool_calls." + piece.Get("index").Raw
			if piece.Get("id").Exists() {
				demand(piece.Get("index").Int() == gjson.Get(message, "tool_calls.#").Int(), "a call's index is out of order")
				message = setRaw(message, path, piece.Raw)
			} else {
				message = extend(message, path+".function.arguments", piece.Get("function.arguments").Str)
			}
		}
		reason = chunk.Get("choices.0.finish_reason").Str
	}
	demand(reason != "", "the stream has no finish_reason")
	return fmt.Sprintf(`{"choices":[{"message":%s,"finish_reason":%q}]}`, message, reason)
}

func assembleMessages(data []gjson.Result, demand func(bool, string)) string {
	demand(len(data) > 2 && data[0].Get("type").Str == "message_start", "the stream has no start")
	demand(data[len(data)-1].Get("type").Str == "message_stop", "the stream has no end")
	message := data[0].Get("message").Raw
	var block, input string
	for _, event := range data[1 : len(data)-1] {
		if index := event.Get("index"); index.Exists() {
			demand(index.Int() == gjson.Get(message, "content.#").Int(), "a block's index is out of order")
		}
		switch kind := event.Get("type").Str; kind {
		case "content_block_start":
			demand(block == "", "a block starts inside another")
			block = event.Get("content_block").Raw
			input = ""
		case "content_block_delta":
			input += event.Get("delta.partial_json").Str
			if field := strings.TrimSuffix(event.Get("delta.type").Str, "_delta"); field != "input_json" {
				block = extend(block, field, event.Get("delta."+field).Str)
			}
		case "content_block_stop":
			if input != "" {
				block = setRaw(block, "input", input)
			}
			message = setRaw(message, "content.-1", block)
			block = ""
		case "message_delta":
			demand(block == "" && event.Get("usage.output_tokens").Int() > 0, "the message ends badly")
			message = setRaw(message, "stop_reason", event.Get("delta.stop_reason").Raw)
		default:
			demand(kind == "ping", "an event is out of place")
		}
	}
	return message
}

func assembleResponses(data []gjson.Result, demand func(bool, string)) string {
	demand(len(data) > 1 && data[0].Get("type").Str == "response.created", "the stream has no start")
	last := data[len(data)-1]
	demand(last.Get("type").Str == "response.completed", "the stream has no end")
	demand(last.Get("response.id").Str == data[0].Get("response.id").Str, "the reply's id changes")
	var done []string
	deltas := ""
	for i, event := range data {
		demand(event.Get("sequence_number").Int() == int64(i), "a sequence number is out of order")
		if index := event.Get("output_index"); index.Exists() {
			demand(index.Int() == int64(len(done)), "an item's index is out of order")
		}
		deltas += event.Get("delta").Str
		if event.Get("type").Str == "response.output_item.done" {
			item := event.Get("item")
			whole := item.Get("arguments").Str + item.Get("input").Str + item.Get("content.0.text").Str
			demand(deltas == whole || deltas == "" && item.Get("input").Exists(), "an item differs from its deltas")
			done = append(done, item.Get("id").Raw)
			deltas = ""
		}
	}
	demand(last.Get("response.output.#.id").Raw == "["+strings.Join(done, ",")+"]", "the output differs from the items")
	return last.Get("response").Raw
}

func assembleGemini(data []gjson.Result, demand func(bool, string)) string {
	var parts []string
	reason := ""
	for _, event := range data {
		demand(reason == "", "an event follows the last")
		for _, part := range event.Get("candidates.0.content.parts").Array() {
			parts = append(parts, part.Raw)
		}
		reason = event.Get("candidates.0.finishReason").Str
	}
	return fmt.Sprintf(`{"candidates":[{"content":{"role":"model","parts":[%s]},"finishReason":%q}]}`, strings.Join(parts, ","), reason)
}
