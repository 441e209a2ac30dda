package chat

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// A chatMessage adds up the deltas, or the parts, of an assistant's message. It keeps fields
// that it does not know, since providers want their own kinds of reasoning sent back.
type chatMessage struct {
	texts  map[string]*strings.Builder  // fields that arrive in pieces
	lists  map[string][]*rawjson.Pieced // and lists whose elements do
	others map[string]string
	calls  []*streamedCall
	// elements counts those of all lists.
	elements int
}

// add takes in some fields of the message. A fragment's calls may continue earlier ones.
func (m *chatMessage) add(fields gjson.Result, fragment bool) {
	for name, value := range fields.ForEach {
		switch {
		case name.Str == "role" || value.Type == gjson.Null:
		case name.Str == "tool_calls":
			for call := range rawjson.FirstElements(value) {
				m.addCall(call, fragment)
			}
		case name.Str == "function_call":
			m.addCall(gjson.Parse(`{"legacy":true,"function":`+value.Raw+`}`), fragment)
		case len(m.texts)+len(m.others) >= rawjson.MaxMembers && m.texts[name.Str] == nil:
		case value.Type == gjson.String:
			m.texts = rawjson.AddText(m.texts, name.Str, value.Str)
		case value.IsArray():
			for _, element := range value.ForEach {
				m.addElement(name.Str, element)
			}
		default:
			if m.others == nil {
				m.others = map[string]string{}
			}
			m.others[name.Str] = value.Raw
		}
	}
}

// addCall continues a call or starts one.
func (m *chatMessage) addCall(piece gjson.Result, fragment bool) {
	if !piece.IsObject() {
		return
	}
	var call *streamedCall
	if fragment {
		call = continuedBy(piece, m.calls)
	}
	if call == nil {
		if len(m.calls) == wire.MaxParts {
			return
		}
		call = newStreamedCall(piece)
		m.calls = append(m.calls, call)
	}
	call.add(piece)
}

// maxListElements allows for servers that send each token of reasoning as an element.
const maxListElements = 1 << 16

// addElement continues the list's last element if it has the same index and type.
func (m *chatMessage) addElement(list string, piece gjson.Result) {
	if m.lists == nil {
		m.lists = map[string][]*rawjson.Pieced{}
	}
	elements := m.lists[list]
	index := piece.Get("index").Raw
	kind := piece.Get("type").Str
	last := len(elements) - 1
	if last < 0 || index == "" || elements[last].Index != index || elements[last].ID != kind || piece.Get("data").Exists() {
		if m.elements == maxListElements {
			return
		}
		m.elements++
		elements = append(elements, &rawjson.Pieced{First: piece.Raw, Index: index, ID: kind})
		m.lists[list] = elements
	}
	elements[len(elements)-1].Extend(piece, "text", "summary", "signature")
}

func (m *chatMessage) hasText() bool {
	return m.texts["content"] != nil && m.texts["content"].Len() > 0
}

// words returns all fields but the calls.
func (m *chatMessage) words() rawjson.Object {
	fields := rawjson.Object{}
	for name, raw := range m.others {
		fields[name] = jsontext.Value(raw)
	}
	for name, text := range m.texts {
		fields[name] = text.String()
	}
	for name, elements := range m.lists {
		var raws []string
		for _, element := range elements {
			raws = append(raws, element.String())
		}
		fields[name] = jsontext.Value(rawjson.List(raws))
	}
	return fields
}

// wordParts returns two parts, either of which may be empty: Claude's signed thinking, as
// OpenRouter and LiteLLM carry it, and all else but the calls.
func (m *chatMessage) wordParts() []wire.Part {
	plain := m.words()
	signed := rawjson.Object{}
	for name, elements := range m.lists {
		if name == "thinking_blocks" || name == "reasoning_details" && strings.Contains(elements[0].First, "anthropic") {
			signed[name] = plain[name]
			delete(plain, name)
		}
	}
	return []wire.Part{{Raw: signed.String(), Role: wire.BoundPart}, chatPart(plain.String())}
}

func (m *chatMessage) callParts() []wire.Part {
	var parts []wire.Part
	for i, call := range m.calls {
		if i > 0 && call.index != "" && call.echoes(m.calls[i-1]) { // some servers close a call by naming it again
			continue
		}
		raw := call.String()
		if gjson.Get(raw, "legacy").Bool() {
			parts = append(parts, chatPart(`{"function_call":`+gjson.Get(raw, "function").Raw+`}`))
		} else {
			part := chatPart(`{"tool_calls":[` + raw + `]}`)
			part.Unknown = !slices.Contains([]string{"", "function", "custom"}, gjson.Get(raw, "type").Str)
			parts = append(parts, part)
		}
	}
	return parts
}

// String returns the whole message.
func (m *chatMessage) String() string {
	fields := m.words()
	fields["role"] = "assistant"
	if _, said := fields["content"]; !said {
		fields["content"] = nil
	}
	var calls []string
	for _, call := range m.calls {
		raw := call.String()
		if gjson.Get(raw, "legacy").Bool() {
			fields["function_call"] = jsontext.Value(gjson.Get(raw, "function").Raw)
		} else {
			calls = append(calls, raw)
		}
	}
	if len(calls) > 0 {
		fields["tool_calls"] = jsontext.Value(rawjson.List(calls))
	}
	return fields.String()
}
