package provider

import (
	"cmp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

type messagesAssembler struct {
	message fieldSet // without its content and usage
	usage   fieldSet
	blocks  []*streamedBlock
	stopped bool
	tally
}

type streamedBlock struct {
	pieced
	kind      FrameKind
	input     strings.Builder
	citations []string
	unknown   bool // it had a delta that we cannot add up
}

func (Messages) newAssembler() assembler {
	return &messagesAssembler{message: fieldSet{}, usage: fieldSet{}}
}

func (m *messagesAssembler) add(event gjson.Result) Frame {
	switch event.Get("type").Str {
	case "message_start":
		if message := event.Get("message"); message.IsObject() {
			m.message = fieldSetOf(message)
			m.usage = fieldSetOf(message.Get("usage"))
		}
		return Frame{Kind: LeadFrame, Opens: true, part: noPart}
	case "content_block_start":
		m.startBlock(event)
		return m.addToBlock(event)
	case "content_block_delta", "content_block_stop":
		return m.addToBlock(event)
	case "message_delta":
		for _, field := range membersOf(event.Get("delta")) {
			m.message.set(field.name, field.value.Raw)
		}
		m.replaceCounts(event.Get("usage"))
		m.stopped = true
	case "message_stop", "error":
		return Frame{Last: true, part: noPart}
	}
	return Frame{part: noPart}
}

// replaceCounts takes in totals. Servers that imitate this API repeat, as zero, a count that they
// gave at the start. Others give the whole prompt at the start and its split at the end, so an
// input of zero is real if the cache's counts make up for it.
func (m *messagesAssembler) replaceCounts(usage gjson.Result) {
	cached := func(counts fieldSet) int64 {
		return counts.get("cache_read_input_tokens").Int() + counts.get("cache_creation_input_tokens").Int()
	}
	allCached := cached(fieldSetOf(usage)) > cached(m.usage)
	for _, count := range membersOf(usage) {
		if count.value.Raw != "0" || m.usage[count.name] == "" || count.name == "input_tokens" && allCached {
			m.usage.set(count.name, count.value.Raw)
		}
	}
	m.usageIsFinal = m.usageIsFinal || usage.Get("output_tokens").Type == gjson.Number
}

func (m *messagesAssembler) startBlock(event gjson.Result) {
	start := event.Get("content_block")
	if len(m.blocks) == maxReplyParts || !start.IsObject() {
		return
	}
	block := &streamedBlock{pieced: pieced{first: start.Raw, index: event.Get("index").Raw}, kind: blockPart(start.Raw).frameKind()}
	block.extend(start, "text", "thinking", "signature")
	m.count(start, "text", "thinking")
	m.blocks = append(m.blocks, block)
}

func (m *messagesAssembler) addToBlock(event gjson.Result) Frame {
	delta := event.Get("delta")
	m.count(delta, "text", "thinking", "content", "partial_json")
	index := event.Get("index").Raw
	at := len(m.blocks) - 1
	for at >= 0 && m.blocks[at].index != index {
		at--
	}
	if at < 0 {
		return Frame{part: noPart}
	}
	block := m.blocks[at]
	block.extend(delta, "text", "thinking", "signature", "content")
	block.input.WriteString(delta.Get("partial_json").Str)
	if citation := delta.Get("citation"); citation.IsObject() {
		block.citations = append(block.citations, citation.Raw)
	}
	switch delta.Get("type").Str {
	case "", "text_delta", "thinking_delta", "signature_delta", "input_json_delta", "citations_delta", "compaction_delta":
	default:
		block.unknown = true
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
		if block.citations != nil {
			raw = withRaw(raw, "citations", jsonList(block.citations))
		}
		part := blockPart(raw)
		part.unknown = part.unknown || block.unknown
		parts = append(parts, part)
	}
	if len(m.usage) > 0 {
		m.message["usage"] = m.usage.String()
	}
	m.message["content"] = jsonList(rawParts(parts))
	return m.message.String(), parts
}

func (*messagesAssembler) heartbeat(out *frameWriter, _ string) { out.event("ping", jsonObject{}) }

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
	delta := jsonObject{"stop_reason": cmp.Or(message.Get("stop_reason").Str, "end_turn"), "stop_sequence": nil}
	for _, name := range [...]string{"stop_sequence", "stop_details", "container"} {
		if value := message.Get(name); value.Exists() {
			delta[name] = jsontext.Value(value.Raw)
		}
	}
	out.event("message_delta", jsonObject{
		"delta": delta,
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
