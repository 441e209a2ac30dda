package provider

import (
	"regexp"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/provider/rawjson"
)

// ResultFlag is what a format says of a result's outcome, apart from its text.
type ResultFlag int

const (
	Unflagged ResultFlag = iota
	FlaggedOK
	FlaggedFailed
)

// outcomeFlag reads an is_error or a status. The status "success" is a default, which
// frameworks give to every tool that returned, so it leaves the text to be judged.
func outcomeFlag(value gjson.Result) ResultFlag {
	switch strings.ToLower(value.String()) {
	case "true", "1", "error", "failed":
		return FlaggedFailed
	case "false", "0":
		return FlaggedOK
	}
	return Unflagged
}

// ReadResult reads a tool's output: a string, a list of blocks, or any other JSON.
func ReadResult(content gjson.Result, flag ResultFlag) ToolResult {
	result := ToolResult{Failed: flag == FlaggedFailed}
	if content.Type == gjson.Null {
		return result
	}
	text, plain := PlainText(content)
	if plain {
		text = withoutTrailingReminders(text)
	}
	if !plain || content.Type == gjson.String && len(text) == len(content.Str) {
		result.Output = jsontext.Value(content.Raw)
	} else {
		result.Output, _ = jsontext.AppendQuote(nil, text) // invalid UTF-8 becomes U+FFFD
	}
	if flag == Unflagged {
		result.Failed = ReadsAsFailure(text)
	}
	return result
}

// PlainText returns content as text if that is all it holds, and otherwise as JSON.
func PlainText(content gjson.Result) (text string, plain bool) {
	if content.Type == gjson.String {
		return content.Str, true
	}
	if !content.IsArray() {
		return content.Raw, false
	}
	var joined strings.Builder
	separator := ""
	for _, block := range content.ForEach {
		part, ok := textOfBlock(rawjson.MembersOf(block))
		if !ok {
			return content.Raw, false
		}
		joined.WriteString(separator)
		joined.WriteString(part)
		separator = "\n"
	}
	if separator == "" {
		return content.Raw, false
	}
	return joined.String(), true
}

// judgedBytes is how much of a text's start, or of its end, is looked at.
const judgedBytes = 300

// lazyPattern compiles on first use, because a hook pays for every start of the program.
func lazyPattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// Most formats carry no error flag, so failure is judged from the text. A wrong "failed"
// can block a healthy call sooner, so only the conventions of real programs count.
var (
	// leadingExitCode is a status that the harness put first. It overrules the text after it.
	leadingExitCode = lazyPattern(`(?i)^(?:(?:chunk id|wall time):[^\n]*\n)*[<\[({"\s]*` +
		`(?:(?:command|process) (?:failed|exited|finished) with (?:exit )?|return[ _]?|exit[ _]?)(?:code|status)["\s>:=]+(-?\d+)\b`)

	// trailingExitCode is a status that the harness put last: older Codex, OpenHands, Copilot CLI.
	trailingExitCode = lazyPattern(`(?:"metadata":\s*\{\s*"exit_code":\s*(-?\d+),[^{}]*\}\s*\}|\[(?:The c|C)ommand (?:finished|completed) with exit code (-?\d+)\.?\]|<(?:exited|shellId: \S+ completed) with exit code (-?\d+)>)$`)

	// scriptExitCode is in the JSON that a script of Codex prints of each command that it ran.
	scriptExitCode = lazyPattern(`(?m)(?:^\s*|[{,]\s*)"exit_code":\s*(-?\d+)`)

	// geminiTrailer ends the output of Gemini CLI's shell, which leaves out an exit code of 0.
	geminiTrailer = lazyPattern(`(?:\nExit Code: (\S+))?(?:\nSignal: (\S+))?(?:\nBackground PIDs: .*)?\nProcess Group PGID: \S+\s*(?:</\w+>)?$`)

	failureOpening = lazyPattern(`(?i)^(?:` + strings.Join([]string{
		`[<\[(*\s]*(?:tool[ _](?:use_|call )?|mcp |api |http )?(?:error|exception|fatal|failed|failure|panic)(?:[:>\])*!]|\s+[^\s=:]|\s*$)`,
		`traceback \(most recent call last\)`,
		`[\w.]+(?:error|exception)(?::|\()`,
		`an? (?:\w+ )?(?:error|exception) (?:has )?occurred`,
		`(?:cannot|can't|could not|couldn't|unable to|invalid|permission denied|no such file|command not found)\b`,
		// Codex's own tools.
		`(?:apply_patch verification|exec_command|write_stdin) failed\b|unsupported call: `,
		// A program's complaint, as in "ls: cannot access".
		`[\w./+-]+: [^\n]*?\b(?:cannot|can't|invalid|illegal|unrecognized|unknown (?:option|command|predicate)|missing (?:operand|argument)|no such file|not a directory|is a directory|syntax error|command not found|permission denied)\b`,
		`[^\n{\["]{0,60}\btimed out\b`,
		`timeout\b`,
		// JSON envelopes.
		`\{\s*(?:"(?:jsonrpc|id)"\s*:\s*[^,]+,\s*)*["']errors?["']\s*:\s*(?:["'][^"']|\{\s*["']|\[\s*[^\]\s]|true)`,
		`\{\s*["'](?:(?:type|status)["']\s*:\s*["'](?:error|failed|failure)["']|(?:ok|success)["']\s*:\s*false)`,
		`success: false\b`,
	}, "|") + `)`)

	// mcpOpening opens an MCP result, as JSON or as Python prints it, up to its first text.
	mcpOpening = lazyPattern(`^(?:meta=\S+ content=\[TextContent\(type='text', text=['"]|\{\s*"content"\s*:\s*\[\s*\{\s*"type"\s*:\s*"text"\s*,\s*"text"\s*:\s*")`)
	mcpFlag    = lazyPattern(`(?:\bisError=True|"isError"\s*:\s*true\s*\})\s*$`)
)

// ReadsAsFailure reports whether a tool's output, which nothing flags, is that of a failure.
func ReadsAsFailure(output string) bool {
	output = strings.TrimSpace(output)
	head := output[:min(len(output), judgedBytes)]
	end := output[max(0, len(output)-judgedBytes):]
	if strings.HasPrefix(head, "Script ") && strings.Contains(head, "\nWall time") {
		return scriptFailed(output)
	}
	if failed, stated := statedExit(head, end); stated {
		return failed
	}
	// Pydantic AI and LangChain end a failure with a request to the model.
	if strings.HasSuffix(end, "Fix the errors and try again.") || strings.HasSuffix(end, "Please fix your mistakes.") {
		return true
	}
	if envelope := mcpOpening().FindString(head); envelope != "" {
		if mcpFlag().MatchString(end) {
			return true
		}
		head = head[len(envelope):]
	}
	return failureOpening().MatchString(head)
}

// scriptFailed judges the output of a script of Codex, which fails if it or any of its commands does.
func scriptFailed(output string) bool {
	if strings.HasPrefix(output, "Script failed") {
		return true
	}
	for {
		at := scriptExitCode().FindStringSubmatchIndex(output)
		if at == nil {
			return false
		}
		if output[at[2]:at[3]] != "0" {
			return true
		}
		output = output[at[1]:]
	}
}

// statedExit looks for a command's exit code at the start and the end of its output.
func statedExit(head, end string) (failed, stated bool) {
	if code := leadingExitCode().FindStringSubmatch(head); code != nil {
		return code[1] != "0", true
	}
	if strings.Contains(end, "Process Group PGID:") {
		if trailer := geminiTrailer().FindStringSubmatch(end); trailer != nil {
			clean := func(field string) bool { return field == "" || field == "0" || field == "(none)" }
			return !clean(trailer[1]) || !clean(trailer[2]), true
		}
	}
	if strings.Contains(end, "exit_code") || strings.Contains(end, "exit code") {
		if code := trailingExitCode().FindStringSubmatch(end); code != nil {
			return code[1]+code[2]+code[3] != "0", true
		}
	}
	return false, false
}
