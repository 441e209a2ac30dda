package gateway_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// BenchmarkAddedLatency sends each 20 kB request of an agent to the upstream directly and
// through the gateway, taking turns at going first. The key has a budget and the requests a
// session, so each is journalled, reserved and reported. Run it with -benchtime 5000x.
func BenchmarkAddedLatency(b *testing.B) {
	for _, streamed := range []bool{false, true} {
		b.Run(fmt.Sprintf("stream=%t", streamed), func(b *testing.B) {
			w := newWorld(b, eachKey(1_000_000))
			w.upstream.forget = true
			through := w.gateway(b.TempDir(), "")
			direct := &gateway{w: w, url: w.upstream.URL}
			var times [2][]time.Duration
			for n := 0; b.Loop(); n++ {
				body := agentRequest(n, streamed)
				for _, side := range [2]int{n % 2, 1 - n%2} {
					began := time.Now()
					if side == 0 {
						direct.call("POST /base/chat/completions", "", body, "Authorization", "Bearer "+upstreamKey).expect(b, 200)
					} else {
						through.call(completions, "a", body).expect(b, 200)
					}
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

// agentRequest is 20 tool steps of history, about 20,500 bytes. A session lasts ten requests.
func agentRequest(n int, streamed bool) string {
	var history strings.Builder
	for step := range 20 {
		fmt.Fprintf(&history, `,{"role":"assistant","tool_calls":[{"id":"c%06[1]d","type":"function","function":{"name":"fetch_invoice","arguments":"{\"id\":%[1]d}"}}]}`+
			`,{"role":"tool","tool_call_id":"c%06[1]d","content":%[2]q}`, n+step, strings.Repeat(fmt.Sprintf("Line of invoice %06d: \"paid\" in full\n", n+step), 20))
	}
	return fmt.Sprintf(`{"model":"m","max_tokens":100,"script":"work","stream":%t,"session_id":"s%d","messages":[{"role":"user","content":"Check the invoices"}%s]}`,
		streamed, n/10, &history)
}
