package hook

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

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
		stages: map[string]stage{
			"SessionStart":       sessionStart,
			"UserPromptSubmit":   promptGiven,
			"SubagentStart":      subAgentStart,
			"PreToolUse":         beforeCall,
			"PostToolUse":        afterCall,
			"PostToolUseFailure": afterCall,
			"PostToolBatch":      afterStep,
			"PreCompact":         compaction,
			"SubagentStop":       otherStage,
			"Stop":               turnEnd,
			"SessionEnd":         sessionEnd,
		},
	}
}

func (c claudeCode) read(input gjson.Result) notice {
	n := commonNotice(input, c.settings().stages)
	if n.log != "" {
		folder := filepath.Join(strings.TrimSuffix(n.log, ".jsonl"), "subagents")
		n.otherLogs = append(n.otherLogs, logsIn(folder)...)
		n.otherLogs = append(n.otherLogs, filepath.Join(folder, "model-calls", "calls.jsonl.record"))
	}
	n.marksSteps = input.Get("prompt_id").Exists() // a later addition than PostToolBatch
	switch n.event {
	case "UserPromptSubmit":
		// The others are its own wake-ups, and messages from other agents.
		n.automatic = !slices.Contains([]string{"", "user", "sdk"}, input.Get("source").Str)
	case "PostToolUse":
		n.result = provider.ReadResult(claudeOutput(input.Get("tool_response")), provider.FlaggedOK)
	case "PostToolUseFailure":
		n.result = provider.ReadResult(input.Get("error"), provider.FlaggedFailed)
	}
	return n
}

// claudeOutput comes close to what the model sees of a tool's response: its text, so that the
// rules can tell which lines are new, and not how long it took, which differs each time.
func claudeOutput(response gjson.Result) gjson.Result {
	switch {
	case response.Get("file.content").Type == gjson.String:
		return response.Get("file.content")
	case response.Get("mode").Str == "content":
		return response.Get("content")
	case response.Get("stdout").Str != "" && response.Get("stderr").Str == "":
		return response.Get("stdout")
	}
	text := response.Raw
	for _, timing := range [...]string{"durationMs", "durationSeconds", "totalDurationMs"} {
		if shorter, err := sjson.Delete(text, timing); err == nil {
			text = shorter
		}
	}
	return gjson.Parse(text)
}

func (claudeCode) answer(n notice, v verdict) *answer {
	switch {
	case v.refusal == "":
		return advising(n, v)
	case n.stage == beforeCall:
		return denying(n, v).ending(v)
	case n.stage == promptGiven:
		return &answer{Decision: "block", Reason: v.reasonForPerson()}
	}
	return answer{}.ending(v)
}
