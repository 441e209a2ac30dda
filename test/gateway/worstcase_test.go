package gateway_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/rig"
)

func dollars(t testing.TB, r reply, field string) float64 {
	t.Helper()
	return gjson.Get(r.expect(t, 402).body, "error.metadata."+field).Float()
}

func TestWorstCases(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "budgets: [{key_id: a, limit_usd: 0.000001}, {key_id: b, limit_usd: 1}, {key_id: c, limit_usd: 1}]")
	g := w.gateway(t.TempDir(), "")
	const hi = `[{"role":"user","content":"Hi"}]`
	chat := func(fields string) string { return `{"max_tokens":1000,"messages":` + hi + `,` + fields + `}` }
	content := func(block string) string {
		return `{"model":"claude-sonnet-4-5","max_tokens":1000,"messages":[{"role":"user","content":[` + block + `]}]}`
	}
	pdf := base64.StdEncoding.EncodeToString([]byte("%PDF-1.4\n1 0 obj<</Type/Pages/Count 1>>endobj 2 0 obj<</Type/Page>>endobj"))

	t.Run("what is reserved", func(t *testing.T) {
		const messages, responses = "POST /v1/messages", "POST /v1/responses"
		for _, c := range []struct {
			name, route, body string
			least, most       float64
		}{
			{"a plain request", completions, chat(`"model":"gpt-5"`), 0.01, 0.011},
			{"several choices", completions, chat(`"model":"gpt-5","n":3`), 0.03, 0.031},
			{"priority", completions, chat(`"model":"gpt-5","service_tier":"priority"`), 0.02, 0.026},
			{"a dearer fallback", completions, chat(`"model":"gpt-5-mini","models":["gpt-5"]`), 0.01, 0.011},
			{"a fast suffix", completions, chat(`"model":"openai/gpt-5:nitro"`), 0.02, 0.026},
			{"a search suffix", completions, chat(`"model":"openai/gpt-5:online"`), 0.5, 1.5},
			{"a router with a price limit", completions, chat(`"model":"openrouter/auto","provider":{"max_price":{"prompt":1,"completion":40}}`), 0.04, 0.041},
			{"reasoning that no cap limits", completions, chat(`"model":"grok-4.3"`), 0.5, 10},
			{"no cap", responses, `{"model":"gpt-5","input":"Hi"}`, 0.01, 0.011},
			{"a history that the gateway has not seen", responses, `{"model":"gpt-5","input":"Hi","previous_response_id":"resp_1"}`, 0.5, 1.5},
			{"a provider's search", responses, `{"model":"gpt-5","input":"Hi","tools":[{"type":"web_search"}],"max_tool_calls":2}`, 0.13, 0.16},
			{"searches that each reread the prompt", messages, chat(`"model":"claude-sonnet-4-5","tools":[{"type":"web_search_20250305","max_uses":2}]`), 0.25, 0.4},
			{"a cap that holds for each call", messages, `{"model":"claude-sonnet-4-5","max_tokens":64000,"messages":` + hi + `,"tools":[{"type":"web_search_20250305","max_uses":1}]}`, 2.02, 2.4},
			{"a search that the history declares", responses, `{"model":"gpt-5","max_tool_calls":2,"input":[{"type":"additional_tools","tools":[{"type":"web_search"}]}]}`, 0.13, 0.16},
			{"a fetch with no limits", messages, chat(`"model":"claude-sonnet-4-6","tools":[{"type":"web_fetch_20250910"}]`), 0.06, 0.1},
			{"a search for tools", messages, chat(`"model":"claude-sonnet-4-6","tools":[{"type":"tool_search_tool_bm25_20251119"}]`), 0.3, 0.6},
			{"a budget for thinking", messages, `{"model":"claude-haiku-4-5","thinking":{"budget_tokens":30000},"messages":` + hi + `}`, 0.15, 0.16},
			{"a fallback that is billed too", messages, chat(`"model":"claude-haiku-4-5","fallbacks":[{"model":"claude-sonnet-4-5","max_tokens":2000}]`), 0.035, 0.07},
			{"a tiny PDF", messages, content(`{"type":"document","source":{"type":"base64","data":"` + pdf + `"}}`), 0.025, 0.06},
			{"a file that is only named", messages, content(`{"type":"document","source":{"type":"file","file_id":"f"}}`), 0.6, 10},
			{"a large image", messages, content(`{"type":"image","source":{"data":"` + strings.Repeat("A", 900_000) + `"}}`), 0.03, 0.04},
		} {
			if got := dollars(t, g.call(c.route, "a", c.body), "required_usd"); got < c.least || got > c.most {
				t.Errorf("%s: $%v, want $%v to $%v", c.name, got, c.least, c.most)
			}
		}
	})

	t.Run("what has no bound is refused by name", func(t *testing.T) {
		for fields, name := range map[string]string{
			`"model":"openrouter/auto"`:                                "max_price",
			`"model":"~anthropic/claude-opus-latest"`:                  "max_price",
			`"model":"@preset/mine"`:                                   "a preset",
			`"model":"m","preset":"mine"`:                              "a preset",
			`"model":"m","tools":[{"type":"code_execution_20250825"}]`: "code_execution",
			`"model":"m","tools":[{"type":"function_cloud"}]`:          "function_cloud",
			`"model":"m","plugins":[{"id":"crawler"}]`:                 "crawler",
			`"model":"m","system":[{"type":"hologram"}]`:               "hologram",
			`"model":"m","tools":[{"type":"openrouter:advisor"}]`:      "openrouter:advisor",
		} {
			g.call(completions, "b", chat(fields)).expect(t, 400, "unbounded_request", name)
			g.call(completions, "z", chat(fields)).expect(t, 200) // has no budget
		}
		g.call("POST /v1/responses", "z", `{"input":"Hi","background":true}`).expect(t, 400, "background")
		g.call("POST /v1/responses", "z", `{"input":"Hi","tools":[{"type":"image_generation"}]}`).expect(t, 400, "image_generation")
	})

	t.Run("the cap goes where the upstream looks", func(t *testing.T) {
		g.call(completions, "b", `{"model":"m","max_completion_tokens":50,"messages":`+hi+`}`).expect(t, 200)
		rig.Equal(t, w.upstream.last().MaxTokens, 50)

		g.call(completions, "b", `{"model":"new","script":"new field only","max_completion_tokens":50,"messages":`+hi+`}`).expect(t, 200)
		rig.Equal(t, gjson.Get(w.upstream.last().body, "[max_tokens,max_completion_tokens]").Raw, "[50]")

		g.call(completions, "b", `{"model":"newer","script":"new field only","max_tokens":60,"messages":`+hi+`}`).expect(t, 200)
		rig.Equal(t, gjson.Get(w.upstream.last().body, "[max_tokens,max_completion_tokens]").Raw, "[60]")

		told := w.gateway(t.TempDir(), "  max_tokens_field: max_completion_tokens\n")
		told.call(completions, "z", ask(`"script":"new field only",`)).expect(t, 200)
		rig.Equal(t, gjson.Get(w.upstream.last().body, "max_completion_tokens").Int(), 1000)
	})

	t.Run("with no cap, the model and the credit decide", func(t *testing.T) {
		uncapped := `{"model":"m","messages":` + hi + `}`
		g.call(completions, "z", uncapped).expect(t, 200)
		rig.Equal(t, w.upstream.last().body, uncapped)

		g.call(completions, "b", strings.Replace(uncapped, `"m"`, `"small","script":"short"`, 1)).expect(t, 200)
		rig.Equal(t, w.upstream.last().MaxTokens, 100)

		before := w.upstream.spent()
		g.call(completions, "c", uncapped).expect(t, 200)
		if limit := w.upstream.last().MaxTokens; limit < 50_000 {
			t.Errorf("a dollar buys 100,000 tokens, and the cap is %d", limit)
		}
		for g.call(completions, "c", uncapped).status == 200 {
		}
		if spent := w.upstream.spent() - before; spent > events.Dollar || spent < events.Dollar*9/10 {
			t.Errorf("the upstream billed $%s of $1", spent)
		}
	})

	t.Run("a long history is reserved as it was counted", func(t *testing.T) {
		long := func(output int, more string) string {
			return fmt.Sprintf(`{"model":"m","max_tokens":%d,"messages":[{"role":"user","content":%q}%s]}`, output, strings.Repeat("word ", 80_000), more)
		}
		const more, outputCost = `,{"role":"assistant","content":"Hello"},{"role":"user","content":"Go on."}`, 10
		unseen := dollars(t, g.call(completions, "b", long(1_000_000, more)), "required_usd") - outputCost
		g.call(completions, "b", long(10, "")).expect(t, 200)
		counted := dollars(t, g.call(completions, "b", long(1_000_000, more)), "required_usd") - outputCost
		if unseen < 0.4 || counted < 0.1 || counted > 0.11 {
			t.Errorf("100,000 tokens cost $0.10, and $%v was reserved before they were counted and $%v after", unseen, counted)
		}
	})
}

func TestADearerBillRaisesLaterWorstCases(t *testing.T) {
	t.Parallel()
	w := newWorld(t, perKey(0.5))
	g := w.gateway(t.TempDir(), "")
	g.chat("z", `"script":"dear",`).expect(t, 200) // billed at thirty times the policy's price
	if required := dollars(t, g.chat("z", `"script":"dear",`), "required_usd"); required < 0.3 {
		t.Errorf("$%v is reserved for a request that costs $0.30", required)
	}
}
