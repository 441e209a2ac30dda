package gateway_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/rig"
)

// Each case has a key with $10, and the bounds of what it must lose of them.
func TestWhatAReplyLeavesUnsaidIsNotFree(t *testing.T) {
	t.Parallel()
	const (
		hi        = `[{"role":"user","content":"Hi"}]`
		gpt       = `/v1/responses {"model":"gpt-5","max_output_tokens":100000,"stream":true,"input":"Hi"}`            // a dollar at worst
		claude    = `/v1/messages {"model":"claude-haiku-4-5","max_tokens":60000,"stream":true,"messages":` + hi + `}` // 30 cents
		created   = `{"type":"response.created","response":{"id":"r"}}`
		failed    = `{"type":"response.failed","response":{"id":"r","error":{"code":"server_error","message":"No."}}}`
		started   = `{"type":"message_start","message":{"id":"m","usage":{"input_tokens":10,"output_tokens":1}}}`
		emptyText = `{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}`
		text      = `{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"So"}}`
		counted   = `{"type":"message_delta","delta":{},"usage":{"output_tokens":2}}`
		reasoning = `{"type":"response.output_item.added","output_index":0,"item":{"type":"reasoning","id":"rs"}}`
		search    = `{"type":"response.output_item.added","output_index":0,"item":{"type":"web_search_call","id":"ws"}}`
		chatUsage = `{"body":{"choices":[{"message":{"content":"So"}}],"usage":{"prompt_tokens":1,"completion_tokens":1}}}`
	)
	stream := func(events ...string) string { return `{"events":[` + strings.Join(events, ",") + `]}` }
	cases := map[string]struct {
		request, answer string
		least, most     float64
	}{
		"an-error-at-once":          {gpt, stream(created, failed), 0, 0},
		"an-error-before-text":      {claude, stream(started, emptyText, `{"type":"error","error":{"type":"overloaded_error"}}`), 0, 0},
		"an-error-after-reasoning":  {gpt, stream(created, reasoning, failed), 1, 1.01},
		"an-error-after-a-search":   {gpt, stream(created, search, failed), 1, 1.01},
		"reasoning-with-no-count":   {gpt, stream(created, reasoning, `{"type":"response.incomplete","response":{"id":"r","usage":{"input_tokens":9}}}`), 1, 1.01},
		"a-running-count-and-a-cut": {claude, stream(started, emptyText, text, counted, text), 0.3, 0.31},
		"a-count-with-no-reason":    {claude, stream(started, emptyText, text, counted, `{"type":"message_stop"}`), 0.00002, 0.00002},
		"a-search-with-no-count":    {`/v1/chat/completions {"model":"gpt-5","max_tokens":9,"web_search_options":{},"messages":` + hi + `}`, chatUsage, 0.01, 0.0101},
		"a-region-that-is-not-named": {
			`/v1/messages {"model":"claude-haiku-4-5","max_tokens":10000,"inference_geo":"us","messages":` + hi + `}`,
			`{"body":{"content":[{"type":"text","text":"So"}],"usage":{"input_tokens":10,"output_tokens":10000}}}`, 0.055, 0.0551,
		},
	}
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answerExchange(w, gjson.Parse(cases[r.Header.Get("X-Case")].answer), 1)
	}))
	t.Cleanup(upstream.Close)
	config := "upstream: {url: " + upstream.URL + "}\nkeys:\n"
	for name := range cases {
		config += fmt.Sprintf("  - {key_id: %s, sha256: \"%x\"}\n", name, sha256.Sum256([]byte("secret-"+name)))
	}
	g := newWorld(t, perKey(10)).launchWith(rig.File(t, "gateway.yaml", config)).ready()
	for name, c := range cases {
		path, body, _ := strings.Cut(c.request, " ")
		g.call("POST "+path, name, body, "X-Case", name)
	}
	g.quiet()
	for name, c := range cases {
		if lost := float64(10*events.Dollar-g.remaining(name)) / float64(events.Dollar); lost < c.least || lost > c.most {
			t.Errorf("%s: $%v is charged or held, want $%v to $%v", name, lost, c.least, c.most)
		}
	}
}

func TestAnEarlierCountIsTrustedOnlyForWhatItCounted(t *testing.T) {
	t.Parallel()
	w := newWorld(t, perKey(3))
	g := w.launchBefore(newEcho(t).URL, t.TempDir(), "").ready() // it counts 10 tokens for any prompt
	long := strings.Repeat("word ", 60_000)
	for name, c := range map[string]struct {
		first, second string
		trusted       bool
	}{
		"the same instructions":      {`"instructions":"` + long + `"`, `"instructions":"` + long + `"`, true},
		"text that the model missed": {`"note":"` + long + `"`, `"instructions":"` + long + `"`, false},
	} {
		request := `{"model":"gpt-5","input":%q,"max_output_tokens":%d,%s}`
		g.call("POST /v1/responses", "a", fmt.Sprintf(request, name, 10, c.first)).expect(t, 200)
		const outputCost = 4 // of a whole window
		refused := g.call("POST /v1/responses", "a", fmt.Sprintf(request, name, 400_000, c.second))
		if prompt := dollars(t, refused, "required_usd") - outputCost; c.trusted != (prompt < 0.1) {
			t.Errorf("%s: $%v is reserved for the prompt", name, prompt)
		}
	}
}
