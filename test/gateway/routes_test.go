package gateway_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/rig"
)

func compressed(encoding, text string) string {
	var out bytes.Buffer
	var writer io.WriteCloser
	switch encoding {
	case "gzip":
		writer = gzip.NewWriter(&out)
	case "zstd":
		writer, _ = zstd.NewWriter(&out)
	default:
		return text
	}
	_, _ = io.WriteString(writer, text)
	writer.Close()
	return out.String()
}

func TestCompressedBodies(t *testing.T) {
	t.Parallel()
	w := newWorld(t, perKey(1))
	g := w.gateway(t.TempDir(), "")
	for _, encoding := range []string{"gzip", "zstd"} {
		send := func(body string) reply { return g.call(completions, "a", body, "Content-Encoding", encoding) }
		body := compressed(encoding, ask(""))
		send(body).expect(t, 200, "Hello")
		rig.Equal(t, w.upstream.last().body, ask(""))
		rig.Equal(t, w.upstream.last().request.Header.Get("Content-Encoding"), "")
		send(body[:len(body)-5]).expect(t, 400, "not valid "+encoding)
		send(compressed(encoding, ask("")+strings.Repeat(" ", 33<<20))).expect(t, 413, "32 MiB")
	}
	rig.Eventually(t, "the memory to be returned", func() bool { return g.metric("in_flight_bytes") == 0 })
}

// newMirror is an upstream that answers with what it was asked. It lacks what has a word in its path.
func newMirror(t *testing.T, name, lacks string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if strings.Contains(r.URL.Path, lacks) {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprintln(w, name, r.Method, r.URL, string(body))
	}))
	t.Cleanup(server.Close)
	return server.URL + "/v1"
}

func TestWhatIsFreePassesAndTheRestOnlyIfListed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "budgets: [{key_id: a, limit_usd: 0.000001}]")
	settings := fmt.Sprintf("  uncounted_paths: [/v1/images/generations, /audio/*]\nupstreams: [{url: %q, apis: [responses]}]\n", newMirror(t, "first", "resp_2"))
	g := w.launchBefore(newMirror(t, "last", "nothing"), t.TempDir(), settings).ready()

	for route, upstream := range map[string]string{
		"POST /v1/conversations": "first", "GET /v1/conversations/conv_1/items?limit=5": "first", "DELETE /v1/responses/resp_1": "first",
		"GET /v1/responses/resp_2": "last", "GET /v1/models/gpt-5": "last", "POST /v1/moderations": "last", "GET /v1beta/models": "last",
	} {
		g.call(route, "a", "").expect(t, 200, upstream+" "+route)
		g.call(route, "nobody", "").expect(t, 401)
	}
	for _, route := range []string{"GET /v1/conversations", "GET /v1/chat/completions", "GET /v1/files", "POST /v1/batches"} {
		g.call(route, "b", "").expect(t, 404, "unmetered_path", strings.Fields(route)[1])
	}
	for _, route := range []string{"POST /v1/images/generations", "POST /v1/audio/speech"} {
		g.call(route, "a", "").expect(t, 404, "unmetered_path", "a key with a budget")
		g.call(route, "b", "not JSON").expect(t, 200, "last "+route+" not JSON")
	}

	rig.Equal(t, g.metric("uncounted_total"), 2)
	rig.Eventually(t, "the uncounted requests", func() bool { return len(w.events("b", events.Usage)) == 2 })
	rig.Equal(t, len(w.events("a", events.Usage)), 0)
	w.Settle()
	for _, used := range w.events("b", events.Usage) {
		rig.Equal(t, *used.Cost, 0)
	}
	_, coverage := rig.Get(w.processor.URL()+"/v1/coverage?tenant=acme&key_id=b", "")
	rig.Contains(t, coverage, `"usage":2`)
}

func TestEmbeddings(t *testing.T) {
	t.Parallel()
	vector := strings.Repeat("-0.0123456789,", 3072) + "0"
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		inputs := int(gjson.GetBytes(body, "input.#").Int())
		if strings.Contains(r.URL.Path, ":batchEmbedContents") {
			fmt.Fprint(w, `{"embeddings":[{"values":[1]}],"usageMetadata":{"promptTokenCount":1000}}`)
			return
		}
		if inputs == 3 {
			http.Error(w, `{"error":{"message":"unknown field; at most 2 tokens"}}`, http.StatusBadRequest)
			return
		}
		fmt.Fprint(w, `{"data":[{}`)
		for range inputs {
			fmt.Fprint(w, `,{"embedding":[`+vector+`]}`)
		}
		fmt.Fprintf(w, `],"model":"text-embedding-3-small","usage":{"prompt_tokens":%d}}`, 1000*inputs)
	}))
	t.Cleanup(upstream.Close)
	w := newWorld(t, "max_steps: 2\nbudgets: [{key_id: a, limit_usd: 1}, {key_id: b, limit_usd: 0.001}]")
	g := w.launchBefore(upstream.URL+"/v1", t.TempDir(), "").ready()
	embed := func(key, input string, copies int) reply {
		body := `{"model":"text-embedding-3-small","input":[` + strings.Repeat(input+",", copies-1) + input + `]}`
		return g.call("POST /v1/embeddings", key, body, "X-Session-Id", "s")
	}

	for range 4 { // none is a step of the session
		embed("a", `"text"`, 1).expect(t, 200)
	}
	embed("a", `"text"`, 3).expect(t, 400, "unknown field")
	large := embed("a", `[1,2]`, 800).expect(t, 200)
	if len(large.body) < 32<<20 || !gjson.Valid(large.body) {
		t.Errorf("the large reply came as %d bytes", len(large.body))
	}
	embed("a", `{"image_url":"https://files.test"}`, 1).expect(t, 400, "unbounded_request")
	// Each input may fill the model's window, so the credit for one does not pay for many.
	embed("b", `"`+strings.Repeat("a", 8000)+`"`, 20).expect(t, 402)
	g.call("POST /v1beta/models/gemini-embedding-001:batchEmbedContents?key=secret-c", "", `{"requests":[{"content":{"parts":[{"text":"a"}]}}]}`).expect(t, 200)

	g.quiet()
	w.Settle()
	rig.Equal(t, w.spent("acme", "a"), 804_000*20)
	rig.Equal(t, w.spent("acme", "c"), 1000*150)
	for _, used := range w.events("a", events.Usage) {
		rig.Equal(t, used.SessionID, events.Unattached+"a")
	}
}

func TestGeminisKeysCapsAndRefusals(t *testing.T) {
	t.Parallel()
	w := newModelWorld(t, "budgets: [{key_id: a, limit_usd: 0.1}, {key_id: b, limit_usd: 0.001}]")
	g := w.gateways[0]
	const body = `{"contents":[{"parts":[{"text":"Hi"}]}]}`

	g.call(geminiRoute(true)+"&key=secret-a", "", body).expect(t, 200, "finishReason")
	sent := w.model.Requests()[0]
	if sent.MaxOutput < 1024 || events.Money(sent.MaxOutput)*12_000 > events.Dollar/10 || sent.Header.Get("X-Goog-Api-Key") != upstreamKey {
		t.Errorf("the model got %s with %v", sent.Body, sent.Header)
	}
	g.call(geminiRoute(false), "", body, "X-Goog-Api-Key", "secret-b").expect(t, 402, `"code":402`, `"status":"FAILED_PRECONDITION"`, "could cost")
	g.call(geminiRoute(false), "nobody", body).expect(t, 401, "UNAUTHENTICATED")
	g.call(strings.TrimSuffix(geminiRoute(true), "?alt=sse"), "a", body).expect(t, 400, "alt=sse")
	g.call("POST /v1beta/models/veo:predictLongRunning", "a", body).expect(t, 404, "NOT_FOUND", "cannot meter")
	rig.Equal(t, len(w.model.Requests()), 1)
}

func TestDevRunsTheGatewayWithOneCommand(t *testing.T) {
	t.Parallel()
	upstream := newUpstream(t)
	config := rig.File(t, "gateway.yaml", "upstream: {url: \""+upstream.URL+"/base\", api_key_env: UPSTREAM_KEY}\n")
	dev := rig.Start(t, []string{"UPSTREAM_KEY=" + upstreamKey},
		"dev", "--kafka-listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--gateway-listen", "127.0.0.1:0", "--gateway", config)
	dev.AwaitLog("base_url=")
	address := regexp.MustCompile(`base_url=(\S+)/v1`).FindStringSubmatch(dev.Stderr())[1]
	g := (&gateway{dev, &world{t: t, client: http.DefaultClient}, address}).ready()
	key := strings.TrimSpace(dev.Stdout())
	g.call(completions, "", ask(""), "Authorization", "Bearer "+key).expect(t, 200, "Hello")
	dev.Stop()

	text, err := os.ReadFile(config)
	rig.Must(t, err)
	rig.Contains(t, string(text), fmt.Sprintf("%x", sha256.Sum256([]byte(key))))
}
