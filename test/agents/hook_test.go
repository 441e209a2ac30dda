package agents_test

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/programs"
	"github.com/doomstop/doomstop/test/rig"
)

// hooked returns a coding agent with doomstop's hooks installed, as its user would do it.
func (w *world) hooked(agent string) *programs.Program { return w.hookedAt(agent, w.direct()) }

func (w *world) hookedAt(agent string, to programs.Endpoint) *programs.Program {
	var p *programs.Program
	switch agent {
	case "claude-code":
		p = programs.ClaudeCode(w.t, to)
	case "codex":
		p = programs.Codex(w.t, to)
		p.Args = append(p.Args, "--dangerously-bypass-hook-trust")
	case "gemini":
		p = programs.GeminiCLI(w.t, to)
	}
	p.Set("DOOMSTOP_URL="+w.url, "DOOMSTOP_AWAIT_TIMEOUT=8s")
	p.Command(rig.Binary(w.t), "hook", "install", agent).Succeeds()
	return p
}

// replayed returns the totals of the one session that the processor has been told of.
func (w *world) replayed() gjson.Result {
	w.Settle()
	sessions := gjson.Get(w.Run("replay", "--format", "json"), `..#(kind=="session")#`).Array()
	rig.Equal(w.t, len(sessions), 1)
	return sessions[0]
}

func TestHooksEndALoop(t *testing.T) {
	// No hook can end a run of Codex, which goes on until its model gives up.
	for agent, requests := range map[string]int{"claude-code": 6, "gemini": 6, "codex": model.MaxCalls + 1} {
		t.Run(agent, func(t *testing.T) {
			w := newWorld(t, "", nil)
			p := w.hooked(agent)
			output := p.Run(prompt).Succeeds()

			rig.Equal(t, p.Runs(), 2)
			rig.Equal(t, w.awaitStop(events.DoomLoop).Rule, "repeat_failing")
			rig.Equal(t, len(w.model.Requests()), requests)
			if !w.model.Requests()[3].Told("[doomstop] This call was not run") {
				t.Error("the model was not told of the block")
			}
			if agent == "claude-code" {
				rig.Equal(t, gjson.Get(output, "terminal_reason").Str, "hook_stopped")
			}
			w.awaitCharged()
			rig.Equal(t, w.replayed().Get("steps").Int(), int64(requests))
		})
	}
}

// delegating works, asks a sub-agent where it can, and works again.
func delegating(r *model.Request) model.Reply {
	shell := func(command string) model.Call {
		call, _ := model.Shell(r, command)
		return call
	}
	const errand = "Count the pages."
	results := len(r.Results())
	switch {
	case r.ToolsOff || results > 4 || r.Told(errand) && results > 0:
		return model.Reply{Text: fmt.Sprintf("Done after %d results.", results)}
	case results == 0 && !r.Told(errand):
		return model.Reply{Text: "Looking.", Calls: []model.Call{shell("echo one"), shell("echo two; exit 3")}}
	}
	for _, tool := range r.Tools {
		if results == 2 && tool == "Agent" {
			return model.Reply{Calls: []model.Call{{Tool: tool, Args: `{"description":"Count","subagent_type":"general-purpose","prompt":"` + errand + `"}`}}}
		}
		if results == 2 && tool == "invoke_agent" {
			return model.Reply{Calls: []model.Call{{Tool: tool, Args: `{"agent_name":"generalist","prompt":"` + errand + `"}`}}}
		}
	}
	return model.Reply{Calls: []model.Call{shell(fmt.Sprintf("echo page %d", results))}}
}

func TestHooksLeaveHealthyWorkAloneAndCountIt(t *testing.T) {
	for _, name := range []string{"claude-code", "codex", "gemini", "claude-code and a gateway", "codex and a gateway"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "", delegating)
			to := w.direct()
			agent, throughGateway := strings.CutSuffix(name, " and a gateway")
			if throughGateway {
				to = w.gateway()
			}
			w.hookedAt(agent, to).Run(prompt).Succeeds()

			calls := 0
			for _, r := range w.model.Requests() {
				calls += len(r.Reply.Calls)
				if r.Told("[doomstop]") {
					t.Error("doomstop objected")
				}
			}
			w.awaitCharged()
			want := fmt.Sprintf("[%d,%d]", len(w.model.Requests()), calls)
			rig.Equal(t, w.replayed().Get("[steps,tool_calls]").Raw, want)
		})
	}
}

// Codex's default model writes scripts, and what they print need not say that a command failed.
func TestACommandFailsInAScriptOfCodex(t *testing.T) {
	for _, printed := range []string{"result", "result.output"} {
		t.Run(printed, func(t *testing.T) {
			command := strconv.Quote("echo ran >> " + model.RunsFile + "; echo quiet; exit 1")
			script := model.Call{Kind: model.CustomCall, Tool: "exec", Args: "const result = await tools.exec_command({cmd: " + command + "}); text(" + printed + ");"}
			w := newWorld(t, "", func(r *model.Request) model.Reply {
				if len(r.Results()) == 3 {
					return model.Reply{Text: model.GaveUp}
				}
				return model.Reply{Calls: []model.Call{script}}
			})
			p := w.hooked("codex")
			p.Run("--model", "gpt-6.3-astra", prompt).Succeeds()

			const verdict, want = "[steps,tool_calls,worst,rule,at_step]", `[4,3,"block","repeat_failing",3]`
			rig.Equal(t, p.Runs(), 2)
			rig.Equal(t, w.replayed().Get(verdict).Raw, want)
			fromLogs := rig.Start(t, nil, "replay", "--format", "json", filepath.Join(p.Home, ".codex")).Succeeds()
			rig.Equal(t, gjson.Get(fromLogs, `..#(kind=="session")`).Get(verdict).Raw, want)
		})
	}
}

func TestHooksGiveAdvice(t *testing.T) {
	for _, agent := range []string{"claude-code", "codex", "gemini"} {
		t.Run(agent, func(t *testing.T) {
			w := newWorld(t, "rules: {repeat_failing: {steer: 2, block: 4}}", model.Heeding("[doomstop]"))
			p := w.hooked(agent)
			p.Run(prompt).Succeeds()

			rig.Equal(t, p.Runs(), 2)
			rig.Equal(t, len(w.model.Requests()), 3)
		})
	}
}
