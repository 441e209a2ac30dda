package provider

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

type responsesAssembler struct {
	response string
	ended    bool
	items    []*streamedItem
	tally
}

type streamedItem struct {
	raw   string // as it was added, until it is done
	index string
	kind  FrameKind
	done  bool
}

func (Responses) newAssembler() assembler { return &responsesAssembler{response: "{}"} }

func (r *responsesAssembler) add(event gjson.Result) Frame {
	name := event.Get("type").Str
	if response := event.Get("response"); response.IsObject() {
		return r.addResponse(name, response)
	}
	if name == "response.output_item.added" || name == "response.output_item.done" {
		r.addItem(event)
	}
	if strings.HasSuffix(name, ".delta") {
		r.count(event, "delta")
	}
	at := r.find(event)
	if at < 0 { // even an error is not the last event: response.failed follows it
		return Frame{part: noPart}
	}
	return Frame{Kind: r.items[at].kind, part: at}
}

func (r *responsesAssembler) addResponse(name string, response gjson.Result) Frame {
	r.response = response.Raw
	frame := Frame{Last: true, part: noPart}
	switch name {
	case "response.failed":
		frame.Kind = FailureFrame
	case "response.completed", "response.incomplete", "response.done":
	default:
		return Frame{Kind: LeadFrame, Opens: name == "response.created", part: noPart}
	}
	r.ended = true
	r.usageIsFinal = response.Get("usage").IsObject()
	return frame
}

// find returns the index of the item that an event belongs to, or -1. Some servers number no
// item, and then send them one after another.
func (r *responsesAssembler) find(event gjson.Result) int {
	index := event.Get("output_index").Raw
	if index == "" && !strings.HasPrefix(event.Get("type").Str, "response.") {
		return -1
	}
	at := len(r.items) - 1
	for at >= 0 && index != "" && r.items[at].index != index {
		at--
	}
	return at
}

func (r *responsesAssembler) addItem(event gjson.Result) {
	raw := event.Get("item")
	if !raw.IsObject() {
		return
	}
	item := &streamedItem{
		raw:   raw.Raw,
		index: event.Get("output_index").Raw,
		kind:  itemPart(raw.Raw).frameKind(),
		done:  event.Get("type").Str == "response.output_item.done",
	}
	at := r.find(event)
	switch {
	case at >= 0 && (item.index != "" || sameItem(r.items[at].raw, raw)):
		r.items[at] = item
	case len(r.items) < maxReplyParts:
		r.items = append(r.items, item)
	}
}

func sameItem(known string, item gjson.Result) bool {
	for _, field := range [...]string{"type", "id", "call_id"} {
		if gjson.Get(known, field).Str != item.Get(field).Str {
			return false
		}
	}
	return true
}

// reply prefers the last event's output, which some servers leave empty.
func (r *responsesAssembler) reply() (string, []replyPart) {
	parts := Responses{}.split(gjson.Parse(r.response))
	if len(parts) >= len(r.items) && !r.renames(parts) {
		return r.response, parts
	}
	parts = nil
	for _, item := range r.items {
		parts = append(parts, itemPart(item.raw))
	}
	return Responses{}.join(r.response, parts), parts
}

// renames reports whether the last event gives calls other ids than they had as items, as vLLM's
// does. The items' ids count, unless the provider keeps the response under the others.
func (r *responsesAssembler) renames(output []replyPart) bool {
	if len(output) != len(r.items) || gjson.Get(r.response, "store").Bool() {
		return false
	}
	renamed := false
	for i, item := range r.items {
		if !item.done {
			return false
		}
		renamed = renamed || gjson.Get(item.raw, "call_id").Str != gjson.Get(output[i].raw, "call_id").Str
	}
	return renamed
}

// heartbeat says again that the response is in progress, since Codex does not count comments.
// SDKs refuse any event before the one that opens the stream.
func (*responsesAssembler) heartbeat(out *frameWriter, opening string) {
	if opening == "" {
		out.WriteString(heartbeatComment)
		return
	}
	out.numbered("response.in_progress", jsonObject{"response": jsontext.Value(gjson.Get(opening, "response").Raw)})
}

func (r *responsesAssembler) finished() bool { return r.ended }

func (*responsesAssembler) open(out *frameWriter, body string) {
	response := withString(withRaw(withRaw(body, "output", "[]"), "usage", "null"), "status", "in_progress")
	out.numbered("response.created", jsonObject{"response": jsontext.Value(response)})
	out.numbered("response.in_progress", jsonObject{"response": jsontext.Value(response)})
}

func (*responsesAssembler) end(out *frameWriter, body string, parts []replyPart, from int) {
	for i := from; i < len(parts); i++ {
		writeItem(out, i, gjson.Parse(parts[i].raw))
	}
	name := "response.completed"
	if gjson.Get(body, "status").Str == "incomplete" {
		name = "response.incomplete"
	}
	out.numbered(name, jsonObject{"response": jsontext.Value(body)})
}

func (w *frameWriter) numbered(name string, fields jsonObject) {
	fields["sequence_number"] = w.sequence
	w.sequence++
	w.event(name, fields)
}

// An itemWriter writes an event about one item.
type itemWriter func(name string, fields jsonObject)

// writeItem adds an item empty and sends its content as deltas, as SDKs expect.
func writeItem(out *frameWriter, index int, item gjson.Result) {
	add := func(field, empty string) {
		added := item.Raw
		if field != "" {
			added = withRaw(added, field, empty)
		}
		if item.Get("status").Exists() {
			added = withString(added, "status", "in_progress")
		}
		out.numbered("response.output_item.added", jsonObject{"output_index": index, "item": jsontext.Value(added)})
	}
	id := item.Get("id").Str
	write := func(name string, fields jsonObject) {
		fields["output_index"] = index
		fields["item_id"] = id
		out.numbered("response."+name, fields)
	}
	switch item.Get("type").Str {
	case "message":
		add("content", "[]")
		writeTexts(write, item.Get("content"), "content_part", "content_index", "output_text")
	case "reasoning":
		add("summary", "[]")
		writeTexts(write, item.Get("summary"), "reasoning_summary_part", "summary_index", "reasoning_summary_text")
	case "function_call":
		add("arguments", `""`)
		write("function_call_arguments.delta", jsonObject{"delta": item.Get("arguments").Str})
		write("function_call_arguments.done", jsonObject{"arguments": item.Get("arguments").Str, "name": item.Get("name").Str})
	case "custom_tool_call":
		add("input", `""`)
		write("custom_tool_call_input.delta", jsonObject{"delta": item.Get("input").Str})
		write("custom_tool_call_input.done", jsonObject{"input": item.Get("input").Str})
	default:
		add("", "")
	}
	out.numbered("response.output_item.done", jsonObject{"output_index": index, "item": jsontext.Value(item.Raw)})
}

func writeTexts(write itemWriter, parts gjson.Result, partEvent, indexField, textEvent string) {
	for i, part := range slices.Collect(firstElementsOf(parts)) {
		text := part.Get("text")
		if text.Exists() {
			write(partEvent+".added", jsonObject{indexField: i, "part": jsontext.Value(withString(part.Raw, "text", ""))})
			write(textEvent+".delta", jsonObject{indexField: i, "delta": text.Str, "logprobs": []string{}})
			write(textEvent+".done", jsonObject{indexField: i, "text": text.Str, "logprobs": []string{}})
		} else {
			write(partEvent+".added", jsonObject{indexField: i, "part": jsontext.Value(part.Raw)})
		}
		write(partEvent+".done", jsonObject{indexField: i, "part": jsontext.Value(part.Raw)})
	}
}
