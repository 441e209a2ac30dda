package model_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/rig"
)

// post sends a request, and ends the test unless the answer has the status and the phrase.
func post(t *testing.T, url, body string, status int, phrase string) string {
	t.Helper()
	request, err := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	rig.Must(t, err)
	request.Header.Set("Anthropic-Version", "2023-06-01")
	request.Header.Set("Anthropic-Beta", "thinking-binding-controls-2026-08-01")
	response, err := http.DefaultClient.Do(request)
	rig.Must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	rig.Must(t, err)
	if response.StatusCode != status || !strings.Contains(string(answer), phrase) {
		t.Fatalf("got %d %s, want %d with %q", response.StatusCode, answer, status, phrase)
	}
	return string(answer)
}

func TestEachCallNeedsItsResult(t *testing.T) {
	apis := []struct{ path, envelope, user, call, result string }{{
		path:     "/v1/chat/completions",
		envelope: `{"model":"gpt-5","messages":[%s]}`,
		user:     `{"role":"user","content":"Hi"}`,
		call:     `{"role":"assistant","tool_calls":[{"id":"c","function":{"name":"f","arguments":"{}"}}]}`,
		result:   `{"role":"tool","tool_call_id":"c","content":"no"}`,
	}, {
		path:     "/v1/responses",
		envelope: `{"model":"gpt-5","input":[%s]}`,
		user:     `{"role":"user","content":"Hi"}`,
		call:     `{"type":"function_call","call_id":"c","name":"f","arguments":"{}"}`,
		result:   `{"type":"function_call_output","call_id":"c","output":"no"}`,
	}, {
		path:     "/v1/messages",
		envelope: `{"model":"claude-sonnet-4-5","max_tokens":500,"messages":[%s]}`,
		user:     `{"role":"user","content":"Hi"}`,
		call:     `{"role":"assistant","content":[{"type":"tool_use","id":"c","name":"f","input":{}}]}`,
		result:   `{"role":"user","content":[{"type":"tool_result","tool_use_id":"c","content":"no"}]}`,
	}, {
		path:     "/v1beta/models/gemini-3.1-pro-preview:generateContent",
		envelope: `{"contents":[%s]}`,
		user:     `{"role":"user","parts":[{"text":"Hi"}]}`,
		call:     `{"role":"model","parts":[{"thoughtSignature":"skip_thought_signature_validator","functionCall":{"name":"f","args":{}}}]}`,
		result:   `{"role":"user","parts":[{"functionResponse":{"name":"f","response":{}}}]}`,
	}}
	for _, api := range apis {
		m := model.Start(t, model.Options{})
		history := func(items ...string) string { return fmt.Sprintf(api.envelope, strings.Join(items, ",")) }
		post(t, m.URL+api.path, history(api.user, api.call, api.result), 200, model.FinalAnswer)
		rig.Must(t, m.Err())
		post(t, m.URL+api.path, history(api.user, api.call, api.user), 400, "has no result")
		post(t, m.URL+api.path, history(api.user, api.call, api.user, api.result), 400, "has no result")
		post(t, m.URL+api.path, history(api.user, api.result), 400, "answers no open tool call")
		rig.Fails(t, m.Err(), nil, "request 2", "request 4")
		rig.Equal(t, m.Bill(), m.Requests()[0].Cost)
	}
}

func TestThinkingIsBoundToItsHistory(t *testing.T) {
	url := model.Start(t, model.Options{}).URL + "/v1/messages"
	const start = `{"model":"claude-sonnet-4-5","max_tokens":2000,"thinking":{"type":"adaptive"},` +
		`"system":"Be brief","tools":[{"name":"fetch_invoice"}],"messages":[{"role":"user","content":"Hi"}`
	content := gjson.Get(post(t, url, start+"]}", 200, "signature"), "content")
	next := fmt.Sprintf(`%s,{"role":"assistant","content":%s},{"role":"user","content":[{"type":"tool_result","tool_use_id":%s}]}]}`,
		start, content.Raw, content.Get("1.id").Raw)
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(next) }

	post(t, url, next, 200, "tool_use")
	post(t, url, edit(`"Hi"`, `[{"type":"text","text":"Hi","cache_control":{"type":"ephemeral"}}]`), 200, "tool_use")
	post(t, url, edit(`"system"`, `"tool_choice":{"type":"none"},"system"`), 200, model.FinalAnswer)
	post(t, url, edit("still missing", "found"), 400, "invalid signature")
	const wayOut = `"adaptive","block_binding":{"prefix_mismatch_behavior":"drop_block"}`
	for _, bound := range []string{`"Be brief"`, `"Hi"`, `"fetch_invoice"`} {
		post(t, url, edit(bound, `"changed"`), 400, "bound to a different conversation")
		post(t, url, edit(bound, `"changed"`, `"adaptive"`, wayOut), 200, "messages.1.content.0")
	}
}

func TestAChatStreamHasUsageOnlyIfAsked(t *testing.T) {
	url := model.Start(t, model.Options{}).URL + "/v1/chat/completions"
	const body = `{"model":"gpt-5","stream":true,%s"messages":[{"role":"user","content":"Hi"}]}`
	rig.Equal(t, strings.Contains(post(t, url, fmt.Sprintf(body, ""), 200, "[DONE]"), "usage"), false)
	post(t, url, fmt.Sprintf(body, `"stream_options":{"include_usage":true},`), 200, `"completion_tokens":400`)
}

func TestACappedAnswerIsCutAndBilledAsCut(t *testing.T) {
	m := model.Start(t, model.Options{})
	body := fmt.Sprintf("%-400s", `{"model":"openai/gpt-5","max_output_tokens":20,"tools":[{"name":"f"}],"input":"Hi"}`)
	answer := post(t, m.URL+"/v1/responses", body, 200, `"status":"incomplete"`)
	rig.Equal(t, gjson.Get(answer, "output.#").Int(), 0)
	rig.Equal(t, m.Bill(), events.Money(100*1250+20*10000))
}

func TestAResponseCanBeContinuedByItsID(t *testing.T) {
	m := model.Start(t, model.Options{Script: model.Heeding("timeout")})
	url := m.URL + "/v1/responses"
	first := gjson.Parse(post(t, url, `{"model":"gpt-5","tools":[{"name":"f"}],"input":"Hi"}`, 200, "function_call"))
	const next = `{"model":"gpt-5","tools":[{"name":"f"}],"previous_response_id":%s,` +
		`"input":[{"type":"function_call_output","call_id":%s,"output":"timeout"}]}`
	post(t, url, fmt.Sprintf(next, first.Get("id").Raw, first.Get("output.0.call_id").Raw), 200, model.FinalAnswer)
	post(t, url, fmt.Sprintf(next, `"resp_other"`, first.Get("output.0.call_id").Raw), 400, "not found")
}

func TestCountingIsFree(t *testing.T) {
	m := model.Start(t, model.Options{})
	body := fmt.Sprintf("%-40s", "{}")
	post(t, m.URL+"/v1/messages/count_tokens", body, 200, `"input_tokens":10`)
	post(t, m.URL+"/v1/responses/input_tokens", body, 200, `"input_tokens":10`)
	post(t, m.URL+"/v1beta/models/gemini-3.1-pro-preview:countTokens", body, 200, `"totalTokens":10`)
	rig.Equal(t, m.Bill(), 0)
}
