package otlp

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/provider"
)

// A message is what one or more entries of a model's input or output say. Instrumentations mix the
// forms of their conventions with those of the model APIs, so each part is read by its own shape.
type message struct {
	text []byte
	// textLost is set if some of the text was replaced or cut.
	textLost bool
	calls    []provider.ToolCall
	results  []provider.ToolResult
	fromUser bool
	hasMedia bool
}

type partType string

const (
	textPart    partType = "text"
	callPart    partType = "call"
	resultPart  partType = "result"
	mediaPart   partType = "media"
	ignoredPart partType = "ignored"
)

// maxEntries bounds the entries that are read of one input or output, and their calls and results.
const maxEntries = 512

// outputIn returns what a model answered.
func outputIn(a *attributes) (reply message) {
	entries := entriesIn(a, outputFact)
	if len(entries) == 0 {
		entries = eventEntries(a, map[string]string{a.ReplyEvent: "assistant"})
	}
	reply = readEntries(entries, provider.ModelRole)
	if text := a.first(outputTextFact); len(reply.text) == 0 {
		reply.addText(text)
	}
	return reply
}

// readEntries makes one message of some entries. The usual role is for those that name none.
func readEntries(entries []entry, usual provider.Role) message {
	var m message
	for _, entry := range entries {
		m.add(entry(), usual)
	}
	return m.finished()
}

// An entry gives one message as JSON. Only the last few of a history are ever asked for.
type entry func() gjson.Result

// entriesIn returns the last entries of a list, from an attribute that holds JSON or from numbered ones.
func entriesIn(a *attributes, f fact) []entry {
	for text := range a.all(f) {
		if text = structureIn(text); text != "" {
			return listedEntries(gjson.Parse(text))
		}
	}
	return numberedEntries(a, f)
}

func listedEntries(list gjson.Result) []entry {
	var last []string
	if list.IsObject() {
		last = append(last, list.Raw)
	} else {
		list.ForEach(func(_, item gjson.Result) bool {
			if len(last) == 2*maxEntries {
				last = slices.Delete(last, 0, maxEntries)
			}
			if item.IsObject() {
				last = append(last, item.Raw)
			}
			return true
		})
	}
	entries := make([]entry, len(last))
	for i := range last {
		entries[i] = func() gjson.Result { return gjson.Parse(last[i]) }
	}
	return entries
}

func roleOf(entry gjson.Result) provider.Role {
	switch strings.ToLower(entry.Get("role").Str) {
	case "assistant", "model", "ai":
		return provider.ModelRole
	case "user", "human":
		return provider.UserRole
	case "tool", "function":
		return provider.ToolRole
	case "system", "developer":
		return provider.SystemRole
	}
	return ""
}

func isAnswer(entry gjson.Result) bool {
	if role := roleOf(entry); role != "" || isCrowded(entry.Raw) {
		return role == provider.ModelRole
	}
	m, _ := provider.ReadMessage(entry)
	return m.Role == provider.ModelRole
}

func (m *message) add(entry gjson.Result, usual provider.Role) {
	if isCrowded(entry.Raw) || len(m.calls)+len(m.results) > maxEntries {
		m.textLost = true
		return
	}
	role := roleOf(entry)
	if role == "" {
		if m.addWithoutRole(entry, usual) {
			return
		}
		role = usual
	}
	content := firstOf(entry, "parts", "content", "contents", "message")
	id := firstOf(entry, "tool_call_id", "id")
	switch {
	case role == provider.SystemRole:
	case role == provider.ToolRole || entry.Get("tool_call_id").Exists():
		m.addToolMessage(id.String(), entry.Get("name").Str, content)
	default:
		m.fromUser = m.fromUser || role == provider.UserRole
		earlier := len(m.calls)
		m.addParts(role, partsOf(content))
		if listed := firstOf(entry, "tool_calls", "function_call"); listed.Get("@values.0").Exists() {
			m.calls = m.calls[:earlier] // the content may repeat them
			for _, asked := range listed.Array() {
				m.addCall(asked)
			}
		}
	}
}

// addWithoutRole reports whether an entry is a choice, an API's own item, or a part by itself.
func (m *message) addWithoutRole(entry gjson.Result, usual provider.Role) bool {
	if inner := entry.Get("message"); roleOf(inner) != "" {
		m.add(inner, usual)
		return true
	}
	read, isItem := provider.ReadMessage(entry)
	switch {
	case entry.Get("parts").Exists():
		return false
	case entry.Get("toolName").Exists():
		m.addCall(entry)
	case isItem:
		m.addRead(read)
	case entry.Get("type").Exists():
		m.addPart(usual, entry)
	default:
		return false
	}
	return true
}

// partsOf unpacks content that is a string which holds a list of parts.
func partsOf(content gjson.Result) gjson.Result {
	if !strings.HasPrefix(content.Str, "[{") || !isJSON(content.Str) || isCrowded(content.Str) {
		return content
	}
	list := gjson.Parse(content.Str)
	if first := list.Get("0"); first.Get("type").Exists() || first.Get("@keys.#").Int() == 1 {
		return list
	}
	return content
}

// addToolMessage reads an entry whose content is a result, or else has results among its parts.
func (m *message) addToolMessage(id, tool string, content gjson.Result) {
	var inner message
	if parts := partsOf(content); parts.IsArray() {
		inner.addParts(provider.UserRole, parts)
	}
	if len(inner.results) > 0 {
		m.results = append(m.results, inner.finished().results...)
		return
	}
	if content.Get("#").Int() == 1 && content.Get("0.type").Str == "text" {
		content = firstOf(content.Get("0"), "content", "text")
	}
	m.addResult(id, tool, content)
}

func (m *message) addParts(role provider.Role, parts gjson.Result) {
	for _, part := range parts.Array() {
		m.addPart(role, part)
	}
}

func (m *message) addPart(role provider.Role, part gjson.Result) {
	if !part.IsObject() {
		m.addText(part.Str)
		return
	}
	kind := part.Get("type").Str
	switch names().PartTypes[cmp.Or(kind, part.Get("@keys.0").Str)] {
	case textPart:
		if !part.Get("thought").Bool() {
			m.addText(firstOf(part, "content", "text").Str)
		}
	case callPart:
		m.addCall(part)
	case resultPart:
		m.addResultPart(part)
	case mediaPart:
		m.hasMedia = true
	case ignoredPart:
	default:
		read := provider.ReadContent(role, part)
		if kind == "" && len(read.Calls)+len(read.Results) == 0 {
			read = provider.ReadParts(role, part)
		}
		m.addRead(read)
	}
}

// addRead takes what the reader of a model API has found.
func (m *message) addRead(read provider.Message) {
	m.fromUser = m.fromUser || read.Role == provider.UserRole
	m.addText(read.Text)
	for _, asked := range read.Calls {
		arguments := contentIn(gjson.ParseBytes(asked.Arguments))
		m.calls = append(m.calls, provider.ToolCall{ID: knownID(asked.ID), Tool: fit(asked.Tool), Arguments: arguments})
	}
	for _, result := range read.Results {
		output := contentIn(gjson.ParseBytes(result.Output))
		m.results = append(m.results, provider.ToolResult{CallID: knownID(result.CallID), Tool: fit(result.Tool), Output: output, Failed: result.Failed})
	}
}

func (m *message) addText(text string) {
	m.textLost = m.textLost || isPlaceholder(text) || isCut(text)
	m.text = append(m.text, text...)
}

func (m *message) addCall(asked gjson.Result) {
	m.calls = append(m.calls, provider.ToolCall{
		ID:        knownID(firstOf(asked, "id", "toolCallId").String()),
		Tool:      fit(firstOf(asked, "name", "toolName", "function.name").Str),
		Arguments: contentIn(firstOf(asked, "arguments", "function.arguments", "input", "args")),
	})
}

func (m *message) addResultPart(part gjson.Result) {
	output := firstOf(part, "response", "result", "output.value", "output")
	m.addResult(firstOf(part, "id", "toolCallId").String(), firstOf(part, "name", "toolName").Str, output)
	if strings.HasPrefix(part.Get("output.type").Str, "error") || part.Get("isError").Bool() {
		m.results[len(m.results)-1].Failed = true
	}
}

func (m *message) addResult(id, tool string, output gjson.Result) {
	result := readResult(contentIn(output), false)
	result.CallID = cmp.Or(knownID(id), result.CallID)
	result.Tool = fit(tool)
	m.results = append(m.results, result)
}

// finished returns the message once all of it has been read. A picture beside results is a part of
// what they showed, and an instrumentation seldom records it whole, so their outputs are not known.
func (m *message) finished() message {
	for i := 0; m.hasMedia && i < len(m.results); i++ {
		m.results[i].Output = nil
	}
	return *m
}

func knownID(id string) string {
	if isPlaceholder(id) {
		return ""
	}
	return fit(id)
}

// firstOf returns the first of some members that is neither absent nor null.
func firstOf(object gjson.Result, paths ...string) gjson.Result {
	for _, path := range paths {
		if value := object.Get(path); value.Type != gjson.Null {
			return value
		}
	}
	return gjson.Result{}
}
