package otlp

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/provider"
)

// A message is one entry of what a model was sent or answered, in either convention.
type message struct {
	role    string
	text    string
	calls   []provider.ToolCall
	results []provider.ToolResult
}

func (m message) isAnswer() bool { return m.role == "assistant" || m.role == "model" }

// readInput reads what the model was sent since its last answer.
func (s *span) readInput(a attributes) {
	messages := messagesIn(a, "input")
	start := len(messages)
	for start > 0 && !messages[start-1].isAnswer() {
		start--
	}
	for _, m := range messages[start:] {
		s.results = append(s.results, m.results...)
		if m.role == "user" {
			s.prompt = userPrompt
		}
	}
	if len(s.results) > 0 {
		s.prompt = resultsPrompt
	}
	s.standsAlone = start == 0 && s.prompt == userPrompt
}

// readOutput leaves out a call whose arguments are not recorded, since the tool's span may have them.
func (s *span) readOutput(a attributes) {
	for _, m := range messagesIn(a, "output") {
		s.text += m.text
		for _, call := range m.calls {
			if call.Tool != "" && call.Arguments != nil {
				s.calls = append(s.calls, call)
			}
		}
	}
}

func messagesIn(a attributes, direction string) []message {
	if list := a.content("gen_ai." + direction + ".messages"); list.Kind() == '[' {
		return genAIMessages(gjson.ParseBytes(list).Array())
	}
	return flatMessages(a, "llm."+direction+"_messages.")
}

// genAIMessages reads the last answer and what follows it.
func genAIMessages(list []gjson.Result) []message {
	var messages []message
	for _, entry := range slices.Backward(list) {
		m := message{role: entry.Get("role").Str}
		for _, part := range entry.Get("parts").Array() {
			m.addPart(part)
		}
		messages = append(messages, m)
		if m.isAnswer() {
			break
		}
	}
	slices.Reverse(messages)
	return messages
}

func (m *message) addPart(part gjson.Result) {
	id := fit(part.Get("id").Str)
	tool := fit(part.Get("name").Str)
	switch part.Get("type").Str {
	case "text":
		m.addText(part.Get("content").Str)
	case "tool_call":
		m.calls = append(m.calls, provider.ToolCall{ID: id, Tool: tool, Arguments: recorded(contentIn(part.Get("arguments")))})
	case "tool_call_response":
		output := part.Get("response")
		if !output.Exists() {
			output = part.Get("result")
		}
		m.addResult(id, tool, contentIn(output))
	}
}

func (m *message) addText(text string) {
	if !isRedacted(text) {
		m.text += strings.Clone(text)
	}
}

func (m *message) addResult(id, tool string, output jsontext.Value) {
	result := readResult(output, provider.Unflagged)
	result.CallID = cmp.Or(id, result.CallID)
	result.Tool = tool
	m.results = append(m.results, result)
}

// flatMessages reads OpenInference's lists, in which each value is an attribute of its own.
// A limit on the number of attributes may have dropped any of them.
func flatMessages(a attributes, prefix string) []message {
	var indexes []int
	for key := range a {
		rest, found := strings.CutPrefix(key, prefix)
		number, _, _ := strings.Cut(rest, ".")
		if index, err := strconv.Atoi(number); found && err == nil {
			indexes = append(indexes, index)
		}
	}
	slices.Sort(indexes)
	var messages []message
	for _, index := range slices.Compact(indexes) {
		messages = append(messages, flatMessage(a, fmt.Sprintf("%s%d.message.", prefix, index)))
	}
	return messages
}

func flatMessage(a attributes, at string) message {
	m := message{role: a.text(at + "role")}
	if id := a.label(at + "tool_call_id"); id != "" || m.role == "tool" {
		m.addResult(id, a.label(at+"name"), a.content(at+"content", at+"contents.0.message_content.text"))
		return m
	}
	m.addText(a.text(at+"content", at+"contents.0.message_content.text"))
	for i := 0; ; i++ {
		call := fmt.Sprintf("%stool_calls.%d.tool_call.", at, i)
		tool := a.label(call + "function.name")
		if tool == "" {
			return m
		}
		m.calls = append(m.calls, provider.ToolCall{ID: a.label(call + "id"), Tool: tool, Arguments: recorded(a.content(call + "function.arguments"))})
	}
}
