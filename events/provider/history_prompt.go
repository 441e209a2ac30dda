package provider

import (
	"slices"
	"strings"

	"github.com/doomstop/doomstop/events"
)

// How the texts begin that harnesses write under the user's name.
var (
	summaryOpenings = [...]string{
		"This session is being continued from a previous conversation", // Claude Code
		"Another language model started to solve this problem",         // Codex
		"<state_snapshot>", // Gemini CLI
		"Here is a summary of the conversation to date", // LangChain
	}
	// These tell the model something, and ask for nothing.
	noticeOpenings = [...]string{
		"<local-command-", "<command-name>/compact<", "<task-notification>", "[Request interrupted", // Claude Code
		"<environment_context>", "<user_instructions>", "# AGENTS.md instructions", // Codex
		"<turn_aborted>", "<subagent_notification>", "<user_shell_command>", "<skill>",
		"<session_context>", "This is the Gemini CLI.", "<hook_context>", // Gemini CLI
	}
	// These send the model back to the same work.
	retryOpenings = [...]string{
		"Stop hook feedback:", "SubagentStop hook feedback:", // Claude Code
		"<hook_prompt",                                       // Codex
		"System: Please continue.", "System: Potential loop", // Gemini CLI
		"Continue if you have next steps",     // opencode
		"Please continue working on the task", // OpenHands
		"Validation feedback:",                // Pydantic AI
	}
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
	case opensWithAny(head, summaryOpenings[:]):
		m.Compaction = true
	case len(m.Results) > 0: // text beside a result is the harness's comment on it
	case head == "" && m.noticed:
	case opensWithAny(head, retryOpenings[:]) || formatComplaint().MatchString(head):
		m.Prompt = events.Retry
	default:
		m.Prompt = events.Human
	}
}

func opensWithAny(text string, openings []string) bool {
	return slices.ContainsFunc(openings, func(opening string) bool { return strings.HasPrefix(text, opening) })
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
	if opensWithAny(rest, noticeOpenings[:]) {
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
