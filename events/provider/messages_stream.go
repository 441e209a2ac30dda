package provider

import (
	"cmp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

type messagesAssembler struct {
	message string // without its content
	blocks  []*streamedBlock
	stopped bool
}

type streamedBlock struct {
	pieced
	kind  FrameKind
	input strings.Builder
}

func (Messages) newAssembler() assembler { return &messagesAssembler{message: "{}"} }

func (m *messagesAssembler) add(event gjson.Result) Frame {
	switch event.Get("type").Str {
	case "message_start":
		if message := event.Get("message"); message.IsObject() {
			m.message = message.Raw
		}
		return Frame{Kind: LeadFrame, part: noPart}
	case "content_block_start":
		m.startBlock(event)
		return m.addToBlock(event)
	case "content_block_delta", "content_block_stop":
		return m.addToBlock(event)
	case "message_delta": // its counts are totals, which replace the earlier ones
		m.overlay("", event.Get("delta"))
		m.overlay("usage.", event.Get("usage"))
		m.stopped = true
	case "message_stop", "error":
		return Frame{Last: true, part: noPart}
	}
	return Frame{part: noPart}
}

func (m *messagesAssembler) overlay(prefix string, fields gjson.Result) {
	for name, value := range fields.ForEach {
		path := prefix + gjson.Escape(name.Str)
		// Servers that imitate this API repeat, as zero, a count that they gave at the start.
		if value.Type != gjson.Null && (value.Raw != "0" || !gjson.Get(m.message, path).Exists()) {
			m.message = withRaw(m.message, path, value.Raw)
		}
	}
}

func (m *messagesAssembler) startBlock(event gjson.Result) {
	start := event.Get("content_block")
	if len(m.blocks) == maxReplyParts || !start.IsObject() {
		return
	}
	block := &streamedBlock{pieced: pieced{first: start.Raw, index: event.Get("index").Raw}, kind: ContentFrame}
	if start.Get("type").Str == "tool_use" {
		block.kind = CallFrame
	}
	block.extend(start, "text", "thinking", "signature")
	m.blocks = append(m.blocks, block)
}

func (m *messagesAssembler) addToBlock(event gjson.Result) Frame {
	index := event.Get("index").Raw
	at := len(m.blocks) - 1
	for at >= 0 && m.blocks[at].index != index {
		at--
	}
	if at < 0 {
		return Frame{part: noPart}
	}
	block := m.blocks[at]
	delta := event.Get("delta")
	block.extend(delta, "text", "thinking", "signature", "content")
	block.input.WriteString(delta.Get("partial_json").Str)
	if citation := delta.Get("citation"); citation.IsObject() {
		block.first = withRaw(block.first, "citations.-1", citation.Raw)
	}
	return Frame{Kind: block.kind, part: at}
}

func (m *messagesAssembler) reply() (string, []replyPart) {
	var parts []replyPart
	for _, block := range m.blocks {
		raw := block.String()
		if input := block.input.String(); validJSON(input) { // the cap may have cut it off
			raw = withRaw(raw, "input", input)
		}
		parts = append(parts, blockPart(raw))
	}
	return withRaw(m.message, "content", jsonList(rawParts(parts))), parts
}

func (m *messagesAssembler) finished() bool { return m.stopped }

func (*messagesAssembler) open(out *frameWriter, body string) {
	message := withRaw(withRaw(body, "content", "[]"), "stop_reason", "null")
	out.event("message_start", jsonObject{"message": jsontext.Value(message)})
}

func (*messagesAssembler) end(out *frameWriter, body string, parts []replyPart, from int) {
	for i := from; i < len(parts); i++ {
		writeBlock(out, i, parts[i].raw)
	}
	message := gjson.Parse(body)
	out.event("message_delta", jsonObject{
		"delta": jsonObject{"stop_reason": cmp.Or(message.Get("stop_reason").Str, "end_turn"), "stop_sequence": message.Get("stop_sequence").Value()},
		"usage": jsontext.Value(cmp.Or(message.Get("usage").Raw, `{"output_tokens":0}`)),
	})
	out.event("message_stop", jsonObject{})
}

// writeBlock starts a block empty and sends its content as deltas, as SDKs expect.
func writeBlock(out *frameWriter, index int, block string) {
	var deltas []jsonObject
	for _, field := range [...]string{"text", "thinking", "signature"} {
		if value := gjson.Get(block, field); value.Type == gjson.String {
			deltas = append(deltas, jsonObject{"type": field + "_delta", field: value.Str})
			block = withString(block, field, "")
		}
	}
	if input := gjson.Get(block, "input"); input.Exists() {
		deltas = append(deltas, jsonObject{"type": "input_json_delta", "partial_json": input.Raw})
		block = withRaw(block, "input", "{}")
	}
	out.event("content_block_start", jsonObject{"index": index, "content_block": jsontext.Value(block)})
	for _, delta := range deltas {
		out.event("content_block_delta", jsonObject{"index": index, "delta": delta})
	}
	out.event("content_block_stop", jsonObject{"index": index})
}
