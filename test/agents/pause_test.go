package agents_test

import (
	"slices"
	"testing"

	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/programs"
	"github.com/doomstop/doomstop/test/rig"
)

func TestAPausedToolNeverRuns(t *testing.T) {
	const told = "An operator has paused the tool"
	for name, c := range map[string]struct {
		tool  string
		start func(*world) *programs.Program
	}{
		"hook of Claude Code":     {"Bash", func(w *world) *programs.Program { return w.hooked("claude-code") }},
		"hook of Codex":           {"Bash", func(w *world) *programs.Program { return w.hooked("codex") }},
		"hook of Gemini CLI":      {"run_shell_command", func(w *world) *programs.Program { return w.hooked("gemini") }},
		"gateway and Claude Code": {"Bash", func(w *world) *programs.Program { return programs.ClaudeCode(w.t, w.gateway()) }},
		"gateway and the AI SDK":  {"fetch_invoice", func(w *world) *programs.Program { return gatewayScript("vercel.mjs", "whole")(w.t, w.gateway()) }},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "", model.Heeding(told))
			w.Run("tool", "pause", c.tool, "--all-tenants", "--why", "a test")
			p := c.start(w)
			p.Run(prompt).Succeeds()

			rig.Equal(t, p.Runs(), 0)
			rig.Equal(t, slices.ContainsFunc(w.model.Requests(), func(r *model.Request) bool { return r.Told(told) }), true)
		})
	}
}
