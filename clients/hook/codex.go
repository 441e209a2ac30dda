package hook

import (
	"time"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/provider"
)

// codex lets no tool hook end a run. A stop refuses every call instead, and the prompts that it outlasts.
type codex struct{}

func (codex) Name() string { return "codex" }

func (codex) settings() settings {
	return settings{
		folder:         ".codex",
		folderVariable: "CODEX_HOME",
		file:           "hooks.json",
		timeUnit:       time.Second,
		nextStep:       "Codex skips a hook until you trust it: start codex, and review it with /hooks.",
		stages: map[string]stage{
			"SessionStart":     sessionStart,
			"UserPromptSubmit": promptGiven,
			"SubagentStart":    subAgentStart,
			"PreToolUse":       beforeCall,
			"PostToolUse":      afterCall,
			"PreCompact":       compaction,
			"SubagentStop":     otherStage,
			"Stop":             turnEnd,
			"SessionEnd":       sessionEnd,
		},
	}
}

func (c codex) read(input gjson.Result) notice {
	n := commonNotice(input, c.settings().stages)
	n.result = provider.ReadResult(input.Get("tool_response"), provider.Unflagged)
	n.resultInLog = true // the hook is given a command's output, but not its exit code
	n.runsScripts = true
	return n
}

func (codex) answer(n notice, v verdict) *answer {
	switch {
	case v.refusal == "":
		return advising(n, v)
	case n.stage == beforeCall:
		return denying(n, v) // with continue or stopReason beside it, Codex would run the call
	case n.stage == promptGiven:
		return &answer{Decision: "block", Reason: v.reasonForPerson()}
	}
	return answer{}.ending(v)
}
