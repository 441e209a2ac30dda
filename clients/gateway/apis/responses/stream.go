package responses

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events/provider/rawjson"
)

type responsesAssembler struct {
	response string
	ended    bool
	items    []*streamedItem
	wire.Tally
}

type streamedItem struct {
	raw   string // as it was added, until it is done
	index string
	kind  wire.FrameKind
	done  bool
}

func (API) NewAssembler() wire.Assembler { return &responsesAssembler{response: "{}"} }

func (r *responsesAssembler) Add(event gjson.Result) wire.Frame {
	name := event.Get("type").Str
	if response := event.Get("response"); response.IsObject() {
		return r.addResponse(name, response)
	}
	if name == "response.output_item.added" || name == "response.output_item.done" {
		r.addItem(event)
	}
	if strings.HasSuffix(name, ".delta") {
		r.Count(event, "delta")
		r.OnlyAdds(event.Get("delta"), nil)
	}
	at := r.find(event)
	if at < 0 { // even an error is not the last event: response.failed follows it
		return wire.Frame{Part: wire.NoPart}
	}
	return wire.Frame{Kind: r.items[at].kind, Part: at}
}

func (r *responsesAssembler) addResponse(name string, response gjson.Result) wire.Frame {
	r.response = response.Raw
	frame := wire.Frame{Last: true, Part: wire.NoPart}
	switch name {
	case "response.failed":
		frame.Kind = wire.FailureFrame
	case "response.completed", "response.incomplete", "response.done":
	default:
		return wire.Frame{Kind: wire.LeadFrame, Opens: name == "response.created", Part: wire.NoPart}
	}
	r.ended = true
	r.UsageIsFinal = response.Get("usage").IsObject()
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
		kind:  itemPart(raw.Raw).FrameKind(),
		done:  event.Get("type").Str == "response.output_item.done",
	}
	at := r.find(event)
	switch {
	case at >= 0 && (item.index != "" || sameItem(r.items[at].raw, raw)):
		r.items[at] = item
	case len(r.items) < wire.MaxParts:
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

// Reply prefers the last event's output, which some servers leave empty.
func (r *responsesAssembler) Reply() (string, []wire.Part) {
	parts := API{}.Split(gjson.Parse(r.response))
	if len(parts) >= len(r.items) && !r.renames(parts) {
		return r.response, parts
	}
	parts = nil
	for _, item := range r.items {
		parts = append(parts, itemPart(item.raw))
	}
	return API{}.Join(r.response, parts), parts
}

// renames reports whether the last event gives calls other ids than they had as items, as vLLM's
// does. The items' ids count, unless the provider keeps the response under the others.
func (r *responsesAssembler) renames(output []wire.Part) bool {
	if len(output) != len(r.items) || gjson.Get(r.response, "store").Bool() {
		return false
	}
	renamed := false
	for i, item := range r.items {
		if !item.done {
			return false
		}
		renamed = renamed || gjson.Get(item.raw, "call_id").Str != gjson.Get(output[i].Raw, "call_id").Str
	}
	return renamed
}

// Heartbeat says again that the response is in progress, since Codex does not count comments.
// SDKs refuse any event before the one that opens the stream.
func (*responsesAssembler) Heartbeat(out *wire.FrameWriter, opening string) {
	if opening == "" {
		out.WriteString(wire.HeartbeatComment)
		return
	}
	writeNumbered(out, "response.in_progress", rawjson.Object{"response": jsontext.Value(gjson.Get(opening, "response").Raw)})
}

func (r *responsesAssembler) Finished() bool { return r.ended }

func (*responsesAssembler) Open(out *wire.FrameWriter, body string) {
	response := rawjson.WithString(rawjson.With(rawjson.With(body, "output", "[]"), "usage", "null"), "status", "in_progress")
	writeNumbered(out, "response.created", rawjson.Object{"response": jsontext.Value(response)})
	writeNumbered(out, "response.in_progress", rawjson.Object{"response": jsontext.Value(response)})
}

func (*responsesAssembler) End(out *wire.FrameWriter, body string, parts []wire.Part, from int) {
	for i := from; i < len(parts); i++ {
		writeItem(out, i, gjson.Parse(parts[i].Raw))
	}
	name := "response.completed"
	if gjson.Get(body, "status").Str == "incomplete" {
		name = "response.incomplete"
	}
	writeNumbered(out, name, rawjson.Object{"response": jsontext.Value(body)})
}

func writeNumbered(w *wire.FrameWriter, name string, fields rawjson.Object) {
	fields["sequence_number"] = w.Sequence
	w.Sequence++
	w.Event(name, fields)
}

// An itemWriter writes an event about one item.
type itemWriter func(name string, fields rawjson.Object)

// writeItem adds an item empty and sends its content as deltas, as SDKs expect.
func writeItem(out *wire.FrameWriter, index int, item gjson.Result) {
	add := func(field, empty string) {
		added := item.Raw
		if field != "" {
			added = rawjson.With(added, field, empty)
		}
		if item.Get("status").Exists() {
			added = rawjson.WithString(added, "status", "in_progress")
		}
		writeNumbered(out, "response.output_item.added", rawjson.Object{"output_index": index, "item": jsontext.Value(added)})
	}
	id := item.Get("id").Str
	write := func(name string, fields rawjson.Object) {
		fields["output_index"] = index
		fields["item_id"] = id
		writeNumbered(out, "response."+name, fields)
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
		write("function_call_arguments.delta", rawjson.Object{"delta": item.Get("arguments").Str})
		write("function_call_arguments.done", rawjson.Object{"arguments": item.Get("arguments").Str, "name": item.Get("name").Str})
	case "custom_tool_call":
		add("input", `""`)
		write("custom_tool_call_input.delta", rawjson.Object{"delta": item.Get("input").Str})
		write("custom_tool_call_input.done", rawjson.Object{"input": item.Get("input").Str})
	default:
		add("", "")
	}
	writeNumbered(out, "response.output_item.done", rawjson.Object{"output_index": index, "item": jsontext.Value(item.Raw)})
}

func writeTexts(write itemWriter, parts gjson.Result, partEvent, indexField, textEvent string) {
	for i, part := range slices.Collect(rawjson.FirstElements(parts)) {
		text := part.Get("text")
		if text.Exists() {
			write(partEvent+".added", rawjson.Object{indexField: i, "part": jsontext.Value(rawjson.WithString(part.Raw, "text", ""))})
			write(textEvent+".delta", rawjson.Object{indexField: i, "delta": text.Str, "logprobs": []string{}})
			write(textEvent+".done", rawjson.Object{indexField: i, "text": text.Str, "logprobs": []string{}})
		} else {
			write(partEvent+".added", rawjson.Object{indexField: i, "part": jsontext.Value(part.Raw)})
		}
		write(partEvent+".done", rawjson.Object{indexField: i, "part": jsontext.Value(part.Raw)})
	}
}
