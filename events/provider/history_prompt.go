package provider

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
)

var formatComplaint = lazyPattern(`(?i)^\W*(?:(?:format|parse|parsing|tool call) error:|invalid tool payload)|^[^\n]{0,200}(?:` + strings.Join([]string{
	`\bexactly one (?:action|command|tool call|code block)`,
	`\b(?:invalid|incorrect|wrong) (?:response|output|action) format\b`,
	`\b(?:output|response) was not formatted correctly`,
	`\b(?:could not|couldn't|failed to) parse your\b`,
	`\bno (?:\w+ )?(?:action|command|tool calls?|code(?: block)?) (?:was |were )?found\b`,
	`\byou did not (?:use|call) a tool\b`,
}, "|") + `)`)

// UserMessage reads a prompt that is known only as text.
func UserMessage(text string) Message {
	m := Message{Role: UserRole}
	m.say(text)
	return m.finished()
}

// judgePrompt decides, from a user message alone, who wrote it.
func (m *Message) judgePrompt() {
	head := strings.TrimSpace(m.Text)
	head = head[:min(len(head), judgedBytes)]
	switch {
	case m.Role != UserRole:
	case habit(summaryOpenings).opens(head):
		m.Compaction = true
	case len(m.Results) > 0: // text beside a result is the harness's comment on it
	case head == "" && m.noticed:
	case habit(retryOpenings).opens(head) || formatComplaint().MatchString(head):
		m.Prompt = events.Retry
	case habit(agentOpenings).opens(head):
		m.Prompt = events.Agent
	default:
		m.Prompt = events.Human
	}
}

// Source says who wrote a user's message that follows a reply with no calls, given the message
// before that reply. In a conversation with no call, an agent may be writing its calls as text,
// and then this is a result. The same words again may be a harness's, or a person's "go on".
func (m Message) Source(before Message, conversationHasCalls bool) events.Source {
	if m.Prompt == events.Human && (!conversationHasCalls || m.repeats(before)) {
		return events.Unknown
	}
	return m.Prompt
}

func (m Message) repeats(earlier Message) bool {
	return earlier.Prompt != "" && m.Text != "" && m.Text == earlier.Text
}

// NamesWakeUpTool reports whether some text could hold a call that has a WakeUp.
func NamesWakeUpTool(text string) bool {
	return habit(wakeUpTools).any(func(tool string) bool { return strings.Contains(text, tool) })
}

// WakeUp returns the prompt that a call asks to be sent later under the user's name, or "".
func (c ToolCall) WakeUp() string {
	if !habit(wakeUpTools).any(func(tool string) bool { return tool == c.Tool }) {
		return ""
	}
	return strings.TrimSpace(gjson.Get(gjson.ParseBytes(c.Arguments).String(), "prompt").Str)
}

// Claude Code and opencode add reminders to prompts and to results. Some change every time.
const (
	reminderOpen  = "<system-reminder>"
	reminderClose = "</system-reminder>"
)

// withoutNotices returns what is left of a block of a user message for a person to have written.
func withoutNotices(text string) string {
	rest := strings.TrimSpace(text)
	for strings.HasPrefix(rest, reminderOpen) {
		_, after, _ := strings.Cut(rest, reminderClose)
		rest = strings.TrimSpace(after)
	}
	if habit(noticeOpenings).opens(rest) {
		return ""
	}
	return withoutTrailingReminders(rest)
}

func withoutTrailingReminders(text string) string {
	for strings.HasSuffix(strings.TrimRight(text, "\n"), reminderClose) {
		start := strings.LastIndex(text, reminderOpen)
		if start < 0 {
			break
		}
		text = strings.TrimRight(text[:start], "\n")
	}
	return text
}
