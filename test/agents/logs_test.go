package agents_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/importers/transcript"
	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/programs"
	"github.com/doomstop/doomstop/test/rig"
)

// workThenFail runs two commands at once, fails four times in one way, and then gives up.
func workThenFail(r *model.Request) model.Reply {
	results := len(r.Results())
	switch {
	case r.ToolsOff || results >= 6:
		return model.Reply{Text: model.FinalAnswer}
	case results > 0:
		return model.Reply{Calls: []model.Call{model.FailingCall(r)}}
	}
	first, _ := model.Shell(r, "echo 'Error: a line of a log'")
	second, _ := model.Shell(r, "echo fine")
	return model.Reply{Text: "Looking.", Calls: []model.Call{first, second}}
}

func TestLogsOfRealProgramsReplay(t *testing.T) {
	inHome := func(folder string) func(*programs.Program) string {
		return func(p *programs.Program) string {
			p.Run(prompt).Succeeds()
			return filepath.Join(p.Home, folder)
		}
	}
	for name, c := range map[string]struct {
		start func(testing.TB, programs.Endpoint) *programs.Program
		run   func(*programs.Program) (logs string)
	}{
		"claude-code": {programs.ClaudeCode, inHome(".claude")},
		"codex":       {programs.Codex, inHome(".codex")},
		"gemini":      {programs.GeminiCLI, inHome(".gemini")},
		"opencode":    {programs.Opencode, exportFromOpencode},
	} {
		t.Run(name, func(t *testing.T) {
			m := model.Start(t, model.Options{Script: workThenFail})
			logs := c.run(c.start(t, programs.Endpoint{URL: m.URL}))
			rig.Must(t, m.Err())
			rig.Equal(t, storyIn(t, logs), "human text call call ok ok"+strings.Repeat(" call error", 4)+" text")

			var sessions []gjson.Result
			for line := range strings.Lines(rig.Start(t, nil, "replay", "--format", "json", logs).Succeeds()) {
				if gjson.Get(line, "kind").Str == "session" {
					sessions = append(sessions, gjson.Parse(line))
				}
			}
			rig.Equal(t, len(sessions), 1)
			rig.Equal(t, sessions[0].Get("[steps,tool_calls,rule,at_step]").Raw, `[6,6,"repeat_failing",4]`)
			rig.Equal(t, sessions[0].Get("cost_usd").Raw, m.Bill().String())
		})
	}
}

// exportFromOpencode gives the session a title, since no export has the request that makes one up.
func exportFromOpencode(p *programs.Program) string {
	first, _, _ := strings.Cut(p.Run("--format", "json", "--title", "Invoice", prompt).Succeeds(), "\n")
	export := p.Command(p.Args[0], "export", gjson.Get(first, "sessionID").Str)
	return p.WriteHome("export.json", export.Succeeds())
}

// storyIn has a word for each event in the logs, usage aside.
func storyIn(t *testing.T, logs string) string {
	var words []string
	reader := transcript.Reader{
		Problem: func(p *transcript.Problem) { t.Error(p) },
		Event: func(it *transcript.Item) error {
			switch e := it.Event; e.Type {
			case events.Turn:
				words = append(words, string(e.Source))
			case events.ToolCall:
				words = append(words, "call")
			case events.ToolResult:
				words = append(words, string(e.Status))
			case events.Text, events.Compaction:
				words = append(words, string(e.Type))
			}
			return nil
		},
	}
	rig.Must(t, reader.Read(t.Context(), logs))
	return strings.Join(words, " ")
}
