package chat

import (
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// A chatAssembler keeps what came before the first call apart from what came after, since the
// agent may have only the former.
type chatAssembler struct {
	before, after chatMessage
	calling       bool
	envelope      rawjson.Fields // of the latest chunk that has usage, or else of the first
	usage         string
	reason        string
	// unfinished has the indexes of the choices that have begun and not finished.
	unfinished  map[int64]bool
	anyFinished bool
	wire.Tally
}

// The parts of a streamed message begin with the two of what came before its calls.
const chatLastEarlyPart = 1

func (API) NewAssembler() wire.Assembler {
	return &chatAssembler{envelope: rawjson.Fields{}, unfinished: map[int64]bool{}}
}

func (c *chatAssembler) Add(chunk gjson.Result) wire.Frame {
	frame := wire.Frame{Part: wire.NoPart}
	choices := chunk.Get("choices")
	usage := chunk.Get("usage")
	if usage.IsObject() && !choices.Get("0").Exists() {
		frame.Kind = wire.UsageFrame
	}
	for choice := range rawjson.Elements(choices) {
		if inner := choice.Get("usage"); inner.IsObject() && !usage.IsObject() { // Moonshot
			usage = inner
		}
		frame.Kind = max(frame.Kind, c.addChoice(choice))
	}
	if frame.Kind == wire.ContentFrame && !c.calling {
		frame.Part = chatLastEarlyPart
	}
	if groq := chunk.Get("x_groq.usage"); groq.IsObject() && !usage.IsObject() {
		usage = groq
	}
	// Some servers put a usage of zeros in every chunk.
	counted := usage.Get("prompt_tokens").Int()+usage.Get("completion_tokens").Int() > 0
	if usage.IsObject() && (c.usage == "" || counted) {
		c.usage = usage.Raw
		c.keep(chunk)
	} else if c.envelope.Get("id").Str == "" {
		c.keep(chunk)
	}
	if counted || frame.Kind == wire.ContentFrame || frame.Kind == wire.CallFrame {
		c.UsageIsFinal = counted && c.anyFinished && len(c.unfinished) == 0
	}
	if !usage.IsObject() && !choices.Get("1").Exists() {
		c.notePiece(choices.Get("0"))
	}
	return frame
}

// notePiece looks whether a choice did nothing but add to a text, or to a call's arguments.
func (c *chatAssembler) notePiece(choice gjson.Result) {
	if choice.Get("index").Int() != 0 || choice.Get("finish_reason").Str != "" {
		return
	}
	message := &c.before
	if c.calling {
		message = &c.after
	}
	sole := rawjson.Sole(choice.Get("delta"), "role")
	if sole.Name != "tool_calls" {
		if text := message.texts[sole.Name]; text != nil {
			c.OnlyAdds(sole.Value, text)
		}
		return
	}
	fragment := sole.Value.Get("0")
	function := rawjson.Sole(fragment, "index", "id", "type")
	arguments := rawjson.Sole(function.Value)
	if sole.Value.Get("1").Exists() || function.Name != "function" || arguments.Name != "arguments" {
		return
	}
	if call := continuedBy(fragment, message.calls); call != nil {
		c.OnlyAdds(arguments.Value, &call.arguments)
	}
}

// keep adds a chunk's own fields to the envelope, such as the model and the tier served.
func (c *chatAssembler) keep(chunk gjson.Result) {
	for name, value := range chunk.ForEach {
		if name.Str != "choices" && name.Str != "usage" && value.String() != "" {
			c.envelope.Set(name.Str, value.Raw)
		}
	}
}

func (c *chatAssembler) addChoice(choice gjson.Result) wire.FrameKind {
	delta := choice.Get("delta")
	kind := wire.LeadFrame
	for name, value := range delta.ForEach {
		switch {
		case name.Str == "role" || value.String() == "" || value.Raw == "[]":
		case name.Str == "tool_calls" || name.Str == "function_call":
			kind = wire.CallFrame
			for call := range rawjson.Elements(value) {
				c.Count(call, "function.name", "function.arguments", "custom.input", "arguments")
			}
		default:
			c.Written += int64(len(value.Str))
			kind = max(kind, wire.ContentFrame)
		}
	}
	index := choice.Get("index").Int()
	reason := choice.Get("finish_reason").Str
	if reason != "" {
		c.anyFinished = true
		delete(c.unfinished, index)
	} else if kind != wire.LeadFrame && len(c.unfinished) < wire.MaxParts {
		c.unfinished[index] = true
	}
	if index != 0 {
		return kind
	}
	c.calling = c.calling || kind == wire.CallFrame
	if c.calling {
		c.after.add(delta, true)
	} else {
		c.before.add(delta, true)
	}
	if reason != "" {
		c.reason = reason
	}
	return kind
}

func (c *chatAssembler) Reply() (string, []wire.Part) {
	parts := append(c.before.wordParts(), c.after.wordParts()...)
	parts = append(parts, c.after.callParts()...)
	body := rawjson.WithString(c.envelope.String(), "object", "chat.completion")
	body = rawjson.With(body, "choices", rawjson.List([]string{rawjson.Object{"index": 0, "finish_reason": c.reason}.String()}))
	if c.usage != "" {
		body = rawjson.With(body, "usage", c.usage)
	}
	return body, parts
}

func (c *chatAssembler) Finished() bool { return c.reason != "" }

// Heartbeat is a comment, as providers of this API send, since it has no event for the purpose.
func (*chatAssembler) Heartbeat(out *wire.FrameWriter, _ string) {
	out.WriteString(wire.HeartbeatComment)
}

func (*chatAssembler) Open(out *wire.FrameWriter, body string) {
	writeChatChunk(out, emptyChunk(body), `{"role":"assistant"}`, nil)
}

func (c *chatAssembler) End(out *wire.FrameWriter, body string, parts []wire.Part, from int) {
	chunk := emptyChunk(body)
	spoke := false
	calls := 0
	for i, part := range parts {
		delta := part.Raw
		if spoke && part.Said.Text != "" {
			delta = rawjson.WithString(delta, "content", "\n\n"+part.Said.Text)
		}
		spoke = spoke || part.Said.Text != ""
		if gjson.Get(delta, "tool_calls").Exists() {
			delta = rawjson.With(delta, "tool_calls.0.index", strconv.Itoa(calls))
			calls++
		}
		if i >= from && delta != "{}" {
			writeChatChunk(out, chunk, delta, nil)
		}
	}
	writeChatChunk(out, chunk, "{}", gjson.Get(body, "choices.0.finish_reason").Str)
	if out.WithUsage && gjson.Get(body, "usage").Exists() {
		out.Data(rawjson.With(rawjson.WithString(body, "object", "chat.completion.chunk"), "choices", "[]"))
	}
	out.Data("[DONE]")
}

// emptyChunk has the fields that every chunk of a reply repeats.
func emptyChunk(body string) string {
	return rawjson.With(rawjson.WithString(rawjson.Without(body, "usage"), "object", "chat.completion.chunk"), "choices", "[]")
}

func writeChatChunk(out *wire.FrameWriter, chunk, delta string, reason any) {
	choice := rawjson.Object{"index": 0, "delta": jsontext.Value(delta), "finish_reason": reason}
	out.Data(rawjson.With(chunk, "choices", rawjson.List([]string{choice.String()})))
}
