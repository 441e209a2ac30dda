package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/doomstop/doomstop/test/model"
)

// BenchmarkAddedLatency sends each 20 kB request of a healthy agent to the upstream directly and
// through the gateway, taking turns at going first. The key has a budget and the requests a
// session, so each is journalled, reserved and reported. Run it with -benchtime 5000x.
func BenchmarkAddedLatency(b *testing.B) {
	for _, wire := range wires() {
		if wire.chained {
			continue
		}
		b.Run(fmt.Sprintf("%s/stream=%t", wire.api, wire.stream), func(b *testing.B) {
			var step atomic.Int64
			upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				instantReply(w, wire, step.Load())
			}))
			b.Cleanup(upstream.Close)
			w := newWorld(b, perKey(100_000))
			sides := [2]*gateway{{w: w, url: upstream.URL}, w.launchBefore(upstream.URL+"/v1", b.TempDir(), "").ready()}
			var times [2][]time.Duration
			for n := 0; b.Loop(); n++ {
				step.Store(int64(n + historySteps))
				route, body := agentRequest(wire, n)
				for _, side := range [2]int{n % 2, 1 - n%2} {
					began := time.Now()
					sides[side].call(route, "a", body, "X-Session-Id", fmt.Sprint("s", n/10)).expect(b, 200)
					times[side] = append(times[side], time.Since(began))
				}
			}
			for name, share := range map[string]float64{"p50": 0.5, "p99": 0.99} {
				var ms [2]float64
				for side := range times {
					slices.Sort(times[side])
					ms[side] = times[side][int(share*float64(len(times[side])))].Seconds() * 1000
				}
				b.ReportMetric(ms[0], "direct-"+name+"-ms")
				b.ReportMetric(ms[1]-ms[0], "added-"+name+"-ms")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

const historySteps = 20

// The call of each step, in each API. Its number is both its id and its argument.
const (
	chatCall      = `{"role":"assistant","tool_calls":[{"index":0,"id":"c%[1]d","type":"function","function":{"name":"fetch_invoice","arguments":"{\"id\":%[1]d}"}}]}`
	responsesCall = `{"type":"function_call","call_id":"c%[1]d","name":"fetch_invoice","arguments":"{\"id\":%[1]d}"}`
	messagesCall  = `{"type":"tool_use","id":"c%[1]d","name":"fetch_invoice","input":{"id":%[1]d}}`
)

// agentRequest holds the steps from the nth on, each with a result of its own.
func agentRequest(w wire, n int) (route, body string) {
	shape := map[model.API]struct{ route, fields, step string }{
		model.Chat: {completions, `"max_tokens":100,"messages"`,
			chatCall + `,{"role":"tool","tool_call_id":"c%[1]d","content":%[2]q}`},
		model.Responses: {"POST /v1/responses", `"max_output_tokens":100,"input"`,
			responsesCall + `,{"type":"function_call_output","call_id":"c%[1]d","output":%[2]q}`},
		model.Messages: {"POST /v1/messages", `"max_tokens":100,"messages"`,
			`{"role":"assistant","content":[` + messagesCall + `]},{"role":"user","content":[{"type":"tool_result","tool_use_id":"c%[1]d","content":%[2]q}]}`},
	}[w.api]
	var history strings.Builder
	for step := n; step < n+historySteps; step++ {
		fmt.Fprintf(&history, ","+shape.step, step, strings.Repeat(fmt.Sprintf("Line of invoice %06d: \"paid\" in full\n", step), 20))
	}
	return shape.route, fmt.Sprintf(`{"model":"gpt-5","stream":%t,%s:[{"role":"user","content":"Check the invoices"}%s]}`, w.stream, shape.fields, &history)
}

func instantReply(out http.ResponseWriter, w wire, step int64) {
	const usage = `"usage":{"input_tokens":5000,"output_tokens":20}`
	var whole string
	var events []string
	switch w.api {
	case model.Chat:
		const chatUsage = `"usage":{"prompt_tokens":5000,"completion_tokens":20}`
		call := fmt.Sprintf(chatCall, step)
		whole = `{"id":"r","choices":[{"message":` + call + `,"finish_reason":"tool_calls"}],` + chatUsage + `}`
		events = []string{
			`{"id":"r","choices":[{"delta":` + call + `}]}`,
			`{"id":"r","choices":[{"delta":{},"finish_reason":"tool_calls"}]}`,
			`{"id":"r","choices":[],` + chatUsage + `}`,
			`[DONE]`,
		}
	case model.Responses:
		call := fmt.Sprintf(responsesCall, step)
		whole = `{"id":"r","output":[` + call + `],` + usage + `}`
		events = []string{
			`{"type":"response.created","response":{"id":"r"}}`,
			`{"type":"response.output_item.done","output_index":0,"item":` + call + `}`,
			`{"type":"response.completed","response":` + whole + `}`,
		}
	default:
		call := fmt.Sprintf(messagesCall, step)
		whole = `{"id":"r","content":[` + call + `],"stop_reason":"tool_use",` + usage + `}`
		events = []string{
			`{"type":"message_start","message":{"id":"r",` + usage + `}}`,
			`{"type":"content_block_start","index":0,"content_block":` + call + `}`,
			`{"type":"content_block_stop","index":0}`,
			`{"type":"message_delta","delta":{"stop_reason":"tool_use"},` + usage + `}`,
			`{"type":"message_stop"}`,
		}
	}
	if !w.stream {
		out.Header().Set("Content-Type", "application/json")
		fmt.Fprint(out, whole)
		return
	}
	out.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		fmt.Fprintf(out, "data: %s\n\n", event)
		out.(http.Flusher).Flush()
	}
}
