// Package traces_test sends traces to running processors, and replays them from files.
package traces_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	collectorpb "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/importers/otlp"
	"github.com/doomstop/doomstop/events/importers/otlp/otlptest"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/rig"
)

var broker *rig.Broker

func TestMain(m *testing.M) { rig.Main(m, &broker) }

// post sends a body with a token, and asks again after a 503 as an exporter does. Headers alternate
// names and values.
func post(t *testing.T, url, token string, encoding otlp.Encoding, body []byte, headers ...string) (status int, answer string) {
	t.Helper()
	rig.Eventually(t, "an answer other than 503", func() bool {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/v1/traces", bytes.NewReader(body))
		rig.Must(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		request.Header.Set("Content-Type", string(encoding))
		for pair := range slices.Chunk(headers, 2) {
			request.Header.Set(pair[0], pair[1])
		}
		response, err := http.DefaultClient.Do(request)
		rig.Must(t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		rig.Must(t, err)
		status, answer = response.StatusCode, string(text)
		return status != http.StatusServiceUnavailable
	})
	return status, answer
}

func zipped(data []byte) []byte {
	var buffer bytes.Buffer
	writer := gzip.NewWriter(&buffer)
	_, _ = writer.Write(data)
	_ = writer.Close()
	return buffer.Bytes()
}

func spent(r *rig.Rig, tenant string) string {
	r.Settle()
	return gjson.Get(r.Run("budget", "show", "--tenant", tenant, "--format", "json"), "spent_usd").Raw
}

func TestTracesThroughTwoProcessors(t *testing.T) {
	r := broker.Rig(t, topics.Layout{Partitions: 2})
	tokensFile := tokensFor(t, "acme", "zeta", "beta")
	urls := []string{
		r.Processor(t.TempDir(), "--tokens", tokensFile).URL(),
		r.Processor(t.TempDir(), "--tokens", tokensFile).URL(),
	}

	t.Run("each span of two instrumentations goes to one and then again to the other", func(t *testing.T) {
		// The inner instrumentation names no session, and its span of a call ends first.
		spans := slices.Concat(otlptest.Run{Trace: 1, Session: "run-1", Steps: 9}.GenAI(), otlptest.Run{Trace: 1, Steps: 9}.OpenInference())
		slices.SortStableFunc(spans, func(a, b otlptest.Span) int { return int(1000 * (a.To - b.To)) })
		for i, span := range spans {
			status, answer := post(t, urls[i%2], "token-acme", otlp.Protobuf, otlptest.Protobuf(span))
			rig.Equal(t, fmt.Sprint(status, answer), "200")
		}
		for i, span := range spans {
			status, answer := post(t, urls[1-i%2], "token-acme", otlp.JSON, zipped(otlptest.JSON(span)), "Content-Encoding", "gzip")
			rig.Equal(t, fmt.Sprint(status, answer), "200{}")
		}
		stop := r.AwaitCommand("a stop", func(c *events.Command) bool { return c.Action == events.Stop })
		rig.Equal(t, []string{stop.Tenant, stop.SessionID, string(stop.Reason)}, []string{"acme", "run-1", "doom_loop"})
		rig.Equal(t, spent(r, "acme"), "0.09")
	})

	t.Run("a token stays within its tenant", func(t *testing.T) {
		spans := otlptest.Run{Trace: 1, Steps: 2, Healthy: true}.GenAI()
		spans[0] = spans[0].With(otlptest.Attributes{"doomstop.tenant": "acme"})
		status, _ := post(t, urls[0], "token-zeta", otlp.Protobuf, otlptest.Protobuf(spans[0]))
		rig.Equal(t, status, http.StatusForbidden)

		status, answer := post(t, urls[0], "token-zeta", otlp.Protobuf, otlptest.Protobuf(spans...))
		var response collectorpb.ExportTraceServiceResponse
		rig.Must(t, proto.Unmarshal([]byte(answer), &response))
		rig.Equal(t, []int64{int64(status), response.GetPartialSuccess().GetRejectedSpans()}, []int64{200, 1})
		rig.Contains(t, response.GetPartialSuccess().GetErrorMessage(), "another tenant")
		rig.Equal(t, spent(r, "zeta"), "0.01")
		// It has the trace id of the other tenant's run, and has not learned that run's session.
		r.Run("session", "show", otlptest.TraceID(1), "--tenant", "zeta")
	})

	t.Run("what cannot be taken is refused", func(t *testing.T) {
		good := otlptest.Protobuf(otlptest.Run{Trace: 2, Steps: 1}.GenAI()...)
		many := otlptest.Protobuf(otlptest.Run{Trace: 3, Steps: 5001}.OpenInference()...)
		for name, c := range map[string]struct {
			token    string
			encoding otlp.Encoding
			body     []byte
			want     int
		}{
			"nothing":        {"token-beta", otlp.Protobuf, nil, 200},
			"no token":       {"", otlp.Protobuf, good, 401},
			"another type":   {"token-beta", "text/plain", good, 415},
			"the wrong type": {"token-beta", otlp.JSON, good, 400},
			"cut off":        {"token-beta", otlp.Protobuf, good[:len(good)-9], 400},
			"too many spans": {"token-beta", otlp.Protobuf, many, 413},
			"too large":      {"token-beta", otlp.Protobuf, make([]byte, 64<<20+1), 413},
		} {
			if status, answer := post(t, urls[0], c.token, c.encoding, zipped(c.body), "Content-Encoding", "gzip"); status != c.want {
				t.Errorf("%s: %d %q", name, status, answer)
			}
		}
	})
}

func TestReplayReadsTraces(t *testing.T) {
	run := otlptest.Run{Trace: 1, Session: "run-1", Steps: 8}
	spans := slices.Concat(run.GenAI(), run.OpenInference(), run.GenAI())
	slices.Reverse(spans)
	lines := ""
	for part := range slices.Chunk(spans, 5) {
		lines += string(otlptest.JSON(part...)) + "\r\n"
	}
	for name, content := range map[string]string{
		"traces.json":  gjson.GetBytes(otlptest.JSON(spans...), "@pretty").Raw,
		"traces.jsonl": lines,
		"traces.pb":    string(otlptest.Protobuf(spans...)),
	} {
		output := rig.Start(t, nil, "replay", "--format", "json", rig.File(t, name, content)).Succeeds()
		var found []string
		for line := range strings.Lines(output) {
			if gjson.Get(line, "kind").Str == "session" {
				found = append(found, gjson.Get(line, "[session_id,steps,tool_calls,cost_usd]").Raw)
			}
		}
		rig.Equal(t, found, []string{`["run-1",8,8,0.08]`})
		rig.Contains(t, output, `"action":"stop"`)
	}
}

func TestAnExportOf60MiBIsChargedAndNoCredentialIsStored(t *testing.T) {
	r := broker.Rig(t, topics.Layout{Partitions: 1})
	url := r.Processor(t.TempDir(), "--tokens", tokensFor(t, "acme")).URL()
	secret := "ghp_" + strings.Repeat("aB3dE5", 6)
	spans := otlptest.Run{Trace: 1, Session: "run-1", Steps: 30, Healthy: true}.GenAI()
	for i := range spans[:60] {
		spans[i] = spans[i].With(otlptest.Attributes{
			"gen_ai.system_instructions": strings.Repeat("x", 1<<20),
			"gen_ai.tool.call.arguments": fmt.Sprintf(`{"command":"gh auth %d --with %s"}`, i, secret),
			"gen_ai.tool.call.result":    "token: " + secret,
			"gen_ai.output.messages":     nil,
		})
	}
	status, answer := post(t, url, "token-acme", otlp.Protobuf, otlptest.Protobuf(spans...))
	rig.Equal(t, fmt.Sprint(status, answer), "200")
	rig.Equal(t, spent(r, "acme"), "0.3")

	var stored strings.Builder
	for _, topic := range []string{r.Topics.Events, r.Topics.Traces} {
		r.Each(topic, 0, func(record *stream.Record) { stored.Write(record.Value) })
	}
	rig.Contains(t, stored.String(), "gh auth 1 --with", `"placement"`)
	rig.Equal(t, strings.Contains(stored.String(), secret), false)
}
