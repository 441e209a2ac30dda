package hook

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/test/rig"
)

func makeCall(id string) string {
	return fmt.Sprintf(`"tool_name":"Bash","tool_use_id":%q,"tool_input":{"command":"make","description":"Try %s"}`, id, id)
}

func TestAFailingCallIsRefusedInEachAgentsWords(t *testing.T) {
	w := newWorld(t, "{}")
	const shape = `[decision,hookSpecificOutput.permissionDecision,continue]`
	for _, c := range []struct {
		agent                          Agent
		prompt, before, after, failure string
		block, stop                    string
	}{
		{
			agent: claudeCode{}, prompt: "UserPromptSubmit", before: "PreToolUse", after: "PostToolUseFailure", failure: `"error":"Exit code %d"`,
			block: `["deny"]`, stop: `["deny",false]`,
		},
		{
			agent: codex{}, prompt: "UserPromptSubmit", before: "PreToolUse", after: "PostToolUse", failure: `"tool_response":"Error %d"`,
			block: `["deny"]`, stop: `["deny"]`,
		},
		{
			agent: gemini{}, prompt: "BeforeAgent", before: "BeforeTool", after: "AfterTool",
			failure: `"tool_response":{"llmContent":"Output: no\nExit Code: %d\nProcess Group PGID: 7"}`,
			block:   `["deny"]`, stop: `["deny",false]`,
		},
	} {
		t.Run(c.agent.Name(), func(t *testing.T) {
			chat := w.chat(t, c.agent)
			try := func(n int) string {
				call := makeCall(fmt.Sprint("c", n))
				if c.agent == (gemini{}) {
					call = strings.Replace(call, "tool_use_id", "unused", 1)
				}
				answer := chat.hook(c.before, call)
				if answer == "" {
					return chat.hook(c.after, call+","+fmt.Sprintf(c.failure, 2))
				}
				rig.Contains(t, answer, "[doomstop] ")
				return gjson.Get(answer, shape).Raw
			}
			rig.Equal(t, chat.hook(c.prompt, `"prompt":"Build it."`), "")
			for n, want := range []string{"", "", c.block, c.block, c.block, c.stop, c.stop} {
				rig.Equal(t, try(n), want)
			}
			rig.Equal(t, chat.hook(c.prompt, `"prompt":"I have mended it."`), "")
			rig.Equal(t, try(9), "")
		})
	}
}

func TestHooksAndLogAreJoined(t *testing.T) {
	w := newWorld(t, "{}")
	failed := func(id string) string { return makeCall(id) + `,"error":"A secret error."` }

	t.Run("a log that is behind", func(t *testing.T) {
		c := w.chat(t, claudeCode{})
		c.write(claudeReply(1, ""))
		c.hook("PreToolUse", makeCall("a"))
		c.hook("PostToolUseFailure", failed("a"))
		c.hook("PostToolBatch", "")
		for _, id := range []string{"b", "c"} { // one reply, whose calls run in turn
			c.hook("PreToolUse", makeCall(id))
			c.hook("PostToolUseFailure", failed(id))
		}
		last := claudeReply(3, "")
		c.write(claudeReply(1, "a") + claudeFailure("a") + claudeReply(2, "b") + claudeReply(2, "c") + claudeFailure("b") + claudeFailure("c") + last[:40])
		c.hook("PostToolBatch", "")
		c.write(last[40:])
		c.hook("Stop", "")
		c.hook("SessionEnd", "")
		rig.Equal(t, c.story(), "usage 1; text 1; tool_call 1; tool_result error; tool_call 2; tool_result error; tool_call 2; tool_result error; "+
			"usage 2; usage 3; text 3; session_end")
		rig.Equal(t, c.cost(), "0.009")
		if all := strings.Join(w.sent, ""); strings.Contains(all, "secret") {
			t.Error("text or an output left the machine:", all)
		}
	})

	t.Run("calls that pass no hook", func(t *testing.T) {
		c := w.chat(t, claudeCode{})
		for n := range 6 {
			id := fmt.Sprint("c", n)
			c.write(claudeReply(n, id) + claudeFailure(id))
			rig.Equal(t, gjson.Get(c.hook("PostToolBatch", ""), "continue").Exists(), n == 5)
		}
	})

	t.Run("Codex's exit code", func(t *testing.T) {
		c := w.chat(t, codex{})
		item := func(payload string) string { return `{"type":"response_item","payload":` + payload + "}\n" }
		c.write(`{"type":"session_meta","payload":{"id":"SESSION"}}` + "\n" + item(`{"type":"function_call","name":"exec_command","call_id":"a"}`))
		c.hook("PreToolUse", makeCall("a"))
		c.hook("PostToolUse", makeCall("a")+`,"tool_response":"quiet"`)
		c.write(item(`{"type":"function_call_output","call_id":"a","output":"Chunk ID: 0a1b2c\nWall time: 1 seconds\nProcess exited with code 1\nOutput:\nquiet"}`))
		c.hook("SessionEnd", "")
		rig.Equal(t, c.story(), "tool_call 1; tool_result error; session_end")
	})

	t.Run("the calls of a script of Codex", func(t *testing.T) {
		c := w.chat(t, codex{})
		line := func(kind, payload string, args ...any) {
			c.write(fmt.Sprintf(`{"type":"`+kind+`","payload":`+payload+"}\n", args...))
		}
		script := func(id, output string, commands func()) {
			line("response_item", `{"type":"custom_tool_call","name":"exec","call_id":%q,"input":"run()"}`, id)
			commands()
			line("response_item", `{"type":"custom_tool_call_output","call_id":%q,"output":%q}`, id, output)
		}
		command := func(id string, whileItRuns func()) {
			call := strings.Replace(makeCall(id), "make", "make "+id, 1)
			c.hook("PreToolUse", call)
			whileItRuns()
			c.hook("PostToolUse", call+`,"tool_response":"quiet"`)
		}
		exit := func(id string, code int) {
			line("event_msg", `{"type":"item_completed","item":{"type":"CommandExecution","id":%q,"aggregated_output":"quiet","exit_code":%d}}`, id, code)
		}
		line("session_meta", `{"id":"SESSION"}`)
		script("a", "quiet", func() {
			command("in time", func() { exit("in time", 1) })
			command("late", func() {})
			exit("late", 0)
		})
		script("b", "Exit code 1", func() { command("never logged", func() {}) })
		script("c", "Error: it made no call", func() {})
		c.hook("SessionEnd", "")
		rig.Equal(t, c.story(), "tool_call 1; tool_result error; tool_call 1; tool_result ok; tool_call 2; tool_result error; "+
			"tool_call 3; tool_result error; session_end")
	})

	t.Run("parallel calls", func(t *testing.T) {
		c := w.chat(t, claudeCode{})
		c.write(claudeReply(1, ""))
		var hooks sync.WaitGroup
		for n := range 4 {
			hooks.Go(func() { rig.Equal(t, c.hook("PreToolUse", makeCall(fmt.Sprint(n))), "") })
		}
		hooks.Wait()
		rig.Equal(t, c.story(), "usage 1; text 1"+strings.Repeat("; tool_call 1", 4))
	})

	t.Run("sub-agents, compactions and notices", func(t *testing.T) {
		c := w.chat(t, claudeCode{})
		c.hook("UserPromptSubmit", `"prompt":"Go."`)
		c.hook("SubagentStart", `"agent_id":"sub"`)
		c.hook("PreToolUse", `"agent_id":"sub",`+makeCall("a"))
		c.hook("UserPromptSubmit", `"prompt":"<task-notification>Done</task-notification>"`)
		c.hook("PreCompact", `"trigger":"auto"`)
		c.hook("SessionStart", `"source":"compact"`)
		rig.Equal(t, c.story(), "turn human; sub turn agent; sub tool_call 1; compaction")
	})

	t.Run("history that a fork copies", func(t *testing.T) {
		c := w.chat(t, claudeCode{})
		c.hook("SessionStart", `"source":"fork"`)
		c.write(strings.Replace(claudeReply(1, ""), "NOW", "2026-01-02T03:04:05Z", 1) + claudeReply(2, ""))
		c.hook("Stop", "")
		rig.Equal(t, c.cost(), "0.003")
	})

	t.Run("a stop hook that keeps sending the model back", func(t *testing.T) {
		c := w.chat(t, claudeCode{})
		for n := range 20 {
			c.write(claudeReply(n, ""))
			if gjson.Get(c.hook("Stop", ""), "continue").Exists() {
				return
			}
			c.write(fmt.Sprintf(`{"type":"user","sessionId":"SESSION","uuid":"f%d","isMeta":true,"message":{"content":"Stop hook feedback:\nNot yet."}}`+"\n", n))
		}
		t.Error("it was never stopped:", c.story())
	})
}

func TestSpendOutlastsAnOutage(t *testing.T) {
	w := newWorld(t, "{}")
	ended := w.chat(t, claudeCode{})
	w.fail(http.StatusServiceUnavailable)
	for n := range 2 * batchSize {
		ended.write(claudeReply(n, ""))
		large := fmt.Sprintf(`"tool_name":"Write","tool_use_id":"c%d","tool_input":{"text":"%d%s"}`, n, n, strings.Repeat("x", maxDroppable/batchSize))
		rig.Equal(t, ended.hook("PreToolUse", large), "")
	}
	ended.hook("SessionEnd", "")

	w.fail(0)
	rig.Eventually(t, "another session's hook to send it all", func() bool {
		w.chat(t, claudeCode{}).hook("SessionStart", `"source":"startup"`)
		return strings.HasSuffix(ended.story(), "session_end")
	})
	rig.Equal(t, ended.cost(), "0.288")
	if calls := strings.Count(ended.story(), "tool_call"); calls == 0 || calls > batchSize {
		t.Errorf("%d calls were kept", calls)
	}
}

func TestAThrottledHookStaysAwayAndLosesNothing(t *testing.T) {
	c := newWorld(t, "{}").chat(t, claudeCode{})
	c.throttle("60")
	c.write(claudeReply(1, "a"))
	c.hook("PreToolUse", makeCall("a"))
	c.hook("PostToolUse", makeCall("a"))
	rig.Equal(t, c.story(), "")

	c.throttle("1")
	c.hook("SessionEnd", "")
	rig.Equal(t, c.story(), "usage 1; tool_call 1; tool_result ok; session_end")
}

func TestACostCapOutlastsAPrompt(t *testing.T) {
	c := newWorld(t, "max_cost_usd: 0.005").chat(t, claudeCode{})
	c.write(claudeReply(1, "") + claudeReply(2, ""))
	rig.Contains(t, c.hook("PreToolUse", makeCall("a")), `"continue":false`, "max_cost")
	rig.Contains(t, c.hook("UserPromptSubmit", `"prompt":"Go on."`), `"decision":"block"`)
}

func TestOnlyAPersonsPromptLiftsAStop(t *testing.T) {
	c := newWorld(t, "max_steps: 1").chat(t, claudeCode{})
	c.write(claudeReply(1, "") + claudeReply(2, ""))
	rig.Contains(t, c.hook("PreToolUse", `"tool_name":"CronCreate","tool_use_id":"a","tool_input":{"prompt":"Look again."}`), "max_steps")
	rig.Contains(t, c.hook("UserPromptSubmit", `"prompt":"Look again."`), `"decision":"block"`)
	for _, source := range []string{"system", "loop_wakeup", "schedule_wakeup", "a_later_invention"} {
		rig.Contains(t, c.hook("UserPromptSubmit", fmt.Sprintf(`"prompt":"Check %s.","source":%[1]q`, source)), `"decision":"block"`)
	}
	rig.Equal(t, c.hook("UserPromptSubmit", `"prompt":"Go on.","source":"user"`), "")
}

func TestFaultsAreErrorsAndNeverRefusals(t *testing.T) {
	w := newWorld(t, "{}")
	c := w.chat(t, claudeCode{})
	run := func(input string) error {
		var out strings.Builder
		err := Run(t.Context(), c.config, c.agent, strings.NewReader(input), &out)
		rig.Equal(t, out.String(), "")
		return err
	}
	for _, input := range []string{"", "{", "[]", `{"hook_event_name":"PreToolUse"}`, strings.Repeat("[", 1<<20)} {
		if run(input) == nil {
			t.Errorf("%.20q was accepted", input)
		}
	}
	rig.Must(t, run(c.input("AnEventOfTheFuture", "")))
	rig.Fails(t, Run(t.Context(), c.config, nil, strings.NewReader("{}"), io.Discard), nil, "the hook failed")

	w.fail(http.StatusUnauthorized)
	rig.Fails(t, run(c.input("UserPromptSubmit", `"prompt":"Go."`)), errRefused)
	rig.Must(t, run(c.input("PreToolUse", makeCall("a"))))
}
