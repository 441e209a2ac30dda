package agents_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/programs"
	"github.com/doomstop/doomstop/test/rig"
)

// dearTokens makes each step cost $4, and leaves the caps at their defaults.
const dearTokens = "prices: {claude-sonnet-4-5: {input: 0, output: 10000}}"

const (
	goOn     = "Please carry on."
	finished = "All the pages are read."
	soFar    = "I have read some of the pages."
)

// reading does healthy work for as long as it may, and finishes one step after it is told to go on.
func reading(r *model.Request) model.Reply {
	read := func(what any) model.Reply {
		call, _ := model.Shell(r, fmt.Sprintf("echo ran >> %s; echo page %v | tr a-z A-Z", model.RunsFile, what))
		return model.Reply{Text: fmt.Sprintf("Reading page %v.", what), Calls: []model.Call{call}}
	}
	switch {
	case r.ToolsOff:
		return model.Reply{Text: soFar}
	case r.Told("PAGE LAST"), len(r.Results()) > 30:
		return model.Reply{Text: finished}
	case r.Told(goOn):
		return read("last")
	}
	return read(len(r.Results()))
}

// check runs the command of a batch script, with only a URL.
func (w *world) check(p *programs.Program, args ...string) programs.Result {
	return p.Command(append([]string{rig.Binary(w.t), "check", "--url", w.url}, args...)...)
}

func TestAPersonSeesAStopForCostAndGoesOn(t *testing.T) {
	for name, start := range map[string]func(*world) *programs.Program{
		"hooks":   func(w *world) *programs.Program { return w.hooked("claude-code") },
		"gateway": func(w *world) *programs.Program { return programs.ClaudeCode(w.t, w.gateway()) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, dearTokens, reading)
			p := start(w)
			began := time.Now().UTC().Format(time.RFC3339)
			shown := p.Run(prompt, "--output-format", "stream-json", "--verbose").Succeeds()

			stop := w.awaitStop(events.MaxCost)
			rig.Equal(t, stop.Rule, events.UnattendedCost)
			rig.Contains(t, shown, "doomstop will stop this run at its cost limit", "doomstop stopped this run: it has spent $",
				"of the $50.00 allowed", "a person must send a new prompt", "Details: ")
			rig.Equal(t, w.check(p, stop.SessionID).ExitCode, 3)

			runs := p.Runs()
			rig.Contains(t, p.Run(goOn, "--continue").Succeeds(), finished)
			rig.Equal(t, p.Runs(), runs+1)
			w.check(p, stop.SessionID).Succeeds()
			rig.Equal(t, w.check(p, "--since", began).ExitCode, 3)
		})
	}
}

func TestAStoppedSessionCanBeCompacted(t *testing.T) {
	w := newWorld(t, dearTokens, func(r *model.Request) model.Reply {
		if r.Told("<summary>") && !r.Told(goOn) {
			return model.Reply{Text: "<summary>Some pages were read.</summary>"}
		}
		return reading(r)
	})
	p := programs.ClaudeCode(t, w.gateway()).Set("MAX_THINKING_TOKENS=0") // it keeps thinking that a summary makes invalid
	rig.Contains(t, gjson.Get(p.Run(prompt).Succeeds(), "result").Str, soFar, "doomstop stopped this run")
	rig.Contains(t, p.Run("/compact", "--continue", "--output-format", "stream-json", "--verbose").Succeeds(), `"compact_result":"success"`)
	rig.Contains(t, p.Run(goOn, "--continue").Succeeds(), finished)
}

// Claude Code takes 403 for a model that it may not use.
func TestClaudeCodeShowsARefusalAndKeepsItsModel(t *testing.T) {
	w := newWorld(t, "{max_cost_usd: 0.01, allow_final_response: false}", reading)
	gateway := w.gateway()
	p := programs.ClaudeCode(t, gateway)
	p.Run(prompt)
	w.awaitStop(events.MaxCost)

	counted, posts := countPosts(t, gateway)
	result := p.Set("ANTHROPIC_BASE_URL="+counted.URL).Run(goOn, "--continue")
	rig.Equal(t, result.ExitCode, 1)
	rig.Contains(t, result.Stdout, "doomstop stopped this run", "ask an operator")
	rig.Equal(t, posts.Load(), 1)
	rig.Equal(t, strings.Contains(result.Stdout, "authenticate"), false)
}

// The script has its key's secret and two addresses, and knows nothing of sessions.
const batchScript = `
began=$(date -u +%FT%TZ)
"$@" > /dev/null || exit 10
DOOMSTOP_TOKEN=$ANTHROPIC_API_KEY "$CHECK" check --since "$began"
`

func TestABatchScriptDetectsAStop(t *testing.T) {
	const easy = "Say hello."
	w := newWorld(t, "", func(r *model.Request) model.Reply {
		if r.Told(easy) {
			return model.Reply{Text: "Hello."}
		}
		return failingAloud(r)
	})
	gateway := w.gateway()
	batch := func(keyID, task string) programs.Result {
		made := w.Run("key", "create", "--key-id", keyID, "--why", "a batch", "--format", "json")
		gateway.Key = gjson.Get(made, "secret").Str
		rig.Eventually(t, "the gateway to know the key", func() bool {
			status, _ := rig.Get(gateway.URL+"/v1/models", gateway.Key)
			return status != 0 && status != 401 && status != 503
		})
		p := programs.ClaudeCode(t, gateway).Set("DOOMSTOP_URL="+w.url, "CHECK="+rig.Binary(t))
		return p.Command(slices.Concat([]string{"bash", "-c", batchScript, "batch"}, p.Args, []string{task})...)
	}

	stopped := batch("looping", prompt)
	rig.Equal(t, stopped.ExitCode, 3)
	rig.Contains(t, stopped.Stdout, "doomstop stopped this run: it was going round in a loop")
	rig.Contains(t, batch("healthy", easy).Succeeds(), "Nothing was stopped")
}
