package provider

import (
	"cmp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// maxReplyParts bounds the calls and the other parts that are kept of one reply.
const maxReplyParts = 4096

// A chatMessage adds up the deltas, or the parts, of an assistant's message. It keeps fields
// that it does not know, since providers want their own kinds of reasoning sent back.
type chatMessage struct {
	texts  map[string]*strings.Builder // fields that arrive in pieces
	lists  map[string][]*pieced        // and lists whose elements do
	others map[string]string
	calls  []*pieced
}

// pieced is an object whose text fields may go on in later fragments.
type pieced struct {
	first string
	index string
	id    string
	texts map[string]*strings.Builder // by path
}

// extend adds a fragment's text at each of the paths.
func (p *pieced) extend(fragment gjson.Result, paths ...string) {
	for _, path := range paths {
		if piece := fragment.Get(path); piece.Type == gjson.String {
			p.texts = addText(p.texts, path, piece.Str)
		}
	}
}

func (p *pieced) String() string {
	object := p.first
	for path, text := range p.texts {
		object = withString(object, path, text.String())
	}
	return object
}

func addText(texts map[string]*strings.Builder, name, piece string) map[string]*strings.Builder {
	if texts == nil {
		texts = map[string]*strings.Builder{}
	}
	if texts[name] == nil {
		texts[name] = &strings.Builder{}
	}
	texts[name].WriteString(piece)
	return texts
}

// add takes in some fields of the message. A fragment's calls may continue earlier ones.
func (m *chatMessage) add(fields gjson.Result, fragment bool) {
	for name, value := range fields.ForEach {
		switch {
		case name.Str == "role" || value.Type == gjson.Null:
		case name.Str == "tool_calls":
			for _, call := range value.ForEach {
				m.addCall(call, fragment)
			}
		case name.Str == "function_call":
			m.addCall(gjson.Parse(`{"legacy":true,"function":`+value.Raw+`}`), fragment)
		case value.Type == gjson.String:
			m.texts = addText(m.texts, name.Str, value.Str)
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

// addCall continues a call or starts one. Some servers send no index, or the same one for
// every call, so a new id also starts one.
func (m *chatMessage) addCall(piece gjson.Result, fragment bool) {
	index := piece.Get("index").Raw
	id := piece.Get("id").String()
	var call *pieced
	for i := len(m.calls) - 1; fragment && call == nil && i >= 0; i-- {
		if known := m.calls[i]; known.index == index && (id == "" || known.id == "" || known.id == id) {
			call = known
		}
	}
	if call == nil {
		if len(m.calls) == maxReplyParts || !piece.IsObject() {
			return
		}
		call = &pieced{first: withoutField(piece.Raw, "index"), index: index}
		m.calls = append(m.calls, call)
	}
	call.id = cmp.Or(call.id, id)
	for _, path := range [...]string{"id", "type", "function.name", "custom.name", "extra_content"} {
		if late := piece.Get(path); late.String() != "" && gjson.Get(call.first, path).String() == "" {
			call.first = withRaw(call.first, path, late.Raw)
		}
	}
	call.extend(piece, "function.arguments", "custom.input")
}

// addElement continues the list's last element if it has the same index and type.
func (m *chatMessage) addElement(list string, piece gjson.Result) {
	if m.lists == nil {
		m.lists = map[string][]*pieced{}
	}
	elements := m.lists[list]
	index := piece.Get("index").Raw
	kind := piece.Get("type").Str
	last := len(elements) - 1
	if last < 0 || index == "" || elements[last].index != index || elements[last].id != kind || piece.Get("data").Exists() {
		elements = append(elements, &pieced{first: piece.Raw, index: index, id: kind})
		m.lists[list] = elements
	}
	elements[len(elements)-1].extend(piece, "text", "summary", "signature")
}

func (m *chatMessage) hasText() bool {
	return m.texts["content"] != nil && m.texts["content"].Len() > 0
}

// words returns all fields but the calls.
func (m *chatMessage) words() jsonObject {
	fields := jsonObject{}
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
		fields[name] = jsontext.Value(jsonList(raws))
	}
	return fields
}

// wordParts returns two parts, either of which may be empty: Claude's signed thinking, as
// OpenRouter and LiteLLM carry it, and all else but the calls.
func (m *chatMessage) wordParts() []replyPart {
	plain := m.words()
	signed := jsonObject{}
	for name, elements := range m.lists {
		if name == "thinking_blocks" || name == "reasoning_details" && strings.Contains(elements[0].first, "anthropic") {
			signed[name] = plain[name]
			delete(plain, name)
		}
	}
	return []replyPart{{raw: signed.String(), role: boundPart}, chatPart(plain.String())}
}

func (m *chatMessage) callParts() []replyPart {
	var parts []replyPart
	for _, call := range m.calls {
		raw := call.String()
		if gjson.Get(raw, "legacy").Bool() {
			parts = append(parts, chatPart(`{"function_call":`+gjson.Get(raw, "function").Raw+`}`))
		} else {
			parts = append(parts, chatPart(`{"tool_calls":[`+raw+`]}`))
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
		fields["tool_calls"] = jsontext.Value(jsonList(calls))
	}
	return fields.String()
}
