package provider

import (
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// A chatAssembler keeps what came before the first call apart from what came after, since the
// agent may have only the former.
type chatAssembler struct {
	before, after chatMessage
	calling       bool
	envelope      fieldSet // of the latest chunk that has usage, or else of the first
	usage         string
	reason        string
	// unfinished has the indexes of the choices that have begun and not finished.
	unfinished  map[int64]bool
	anyFinished bool
	tally
}

// The parts of a streamed message begin with the two of what came before its calls.
const chatLastEarlyPart = 1

func (Chat) newAssembler() assembler {
	return &chatAssembler{envelope: fieldSet{}, unfinished: map[int64]bool{}}
}

func (c *chatAssembler) add(chunk gjson.Result) Frame {
	frame := Frame{part: noPart}
	choices := chunk.Get("choices")
	usage := chunk.Get("usage")
	if usage.IsObject() && !choices.Get("0").Exists() {
		frame.Kind = UsageFrame
	}
	for choice := range elementsOf(choices) {
		if inner := choice.Get("usage"); inner.IsObject() && !usage.IsObject() { // Moonshot
			usage = inner
		}
		frame.Kind = max(frame.Kind, c.addChoice(choice))
	}
	if frame.Kind == ContentFrame && !c.calling {
		frame.part = chatLastEarlyPart
	}
	if groq := chunk.Get("x_groq.usage"); groq.IsObject() && !usage.IsObject() {
		usage = groq
	}
	// Some servers put a usage of zeros in every chunk.
	counted := usage.Get("prompt_tokens").Int()+usage.Get("completion_tokens").Int() > 0
	if usage.IsObject() && (c.usage == "" || counted) {
		c.usage = usage.Raw
		c.keep(chunk)
	} else if c.envelope.get("id").Str == "" {
		c.keep(chunk)
	}
	if counted || frame.Kind == ContentFrame || frame.Kind == CallFrame {
		c.usageIsFinal = counted && c.anyFinished && len(c.unfinished) == 0
	}
	return frame
}

// keep adds a chunk's own fields to the envelope, such as the model and the tier served.
func (c *chatAssembler) keep(chunk gjson.Result) {
	for name, value := range chunk.ForEach {
		if name.Str != "choices" && name.Str != "usage" && value.String() != "" {
			c.envelope.set(name.Str, value.Raw)
		}
	}
}

func (c *chatAssembler) addChoice(choice gjson.Result) FrameKind {
	delta := choice.Get("delta")
	kind := LeadFrame
	for name, value := range delta.ForEach {
		switch {
		case name.Str == "role" || value.String() == "" || value.Raw == "[]":
		case name.Str == "tool_calls" || name.Str == "function_call":
			kind = CallFrame
			for call := range elementsOf(value) {
				c.count(call, "function.name", "function.arguments", "custom.input", "arguments")
			}
		default:
			c.written += int64(len(value.Str))
			kind = max(kind, ContentFrame)
		}
	}
	index := choice.Get("index").Int()
	reason := choice.Get("finish_reason").Str
	if reason != "" {
		c.anyFinished = true
		delete(c.unfinished, index)
	} else if kind != LeadFrame && len(c.unfinished) < maxReplyParts {
		c.unfinished[index] = true
	}
	if index != 0 {
		return kind
	}
	c.calling = c.calling || kind == CallFrame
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

func (c *chatAssembler) reply() (string, []replyPart) {
	parts := append(c.before.wordParts(), c.after.wordParts()...)
	parts = append(parts, c.after.callParts()...)
	body := withString(c.envelope.String(), "object", "chat.completion")
	body = withRaw(body, "choices", jsonList([]string{jsonObject{"index": 0, "finish_reason": c.reason}.String()}))
	if c.usage != "" {
		body = withRaw(body, "usage", c.usage)
	}
	return body, parts
}

func (c *chatAssembler) finished() bool { return c.reason != "" }

// heartbeat is a comment, as providers of this API send, since it has no event for the purpose.
func (*chatAssembler) heartbeat(out *frameWriter, _ string) { out.WriteString(heartbeatComment) }

func (*chatAssembler) open(out *frameWriter, body string) {
	writeChatChunk(out, emptyChunk(body), `{"role":"assistant"}`, nil)
}

func (c *chatAssembler) end(out *frameWriter, body string, parts []replyPart, from int) {
	chunk := emptyChunk(body)
	spoke := false
	calls := 0
	for i, part := range parts {
		delta := part.raw
		if spoke && part.said.Text != "" {
			delta = withString(delta, "content", "\n\n"+part.said.Text)
		}
		spoke = spoke || part.said.Text != ""
		if gjson.Get(delta, "tool_calls").Exists() {
			delta = withRaw(delta, "tool_calls.0.index", strconv.Itoa(calls))
			calls++
		}
		if i >= from && delta != "{}" {
			writeChatChunk(out, chunk, delta, nil)
		}
	}
	writeChatChunk(out, chunk, "{}", gjson.Get(body, "choices.0.finish_reason").Str)
	if out.withUsage && gjson.Get(body, "usage").Exists() {
		out.data(withRaw(withString(body, "object", "chat.completion.chunk"), "choices", "[]"))
	}
	out.data("[DONE]")
}

// emptyChunk has the fields that every chunk of a reply repeats.
func emptyChunk(body string) string {
	return withRaw(withString(withoutField(body, "usage"), "object", "chat.completion.chunk"), "choices", "[]")
}

func writeChatChunk(out *frameWriter, chunk, delta string, reason any) {
	choice := jsonObject{"index": 0, "delta": jsontext.Value(delta), "finish_reason": reason}
	out.data(withRaw(chunk, "choices", jsonList([]string{choice.String()})))
}
