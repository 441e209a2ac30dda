package agents_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/programs"
	"github.com/doomstop/doomstop/test/rig"
)

func TestAnAgentThatEmbedsIsChargedForBothKindsOfCall(t *testing.T) {
	for client, base := range map[string]string{"openai": "/v1", "azure": ""} {
		t.Run(client, func(t *testing.T) {
			w := newWorld(t, "budgets: [{key_id: agent, limit_usd: 100}]", nil)
			p := gatewayScript("run_embedding.py", client)(t, w.gatewayBefore(w.model.URL+base))
			rig.Contains(t, p.Run(prompt).Succeeds(), model.FinalAnswer)
			rig.Equal(t, p.Runs(), 2)
			embedded := slices.DeleteFunc(w.model.Requests(), func(r *model.Request) bool { return r.API != model.Embeddings })
			rig.Equal(t, len(embedded), 3)
			w.awaitCharged()
		})
	}
}

// recipe returns the manual's example that begins with a comment.
func recipe(t *testing.T, language, comment string) string {
	for _, example := range rig.Examples(t, language) {
		if strings.HasPrefix(example, comment+"\n") {
			return example
		}
	}
	t.Fatalf("the manual has no example %q", comment)
	return ""
}

func TestTheRecipeForOpenAIAgentsSendsTheGatewaysKeyNowhereElse(t *testing.T) {
	w := newWorld(t, "", nil)
	gateway := w.gateway()
	keys := make(chan string, 100)
	traces := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { keys <- r.Header.Get("Authorization") }))
	t.Cleanup(traces.Close)
	run := func(setup string, variables ...string) (sent []string) {
		p := programs.Python(t, "testdata/gateway/traced_openai_agents.py", gateway)
		p.Set("OPENAI_AGENTS_DISABLE_TRACING=0", "TRACES_URL="+traces.URL).Set(variables...)
		rig.Contains(t, p.Run(p.WriteHome("setup.py", setup), prompt).Succeeds(), model.FinalAnswer)
		for len(keys) > 0 {
			sent = append(sent, <-keys)
		}
		return slices.Compact(sent)
	}

	rig.Equal(t, strings.Join(run(""), ","), "Bearer "+gateway.Key) // which is why there is a recipe
	rig.Equal(t, len(run("", "OPENAI_AGENTS_DISABLE_TRACING=1")), 0)
	setup := strings.ReplaceAll(recipe(t, "python", "# OpenAI Agents through the gateway"), "http://127.0.0.1:8788", gateway.URL)
	rig.Equal(t, strings.Join(run(setup, "DOOMSTOP_KEY="+gateway.Key, "OPENAI_API_KEY=for-traces"), ","), "Bearer for-traces")
}

func TestTheRecipesForLiteLLM(t *testing.T) {
	const budget = "budgets: [{key_id: agent, limit_usd: 100}]\n"
	// The agent asks for an alias, which only LiteLLM knows.
	check := func(t *testing.T, w *world, to programs.Endpoint) {
		for _, mode := range []string{"whole", "stream"} {
			p := gatewayScript("run_alias.py", mode)(t, to)
			rig.Contains(t, p.Run(prompt).Succeeds(), model.FinalAnswer)
			rig.Equal(t, p.Runs(), 2)
		}
		w.awaitCharged()
	}
	t.Run("in front", func(t *testing.T) {
		w := newWorld(t, budget, nil)
		gateway := w.gateway()
		config := strings.ReplaceAll(recipe(t, "yaml", "# litellm.yaml, in front of the gateway"), "http://127.0.0.1:8788", gateway.URL)
		front := programs.LiteLLM(t, config, "DOOMSTOP_KEY="+gateway.Key, "LITELLM_MASTER_KEY=sk-of-the-agent")
		check(t, w, programs.Endpoint{URL: front.URL, Key: "sk-of-the-agent"})
		rig.Equal(t, w.awaitStop(events.DoomLoop).SessionID, "run-whole")
	})
	t.Run("behind", func(t *testing.T) {
		w := newWorld(t, budget+recipe(t, "yaml", "# policy.yaml, for LiteLLM's aliases"), nil)
		config := strings.ReplaceAll(recipe(t, "yaml", "# litellm.yaml, behind the gateway"), "https://api.openai.com", w.model.URL)
		behind := programs.LiteLLM(t, config, "OPENAI_KEY=dummy", "LITELLM_MASTER_KEY=secret-of-the-gateway")
		check(t, w, w.gatewayBefore(behind.URL+"/v1"))
	})
}

func TestARealModelOnARealServer(t *testing.T) {
	server := programs.LlamaServer(t)
	w := newWorld(t, "budgets: [{key_id: agent, limit_usd: 100}]\nprices: {smol: {input: 1, output: 1}}\nrules: {repeat_failing: {stop: 4}}", nil)
	gateway := w.gatewayBefore(server.URL + "/v1")
	p := programs.SDKs(t, "testdata/gateway/run_llama.py")
	for _, api := range []string{"chat", "responses", "messages"} {
		// Alone it repeats the call for as long as the script lets it.
		alone := p.Run(api, server.URL, "dummy").Succeeds()
		if runs := alone + p.Run(api, gateway.URL, gateway.Key).Succeeds(); runs != "4\n2\n" {
			t.Errorf("%s: alone and through the gateway, the tool ran %q times", api, runs)
		}
	}
	_, metrics := rig.Get(gateway.URL+"/metrics", "")
	rig.Contains(t, metrics, "doomstop_gateway_estimated_total 0\n")
}
