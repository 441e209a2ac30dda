package transcript

import (
	"regexp"
	"strings"
)

// Most transcripts carry no error flag, so failure is judged from how the text begins.
// A wrong "failed" can block a healthy call sooner, so only general conventions count.
var (
	// exitCode is a status that the harness put first. It overrules the text after it.
	exitCode = regexp.MustCompile(`(?i)^[<\[({"\s]*(?:(?:command|process) (?:failed|exited|finished) with (?:exit )?|return[ _]?|exit[ _]?)(?:code|status)["\s>:=]+(-?\d+)\b`)

	failure = regexp.MustCompile(`(?i)^(?:` + strings.Join([]string{
		`[<\[(*\s]*(?:tool[ _](?:use_|call )?|mcp |api |http )?(?:error|exception|fatal|failed|failure|panic)(?:[:>\])*!]|\s+[^\s=:]|\s*$)`,
		`traceback \(most recent call last\)`,
		`[\w.]+(?:error|exception)(?::|\()`,
		`an? (?:\w+ )?(?:error|exception) (?:has )?occurred`,
		`(?:cannot|can't|could not|couldn't|unable to|invalid|permission denied|no such file|command not found)\b`,
		// A program's complaint, as in "ls: cannot access".
		`[\w./+-]+: [^\n]*?\b(?:cannot|can't|invalid|illegal|unrecognized|unknown (?:option|command|predicate)|missing (?:operand|argument)|no such file|not a directory|is a directory|syntax error|command not found|permission denied)\b`,
		`[^\n{\["]{0,60}\btimed out\b`,
		`timeout\b`,
		// JSON envelopes.
		`\{\s*(?:"(?:jsonrpc|id)"\s*:\s*[^,]+,\s*)*["']errors?["']\s*:\s*(?:["'][^"']|\{\s*["']|\[\s*[^\]\s]|true)`,
		`\{\s*["'](?:(?:type|status)["']\s*:\s*["'](?:error|failed|failure)["']|(?:ok|success)["']\s*:\s*false)`,
		`success: false\b`,
	}, "|") + `)`)

	// mcpText opens an MCP result, as JSON or as Python prints it, up to its first text.
	mcpText = regexp.MustCompile(`^(?:meta=\S+ content=\[TextContent\(type='text', text=['"]|\{\s*"content"\s*:\s*\[\s*\{\s*"type"\s*:\s*"text"\s*,\s*"text"\s*:\s*")`)
	mcpFlag = regexp.MustCompile(`(?:\bisError=True|"isError"\s*:\s*true\s*\})\s*$`)

	formatComplaint = regexp.MustCompile(`(?i)^[^\n]{0,200}(?:` + strings.Join([]string{
		`\bexactly one (?:action|command|tool call|code block)`,
		`\b(?:format|parse|parsing) error\b`,
		`\b(?:invalid|incorrect|wrong) (?:response|output|action) format\b`,
		`\b(?:output|response) was not formatted correctly`,
		`\b(?:could not|couldn't|failed to) parse your\b`,
		`\bno (?:\w+ )?(?:action|command|tool calls?|code(?: block)?) (?:was |were )?found\b`,
		`\byou did not (?:use|call) a tool\b`,
	}, "|") + `)`)
)

// judged is how much of a text's start is looked at.
const judged = 300

// failed reports whether a tool's output reads as a failure.
func failed(output string) bool {
	output = strings.TrimSpace(output)
	head := output[:min(len(output), judged)]
	if code := exitCode.FindStringSubmatch(head); code != nil {
		return code[1] != "0"
	}
	if envelope := mcpText.FindString(head); envelope != "" {
		if mcpFlag.MatchString(output[max(0, len(output)-40):]) {
			return true
		}
		head = head[len(envelope):]
	}
	return failure.MatchString(head)
}

// complaint reports whether a user message is a harness asking for a reply in the right
// format. That is a retry, not new work from a person.
func complaint(text string) bool {
	return formatComplaint.MatchString(text[:min(len(text), judged)])
}
