package messages

import (
	"cmp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events/provider/rawjson"
)

type messagesAssembler struct {
	message rawjson.Fields // without its content and usage
	usage   rawjson.Fields
	blocks  []*streamedBlock
	stopped bool
	// countedOutput is set once a delta has had a count, which may be a running one.
	countedOutput bool
	wire.Tally
}

type streamedBlock struct {
	rawjson.Pieced
	kind      wire.FrameKind
	input     strings.Builder
	citations []string
	unknown   bool // it had a delta that we cannot add up
}

func (API) NewAssembler() wire.Assembler {
	return &messagesAssembler{message: rawjson.Fields{}, usage: rawjson.Fields{}}
}

func (m *messagesAssembler) Add(event gjson.Result) wire.Frame {
	switch event.Get("type").Str {
	case "message_start":
		if message := event.Get("message"); message.IsObject() {
			m.message = rawjson.FieldsOf(message)
			m.usage = rawjson.FieldsOf(message.Get("usage"))
		}
		return wire.Frame{Kind: wire.LeadFrame, Opens: true, Part: wire.NoPart}
	case "content_block_start":
		m.startBlock(event)
		return m.addToBlock(event)
	case "content_block_delta", "content_block_stop":
		return m.addToBlock(event)
	case "message_delta":
		for _, field := range rawjson.MembersOf(event.Get("delta")) {
			m.message.Set(field.Name, field.Value.Raw)
		}
		m.replaceCounts(event.Get("usage"))
		m.stopped = m.message.Get("stop_reason").Str != ""
		m.UsageIsFinal = m.countedOutput && m.stopped
	case "message_stop":
		m.stopped = true
		m.UsageIsFinal = m.countedOutput
		return wire.Frame{Last: true, Part: wire.NoPart}
	case "error":
		return wire.Frame{Last: true, Part: wire.NoPart}
	}
	return wire.Frame{Part: wire.NoPart}
}

// replaceCounts takes in totals. Servers that imitate this API repeat, as zero, a count that they
// gave at the start. Others give the whole prompt at the start and its split at the end, so an
// input of zero is real if the cache's counts make up for it.
func (m *messagesAssembler) replaceCounts(usage gjson.Result) {
	cached := func(counts rawjson.Fields) int64 {
		return counts.Get("cache_read_input_tokens").Int() + counts.Get("cache_creation_input_tokens").Int()
	}
	allCached := cached(rawjson.FieldsOf(usage)) > cached(m.usage)
	for _, count := range rawjson.MembersOf(usage) {
		if count.Value.Raw != "0" || m.usage[count.Name] == "" || count.Name == "input_tokens" && allCached {
			m.usage.Set(count.Name, count.Value.Raw)
		}
	}
	m.countedOutput = m.countedOutput || usage.Get("output_tokens").Type == gjson.Number
}

func (m *messagesAssembler) startBlock(event gjson.Result) {
	start := event.Get("content_block")
	if len(m.blocks) == wire.MaxParts || !start.IsObject() {
		return
	}
	block := &streamedBlock{Pieced: rawjson.Pieced{First: start.Raw, Index: event.Get("index").Raw}, kind: blockPart(start.Raw).FrameKind()}
	block.Extend(start, "text", "thinking", "signature")
	m.Count(start, "text", "thinking")
	m.blocks = append(m.blocks, block)
}

func (m *messagesAssembler) addToBlock(event gjson.Result) wire.Frame {
	delta := event.Get("delta")
	m.Count(delta, "text", "thinking", "content", "partial_json")
	index := event.Get("index").Raw
	at := len(m.blocks) - 1
	for at >= 0 && m.blocks[at].Index != index {
		at--
	}
	if at < 0 {
		return wire.Frame{Part: wire.NoPart}
	}
	block := m.blocks[at]
	block.Extend(delta, "text", "thinking", "signature", "content")
	block.input.WriteString(delta.Get("partial_json").Str)
	if citation := delta.Get("citation"); citation.IsObject() {
		block.citations = append(block.citations, citation.Raw)
	}
	switch delta.Get("type").Str {
	case "", "text_delta", "thinking_delta", "signature_delta", "input_json_delta", "citations_delta", "compaction_delta":
	default:
		block.unknown = true
	}
	if event.Get("type").Str == "content_block_delta" {
		switch sole := rawjson.Sole(delta, "type"); sole.Name {
		case "text", "thinking":
			m.OnlyAdds(sole.Value, block.Text(sole.Name))
		case "partial_json":
			m.OnlyAdds(sole.Value, &block.input)
		}
	}
	return wire.Frame{Kind: block.kind, Part: at}
}

func (m *messagesAssembler) Reply() (string, []wire.Part) {
	var parts []wire.Part
	for _, block := range m.blocks {
		raw := block.String()
		if input := block.input.String(); rawjson.Valid(input) { // the cap may have cut it off
			raw = rawjson.With(raw, "input", input)
		}
		if block.citations != nil {
			raw = rawjson.With(raw, "citations", rawjson.List(block.citations))
		}
		part := blockPart(raw)
		part.Unknown = part.Unknown || block.unknown
		parts = append(parts, part)
	}
	if len(m.usage) > 0 {
		m.message["usage"] = m.usage.String()
	}
	m.message["content"] = rawjson.List(wire.RawParts(parts))
	return m.message.String(), parts
}

func (*messagesAssembler) Heartbeat(out *wire.FrameWriter, _ string) {
	out.Event("ping", rawjson.Object{})
}

func (m *messagesAssembler) Finished() bool { return m.stopped }

func (*messagesAssembler) Open(out *wire.FrameWriter, body string) {
	message := rawjson.With(rawjson.With(body, "content", "[]"), "stop_reason", "null")
	out.Event("message_start", rawjson.Object{"message": jsontext.Value(message)})
}

func (*messagesAssembler) End(out *wire.FrameWriter, body string, parts []wire.Part, from int) {
	for i := from; i < len(parts); i++ {
		writeBlock(out, i, parts[i].Raw)
	}
	message := gjson.Parse(body)
	delta := rawjson.Object{"stop_reason": cmp.Or(message.Get("stop_reason").Str, "end_turn"), "stop_sequence": nil}
	for _, name := range [...]string{"stop_sequence", "stop_details", "container"} {
		if value := message.Get(name); value.Exists() {
			delta[name] = jsontext.Value(value.Raw)
		}
	}
	out.Event("message_delta", rawjson.Object{
		"delta": delta,
		"usage": jsontext.Value(cmp.Or(message.Get("usage").Raw, `{"output_tokens":0}`)),
	})
	out.Event("message_stop", rawjson.Object{})
}

// writeBlock starts a block empty and sends its content as deltas, as SDKs expect.
func writeBlock(out *wire.FrameWriter, index int, block string) {
	var deltas []rawjson.Object
	for _, field := range [...]string{"text", "thinking", "signature"} {
		if value := gjson.Get(block, field); value.Type == gjson.String {
			deltas = append(deltas, rawjson.Object{"type": field + "_delta", field: value.Str})
			block = rawjson.WithString(block, field, "")
		}
	}
	if input := gjson.Get(block, "input"); input.Exists() {
		deltas = append(deltas, rawjson.Object{"type": "input_json_delta", "partial_json": input.Raw})
		block = rawjson.With(block, "input", "{}")
	}
	out.Event("content_block_start", rawjson.Object{"index": index, "content_block": jsontext.Value(block)})
	for _, delta := range deltas {
		out.Event("content_block_delta", rawjson.Object{"index": index, "delta": delta})
	}
	out.Event("content_block_stop", rawjson.Object{"index": index})
}
