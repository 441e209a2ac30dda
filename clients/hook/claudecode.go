package hook

import (
	"path/filepath"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/provider"
)

// claudeCode writes its log some time after the fact, and its hooks tell the rest.
type claudeCode struct{}

func (claudeCode) Name() string { return "claude-code" }

func (claudeCode) settings() settings {
	return settings{
		folder:         ".claude",
		folderVariable: "CLAUDE_CONFIG_DIR",
		file:           "settings.json",
		timeUnit:       time.Second,
		moments: map[string]moment{
			"SessionStart":       sessionStart,
			"UserPromptSubmit":   promptGiven,
			"SubagentStart":      subAgentStart,
			"PreToolUse":         beforeCall,
			"PostToolUse":        afterCall,
			"PostToolUseFailure": afterCall,
			"PostToolBatch":      afterStep,
			"PreCompact":         compaction,
			"SubagentStop":       otherMoment,
			"Stop":               turnEnd,
			"SessionEnd":         sessionEnd,
		},
	}
}

func (c claudeCode) read(input gjson.Result) notice {
	n := commonNotice(input, c.settings().moments)
	if n.log != "" {
		folder := filepath.Join(strings.TrimSuffix(n.log, ".jsonl"), "subagents")
		n.otherLogs = append(n.otherLogs, logsIn(folder)...)
		n.otherLogs = append(n.otherLogs, filepath.Join(folder, "model-calls", "calls.jsonl.record"))
	}
	switch n.event {
	case "PostToolUse":
		n.result = provider.ReadResult(claudeOutput(input.Get("tool_response")), provider.FlaggedOK)
	case "PostToolUseFailure":
		n.result = provider.ReadResult(input.Get("error"), provider.FlaggedFailed)
	}
	return n
}

// claudeOutput picks the text that the model sees out of a shell's or a file reader's response,
// so that the rules can tell which of its lines are new.
func claudeOutput(response gjson.Result) gjson.Result {
	if content := response.Get("file.content"); content.Type == gjson.String {
		return content
	}
	if stdout := response.Get("stdout"); stdout.Str != "" && response.Get("stderr").Str == "" {
		return stdout
	}
	return response
}

func (claudeCode) answer(n notice, v verdict) *answer {
	switch {
	case v.refusal == "":
		return advising(n, v)
	case n.moment == beforeCall:
		return denying(n, v).ending(v)
	case n.moment == promptGiven:
		return &answer{Decision: "block", Reason: v.refusal}
	}
	return answer{}.ending(v)
}
