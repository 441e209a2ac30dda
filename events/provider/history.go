// Package provider owns what each model API's messages and usage mean. The gateway, the importers,
// the hook and the Go client all read them here. An entry's shape tells the APIs apart.
package provider

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// Role says whose entry of a history a Message is.
type Role string

const (
	SystemRole Role = "system"
	UserRole   Role = "user"
	ModelRole  Role = "model"
	ToolRole   Role = "tool"
)

// Message is one entry of a conversation's history, whichever API wrote it.
type Message struct {
	Role Role
	// Text is what was said, without the model's reasoning or a harness's reminders.
	Text    string
	Calls   []ToolCall
	Results []ToolResult
	// Attached is a digest of the images and other parts that are not text, or 0. A model's
	// message has none.
	Attached uint64
	// Prompt says who wrote a user message: a person, a harness that sends the model back
	// (events.Retry) or another agent. It is empty for a message that asks for nothing.
	Prompt events.Source
	// Compaction is true for a summary that has taken the place of earlier messages.
	Compaction bool
	// Partial is true in an API that spreads one reply over several entries.
	Partial bool
	// Unread names a part that looks like a call or a result, in a form that no reader knows.
	Unread string

	// While the message is read: Text as it grows, and whether a harness's notice was left out.
	said    *strings.Builder
	noticed bool
}

// ToolCall is a call that the model asked for.
type ToolCall struct {
	// ID may be empty, and may be used again by a later reply.
	ID   string
	Tool string
	// Arguments are as the API writes them: JSON, or a string that may hold JSON.
	Arguments jsontext.Value
	// Upstream is true for a tool that the provider ran itself.
	Upstream bool
}

// ToolResult is what a call returned.
type ToolResult struct {
	// CallID is empty in APIs that pair a result with its call by Tool and order.
	CallID string
	Tool   string
	// Output is a JSON string if the result is all text, and nil if there is none.
	Output jsontext.Value
	Failed bool
}

// Event returns the call's event, with no session or step.
func (c ToolCall) Event() events.Event {
	return events.Event{Type: events.ToolCall, CallID: c.ID, Tool: c.Tool, Arguments: c.Arguments}
}

// Event returns the result's event, with no session.
func (r ToolResult) Event() events.Event {
	e := events.Event{Type: events.ToolResult, CallID: r.CallID, Output: r.Output, Status: events.OK}
	if r.Failed {
		e.Status = events.Failed
	}
	return e
}

// ReadMessage reads one entry of a history, which must be valid JSON, and reports whether any
// API writes such entries. Its shape tells the APIs apart, because real logs mix them.
func ReadMessage(entry gjson.Result) (Message, bool) {
	fields := rawjson.MembersOf(entry)
	readers := [...]func(rawjson.Members) (Message, bool){
		readLangChainMessage,
		readResponsesItem,
		readGeminiContent,
		readChatMessage, // also Anthropic's and Bedrock's, which differ only in their blocks
	}
	for _, read := range readers {
		if m, ok := read(fields); ok {
			return m.finished(), true
		}
	}
	var unknown Message
	unknown.attach(fields)
	return unknown, false
}

// ReadContent reads a message that is known only by its role and its content.
func ReadContent(role Role, content gjson.Result) Message {
	m := Message{Role: role}
	m.readContent(content)
	return m.finished()
}

// roleNamed returns "" for a name that no API uses.
func roleNamed(name string) Role {
	switch strings.ToLower(name) {
	case "system", "developer":
		return SystemRole
	case "user", "human":
		return UserRole
	case "assistant", "model", "ai":
		return ModelRole
	case "tool", "function":
		return ToolRole
	}
	return ""
}

// readContent adds a message's content, which is a string or a list of blocks.
func (m *Message) readContent(content gjson.Result) {
	for block := range rawjson.Elements(content) {
		if block.Type == gjson.String {
			m.say(block.Str)
			continue
		}
		fields := rawjson.MembersOf(block)
		if !m.readTextBlock(fields) && !m.readMessagesBlock(fields) && !m.readConverseBlock(fields) {
			m.noteUnread(fields)
			m.attach(fields)
		}
	}
}

func (m *Message) readTextBlock(block rawjson.Members) bool {
	text, ok := textOfBlock(block)
	m.say(text)
	return ok
}

func textOfBlock(block rawjson.Members) (string, bool) {
	switch block.Text("type") {
	case "", "text", "input_text", "output_text":
		text := block.Get("text")
		return text.Str, text.Type == gjson.String
	case "refusal":
		return block.Text("refusal"), true
	}
	return "", false
}

func (m *Message) say(text string) {
	if m.Role == UserRole {
		own := withoutNotices(text)
		m.noticed = m.noticed || own == "" && text != ""
		text = own
	}
	if text == "" || m.Role == ToolRole {
		return
	}
	if m.said == nil {
		m.said = new(strings.Builder)
	} else {
		m.said.WriteByte('\n')
	}
	m.said.WriteString(text)
	m.Text = m.said.String()
}

// addCall and addResult keep memory in proportion to a message's bytes. No model writes so many.
func (m *Message) addCall(call ToolCall) {
	if len(m.Calls) < rawjson.MaxElements {
		m.Calls = append(m.Calls, call)
	}
}

func (m *Message) addResult(result ToolResult) {
	if len(m.Results) < rawjson.MaxElements {
		m.Results = append(m.Results, result)
	}
}

// finished returns the message once all of it has been read.
func (m Message) finished() Message {
	m.said = nil
	m.judgePrompt()
	return m
}

// noteUnread keeps a call in an unknown form from passing as a message with no calls.
func (m *Message) noteUnread(block rawjson.Members) {
	if kind := block.Text("type"); kind != "" {
		if namesCall(kind) {
			m.Unread = kind
		}
		return
	}
	for _, field := range block {
		if namesCall(field.Name) {
			m.Unread = field.Name
		}
	}
}

// namesCall reports whether a type or a field is named as calls and their results are.
func namesCall(name string) bool {
	name = strings.ToLower(name)
	for _, setting := range [...]string{"tools", "choice", "config", "reference", "definition"} {
		if strings.HasSuffix(name, setting) {
			return false
		}
	}
	return strings.Contains(name, "tool") || strings.Contains(name, "function") || strings.HasSuffix(name, "_call")
}
