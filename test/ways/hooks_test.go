package ways_test

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/clients/hook"
)

// A program is a coding agent, which writes a log and runs hooks.
type program struct {
	name string
	log  logFormat
	ids  []string
	// The names of its hooks. afterStep is empty if it has none.
	prompt, beforeCall, afterStep, turnEnd string
	// afterCall returns the hook's name and its fields.
	afterCall func(call) (string, object)
	tellsIDs  bool
	// logMayLag is set if it writes its log some time after the fact.
	logMayLag bool
}

func programs() []program {
	return []program{{
		name: "claude-code", log: claudeLog{}, ids: []string{uniqueIDs, numberedIDs}, tellsIDs: true, logMayLag: true,
		prompt: "UserPromptSubmit", beforeCall: "PreToolUse", afterStep: "PostToolBatch", turnEnd: "Stop",
		afterCall: func(c call) (string, object) {
			if c.failed {
				return "PostToolUseFailure", object{"error": c.output}
			}
			return "PostToolUse", object{"tool_response": messages{}.output(c)}
		},
	}, {
		name: "codex", log: codexLog{}, ids: []string{uniqueIDs, numberedIDs}, tellsIDs: true,
		prompt: "UserPromptSubmit", beforeCall: "PreToolUse", turnEnd: "Stop",
		afterCall: func(c call) (string, object) { return "PostToolUse", object{"tool_response": responses{}.output(c)} },
	}, {
		name: "gemini", log: geminiLog{}, ids: []string{uniqueIDs},
		prompt: "BeforeAgent", beforeCall: "BeforeTool", turnEnd: "AfterAgent",
		afterCall: func(c call) (string, object) {
			response := object{"llmContent": c.output}
			if c.screen > 0 {
				response["llmContent"] = []object{{"text": c.output}, geminiLog{}.image(c)}
			}
			if c.failed {
				response["error"] = object{"message": c.output}
			}
			return "AfterTool", object{"tool_response": response}
		},
	}}
}

// A hookedRun is a trial of a program with doomstop's hooks.
type hookedRun struct {
	program
	trial  *trial
	world  *world
	agent  hook.Agent
	file   *os.File
	lags   bool
	unsaid []object // lines that the log does not have yet
	err    error    // the first
}

func (p program) sendHooks(w *world, t *trial) error {
	agent, err := hook.AgentNamed(p.name)
	if err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(w.t.TempDir(), t.name+".jsonl"))
	if err != nil {
		return err
	}
	defer file.Close()
	r := &hookedRun{program: p, trial: t, world: w, agent: agent, file: file, lags: p.logMayLag && t.flip("the log lags")}
	r.write(p.log.opening(t))
	r.hook("SessionStart", object{"source": "startup"})
	for _, s := range t.steps {
		if t.refusedAt == 0 {
			_ = t.timed(func() error { r.step(s); return nil })
		}
	}
	r.flush()
	r.hook("SessionEnd", object{})
	return r.err
}

func (r *hookedRun) step(s sentStep) {
	t := r.trial
	s.asked, s.replied, s.worked = time.Now(), time.Now(), time.Now()
	refused := false
	if s.prompt != "" {
		refused = r.hook(r.prompt, object{"prompt": s.prompt})
		r.write(r.log.prompted(t, s))
	}
	s.replied = time.Now()
	r.write(r.log.replied(t, s))
	fieldsOf := func(i int) object {
		fields := object{"tool_name": s.calls[i].tool, "tool_input": json.RawMessage(s.calls[i].arguments)}
		if r.tellsIDs {
			fields["tool_use_id"] = s.ids[i]
		}
		return fields
	}
	for i := range s.calls {
		refused = r.hook(r.beforeCall, fieldsOf(i)) || refused
	}
	if refused {
		t.refusedAt = s.number
		return
	}
	for _, i := range s.order {
		name, fields := r.afterCall(s.calls[i])
		r.hook(name, with(fields, fieldsOf(i)))
	}
	s.worked = time.Now()
	r.write(r.log.worked(t, s))
	switch {
	case len(s.calls) == 0:
		r.flush()
		r.hook(r.turnEnd, object{})
	case r.afterStep != "":
		r.hook(r.afterStep, object{})
	}
}

func (r *hookedRun) write(lines []object) {
	r.unsaid = append(r.unsaid, lines...)
	if !r.lags || r.trial.random.IntN(4) == 0 {
		r.flush()
	}
}

func (r *hookedRun) flush() {
	_, err := r.file.WriteString(lines(r.unsaid))
	r.err = cmp.Or(r.err, err)
	r.unsaid = nil
}

// hook runs one, and reports whether it refused.
func (r *hookedRun) hook(name string, fields object) (refused bool) {
	with(fields, object{"hook_event_name": name, "session_id": r.trial.name, "transcript_path": r.file.Name()})
	if r.afterStep != "" {
		fields["prompt_id"] = "prompt" // which shows a version that has that hook
	}
	config := hook.Config{URL: r.world.processorURL, Dir: r.world.ours + "/hooks", AwaitTimeout: 30 * time.Second, Log: hclog.NewNullLogger()}
	var out strings.Builder
	r.err = cmp.Or(r.err, hook.Run(r.world.t.Context(), config, r.agent, strings.NewReader(encode(fields)), &out))
	answer := gjson.Parse(out.String())
	return answer.Get("decision").Exists() || answer.Get("hookSpecificOutput.permissionDecision").Str == "deny"
}
