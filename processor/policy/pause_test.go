package policy_test

import (
	"testing"
	"time"

	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/rig"
)

func TestACaseSharesChangesOrLeavesItsToolsPause(t *testing.T) {
	p, err := policy.Parse("policy", `
tools:
  Bash:
    pause_when_failing: {rest: 10s}
    when:
      - {arguments: {command: "ls*"}, role: browse}
      - {arguments: {command: "git*"}, pause_when_failing: {sessions: 2}}
      - {arguments: {command: "test*"}, pause_when_failing: false}
`)
	rig.Must(t, err)
	tool := p.For("acme").Tool("Bash")
	of := func(command string) *policy.Pause { return tool.With([]byte(`{"command":"` + command + `"}`)).Pause }
	rig.Equal(t, of("ls"), tool.Pause)
	rig.Equal(t, of("test") == nil, true)
	const calls = `{"command":"git*"}`
	rig.Equal(t, *of("git"), policy.Pause{Calls: calls, ID: policy.PauseID(calls), Sessions: 2, ErrorRate: 0.8, Window: time.Minute, Rest: 10 * time.Second})
	rig.Equal(t, tool.FindPause(policy.PauseID(calls)), of("git"))
	rig.Equal(t, p.For("acme").Tool("Read").Pause == nil, true)
}

func TestAMistakenPauseIsRefused(t *testing.T) {
	for value, phrase := range map[string]string{
		"sometimes":        "is not true or false",
		"{session: 5}":     "unknown key",
		"{sessions: 0}":    "from 1 up",
		"{sessions: off}":  "cannot be off",
		"{error_rate: 80}": "up to 1",
		"{rest: 30}":       "with its unit",
		"{window: 2h}":     "is not between",
	} {
		_, err := policy.Parse("policy", "tools: {fetch: {pause_when_failing: "+value+"}}")
		if err == nil {
			t.Fatalf("%s was accepted", value)
		}
		rig.Contains(t, err.Error(), "tools.fetch.pause_when_failing", phrase)
	}
}
