package hook

import (
	"path/filepath"
	"time"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/provider"
)

// gemini tells a hook neither a call's id nor which sub-agent made it. Its logs tell both.
type gemini struct{}

func (gemini) Name() string { return "gemini" }

func (gemini) settings() settings {
	return settings{
		folder:       ".gemini",
		homeVariable: "GEMINI_CLI_HOME",
		file:         "settings.json",
		timeUnit:     time.Millisecond,
		// PreCompress is left out: it runs before every request, whether or not a compaction follows.
		stages: map[string]stage{
			"SessionStart": sessionStart,
			"BeforeAgent":  promptGiven,
			"BeforeTool":   beforeCall,
			"AfterTool":    afterCall,
			"AfterAgent":   turnEnd,
			"SessionEnd":   sessionEnd,
		},
	}
}

func (g gemini) read(input gjson.Result) notice {
	n := commonNotice(input, g.settings().stages)
	n.compactionsInLog = true
	if n.event == "PreCompress" && input.Get("trigger").Str != "auto" {
		n.stage = compaction
	}
	if n.log != "" && filepath.IsLocal(n.session) {
		n.otherLogs = logsIn(filepath.Join(filepath.Dir(n.log), n.session))
	}
	response := input.Get("tool_response")
	flag := provider.Unflagged
	if response.Get("error").Type != gjson.Null {
		flag = provider.FlaggedFailed
	}
	output := response.Get("llmContent")
	if !output.Exists() {
		output = response
	}
	n.result = provider.ReadResult(output, flag)
	return n
}

func (gemini) answer(n notice, v verdict) *answer {
	switch {
	case v.refusal == "":
		return advising(n, v)
	case n.stage == turnEnd: // a denial here would send the model back to work
		return answer{}.ending(v)
	case n.stage == promptGiven:
		return answer{Decision: "deny", Reason: v.reasonForPerson()}.ending(v)
	}
	return answer{Decision: "deny", Reason: v.refusal}.ending(v)
}
