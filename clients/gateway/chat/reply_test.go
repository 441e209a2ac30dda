package chat

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/test/seeded"
)

func readStream(stream string) (r Reply, hidden int) {
	for line := range strings.Lines(stream) {
		if r.ReadLine([]byte(line)) {
			hidden++
		}
	}
	return r, hidden
}

func calls(r Reply) (text string) {
	for _, call := range r.Calls {
		text += fmt.Sprintf("%s=%s(%s)", call.ID, call.Tool, call.Arguments)
	}
	return text
}

func TestOpenRouterStream(t *testing.T) {
	r, hidden := readStream(": OPENROUTER PROCESSING\r\n\r\n" +
		`data: {"model":"m","choices":[{"delta":{"content":"hi"},"finish_reason":"stop"}],"usage":null}` + "\r\n\r\n" +
		`data:{"choices":[{"delta":{},"finish_reason":"stop"}],"usage":{"prompt_tokens":7,"completion_tokens":2,"cost":0,"is_byok":true,"cost_details":{"upstream_inference_cost":0.25}}}` + "\r\n\r\n" +
		"data: [DONE]\r\n\r\n")
	if u := r.Usage; u == nil || u.InputTokens != 7 || *u.Cost != 0 || u.UpstreamCost.String() != "0.25" || !r.Finished || !r.Done || r.Model != "m" || hidden != 0 {
		t.Errorf("got %+v, usage %+v, %d lines of usage only", r, u, hidden)
	}
}

func TestStreamWithoutIndexesOrUsage(t *testing.T) {
	r, _ := readStream(`data: {"choices":[{"delta":{"tool_calls":[{"id":"a","function":{"name":"f","arguments":"{"}}]}}],"usage":{"prompt_tokens":0}}
data: {"choices":[{"delta":{"tool_calls":[{"function":{"arguments":"}"}},{"id":"b","function":{"name":"g","arguments":{"k":1}}}]}}]}
data: {"choices":[{"index":1,"delta":{"tool_calls":[{"id":"c","function":{"name":"other_choice"}}]}}]}
data: {"error":{"code":402,"message":"no credit","metadata":{"limit_source":"openrouter_credits"}}}`)
	if got := calls(r); got != `a=f({})b=g({"k":1})` || r.Usage != nil || r.EstimateOutput() < 7 {
		t.Errorf("calls %s, usage %v, estimate %d", got, r.Usage, r.EstimateOutput())
	}
	if want := (Failure{402, "no credit", "openrouter_credits"}); r.Failure == nil || *r.Failure != want {
		t.Errorf("failure %+v", r.Failure)
	}
}

func TestAStreamSaysWhatTheWholeReplySays(t *testing.T) {
	const used = `"usage":{"prompt_tokens":9,"completion_tokens":4,"prompt_tokens_details":{"cached_tokens":3}}`
	seeded.Check(t, func(t *rapid.T) {
		var whole []string
		var stream strings.Builder
		fragment := func(i int, fields string) {
			fmt.Fprintf(&stream, `data: {"choices":[{"index":0,"delta":{"tool_calls":[{"index":%d,%s}]}}]}`+"\n\n", i, fields)
		}
		var left [][]rune
		for i, arguments := range rapid.SliceOfN(rapid.String(), 1, 4).Draw(t, "arguments") {
			whole = append(whole, fmt.Sprintf(`{"id":"c%d","function":{"name":"f","arguments":%s}}`, i, quote(arguments)))
			fragment(i, fmt.Sprintf(`"id":"c%d","function":{"name":"f"}`, i))
			left = append(left, []rune(arguments))
		}
		send := func(i, n int) {
			fragment(i, `"function":{"arguments":`+quote(string(left[i][:n]))+`}`)
			left[i] = left[i][n:]
		}
		for _, i := range rapid.SliceOf(rapid.IntRange(0, len(left)-1)).Draw(t, "order") {
			send(i, rapid.IntRange(0, len(left[i])).Draw(t, "runes"))
		}
		for i := range left {
			send(i, len(left[i]))
		}
		got, hidden := readStream(stream.String() + `data: {"choices":[],` + used + "}\n\n")
		var want Reply
		want.ReadBody([]byte(`{"choices":[{"message":{"tool_calls":[` + strings.Join(whole, ",") + `]}}],` + used + `}`))
		if calls(got) != calls(want) || len(want.Calls) != len(left) || got.Usage.CacheReadTokens != 3 || want.Usage.InputTokens != 9 || hidden != 1 {
			t.Fatalf("stream %s, whole %s, %d lines of usage only", calls(got), calls(want), hidden)
		}
	})
}
