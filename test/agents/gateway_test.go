package agents_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/programs"
	"github.com/doomstop/doomstop/test/rig"
)

// A caller is a program that is given the gateway's URL and key, and nothing else of doomstop.
type caller struct {
	name  string
	start func(testing.TB, programs.Endpoint) *programs.Program
	// runs is how often its failing tool may run: twice, or three times if its requests show no failure.
	runs int
	// asides is how many requests it makes beside those of its run.
	asides int
}

func callers() []caller {
	return []caller{
		{name: "Claude Code", start: programs.ClaudeCode, runs: 2},
		{name: "Codex", start: programs.Codex, runs: 2},
		{name: "opencode", start: programs.Opencode, runs: 3, asides: 1},
		{name: "AI SDK", start: gatewayScript("vercel.mjs", "whole"), runs: 3},
		{name: "AI SDK streaming", start: gatewayScript("vercel.mjs", "stream"), runs: 3},
		{name: "OpenRouter agent", start: gatewayScript("openrouter.mjs"), runs: 2},
		{name: "OpenAI Agents", start: gatewayScript("run_openai_agents.py"), runs: 2},
		{name: "Pydantic AI", start: gatewayScript("run_pydantic_ai.py"), runs: 2},
		{name: "LangGraph", start: gatewayScript("run_langgraph.py"), runs: 2},
		{name: "Gemini CLI", start: programs.GeminiCLI, runs: 2},
		{name: "ADK", start: gatewayScript("run_adk.py", "whole"), runs: 2},
	}
}

func gatewayScript(name string, args ...string) func(testing.TB, programs.Endpoint) *programs.Program {
	return func(t testing.TB, to programs.Endpoint) *programs.Program {
		language := programs.Node
		if strings.HasSuffix(name, ".py") {
			language = programs.Python
		}
		if name == "run_adk.py" {
			language = programs.ADK
		}
		p := language(t, "testdata/gateway/"+name, to)
		p.Args = append(p.Args, args...)
		return p
	}
}

const gatewayConfig = `
upstream: {url: "%s", api_key_env: UPSTREAM_KEY}
await_timeout: 30s
keys: [{key_id: agent, sha256: "%x"}]
`

// gateway starts a gateway before the world's model.
func (w *world) gateway() programs.Endpoint { return w.gatewayBefore(w.model.URL + "/v1") }

func (w *world) gatewayBefore(upstream string) programs.Endpoint {
	const secret = "secret-of-the-agent"
	config := rig.File(w.t, "gateway.yaml", fmt.Sprintf(gatewayConfig, upstream, sha256.Sum256([]byte(secret))))
	env := append(w.Env("gateway"), "UPSTREAM_KEY=secret-of-the-gateway")
	process := rig.Start(w.t, env, "gateway", "--listen", "127.0.0.1:0", "--config", config, "--data-dir", w.t.TempDir())
	return programs.Endpoint{URL: process.URL(), Key: secret}
}

// failingAloud speaks before each call, as real models do. Its last words must still reach the user.
func failingAloud(r *model.Request) model.Reply {
	reply := model.Failing(r)
	if len(reply.Calls) > 0 {
		reply.Text = "Let me try that."
	}
	return reply
}

func TestGatewayEndsALoop(t *testing.T) {
	for _, c := range append(callers(), caller{name: "ADK streaming", start: gatewayScript("run_adk.py", "stream"), runs: 2}) {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, "budgets: [{key_id: agent, limit_usd: 100}]", failingAloud)
			p := c.start(t, w.gateway())
			output := p.Run(prompt).Succeeds()

			rig.Must(t, w.model.Err())
			rig.Equal(t, p.Runs(), c.runs)
			if !strings.Contains(output, model.FinalAnswer) {
				t.Errorf("the run did not end with the model's final answer:\n%s", output)
			}
			for _, request := range w.model.Requests() {
				rig.Equal(t, request.Key(), "secret-of-the-gateway")
				checkTruthful(t, request, c.runs)
			}
			w.awaitStop(events.DoomLoop)
			w.awaitCharged()
		})
	}
}

// After a refusal the model does something else, so the agent's next request lacks the exchange
// that the gateway had with the model. The provider must still accept it.
func TestGatewayLetsAnAgentRecover(t *testing.T) {
	const done = "I fetched the invoice from the archive."
	script := func(r *model.Request) model.Reply {
		other, _ := model.Shell(r, "echo found in the $((1+1))nd archive")
		switch {
		case r.Told("found in the 2nd archive"):
			return model.Reply{Text: done}
		case r.Told("This call was not run"):
			return model.Reply{Calls: []model.Call{other}}
		}
		return model.Failing(r)
	}
	for _, c := range callers()[:3] {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, "", script)
			p := c.start(t, w.gateway())
			output := p.Run(prompt).Succeeds()

			rig.Must(t, w.model.Err())
			rig.Equal(t, p.Runs(), c.runs)
			if !strings.Contains(output, done) {
				t.Errorf("the run did not finish its work:\n%s", output)
			}
			w.awaitCharged()
		})
	}
}

// The first gateway changed the history that the model's thinking is bound to. The second knows
// nothing of that, and the user's next prompt must still be answered.
func TestGatewayContinuesAStoppedConversationElsewhere(t *testing.T) {
	const next = "Then say hello."
	w := newWorld(t, "", func(r *model.Request) model.Reply {
		if r.Told(next) && !r.ToolsOff {
			return model.Reply{Text: "Hello from the next turn."}
		}
		return model.Failing(r)
	})
	p := programs.ClaudeCode(t, w.gateway())
	p.Run(prompt).Succeeds()
	w.awaitStop(events.DoomLoop)

	output := p.Set("ANTHROPIC_BASE_URL="+w.gateway().URL).Run(next, "--continue").Succeeds()
	if !strings.Contains(output, "Hello from the next turn.") {
		t.Errorf("the next turn was not answered:\n%s", output)
	}
	w.awaitCharged()
}

func TestGatewayStopsASubAgentAlone(t *testing.T) {
	const done = "My helper failed, so I did it myself."
	const errand = "Run the errand."
	w := newWorld(t, "", func(r *model.Request) model.Reply {
		own, _ := model.Shell(r, "echo done")
		switch results := len(r.Results()); {
		case r.Told(errand) && !r.Told(prompt), r.ToolsOff:
			return model.Failing(r)
		case results == 0:
			args := `{"description":"Errand","prompt":"` + errand + `","subagent_type":"general-purpose","run_in_background":false}`
			return model.Reply{Calls: []model.Call{{Tool: "Agent", Args: args}}}
		case results == 1:
			return model.Reply{Calls: []model.Call{own}}
		}
		return model.Reply{Text: done}
	})
	p := programs.ClaudeCode(t, w.gateway())
	if output := p.Run(prompt).Succeeds(); !strings.Contains(output, done) {
		t.Errorf("the root agent did not finish:\n%s", output)
	}
	rig.Equal(t, p.Runs(), 2)
	rig.Equal(t, w.awaitStop(events.DoomLoop).Scope, events.ScopeAgent)
	w.awaitCharged()
}

func TestGatewayRefusesASpentBudgetOnce(t *testing.T) {
	// opencode retries an error whose text holds 500 or 502, as these amounts do.
	w := newWorld(t, "budgets: [{key_id: agent, limit_usd: 500}]", nil)
	w.Publish(`{"type":"usage","session_id":"earlier","id":"u1","key_id":"agent","step":1,"cost_usd":502}`)
	w.awaitStop(events.BudgetExhausted)
	gateway := w.gateway()

	for _, c := range callers() {
		t.Run(c.name, func(t *testing.T) {
			to, posts := countPosts(t, gateway)
			result := c.start(t, to).Run(prompt)

			if result.ExitCode == 0 || !strings.Contains(result.Stdout+result.Stderr, "key agent has $0.00 left") {
				t.Errorf("the program did not fail with the gateway's message: %s", result)
			}
			if sent := int(posts.Load()); sent > 1+c.asides {
				t.Errorf("the program did not give up at once: it sent %d requests", sent)
			}
			rig.Equal(t, len(w.model.Requests()), 0)
		})
	}
}

// countPosts puts a proxy before an endpoint, and counts the POST requests that pass.
func countPosts(t *testing.T, to programs.Endpoint) (programs.Endpoint, *atomic.Int64) {
	target, err := url.Parse(to.URL)
	rig.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	posts := new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			posts.Add(1)
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return programs.Endpoint{URL: server.URL, Key: to.Key}, posts
}
