package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
)

const upstreamKey = "sk-upstream-0123456789abcdef"

// The policy prices the model "m" at $1 and $10 a million tokens.
const (
	prices      = "prices: {m: {input: 1, output: 10}}\n"
	inputPrice  = events.Dollar / 1e6
	outputPrice = 10 * inputPrice
)

// A received is a request as the upstream read it. Script, a field that the gateway does
// not know, says how to answer.
type received struct {
	Script        string `json:"script"`
	Stream        bool   `json:"stream"`
	MaxTokens     int64  `json:"max_tokens"`
	ToolChoice    any    `json:"tool_choice"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	Messages []struct {
		Content string `json:"content"`
	} `json:"messages"`

	request *http.Request
	body    string
}

// upstream is a provider that keeps its own books. Every answer uses its whole output cap.
type upstream struct {
	*httptest.Server
	billed, holding, requests atomic.Int64
	release                   chan struct{} // each send lets one held request go on

	mu  sync.Mutex
	log []*received
}

func newUpstream(t testing.TB) *upstream {
	u := &upstream{release: make(chan struct{})}
	u.Server = httptest.NewServer(u)
	t.Cleanup(u.Close)
	return u
}

func (u *upstream) last() *received {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.log[len(u.log)-1]
}

func (u *upstream) spent() events.Money { return events.Money(u.billed.Load()) }

// hold reports whether the request was released before its caller left.
func (u *upstream) hold(r *http.Request) bool {
	u.holding.Add(1)
	defer u.holding.Add(-1)
	select {
	case <-u.release:
		return true
	case <-r.Context().Done():
		return false
	}
}

func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	in := &received{request: r, body: string(body)}
	_ = json.Unmarshal(body, in)
	n := u.requests.Add(1)
	u.mu.Lock()
	u.log = append(u.log, in)
	u.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Generation-Id", "gen-1")
	fail := func(status int, text string) {
		w.WriteHeader(status)
		fmt.Fprint(w, text)
	}
	switch {
	case r.Header.Get("Authorization") != "Bearer "+upstreamKey, in.Script == "revoked":
		fail(401, `{"error":{"message":"Incorrect API key: `+upstreamKey[:14]+`***"}}`)
	case r.URL.Path == "/base/models":
		fmt.Fprint(w, `{"object":"list","data":[{"id":"m"}]}`)
	case r.URL.Path != "/base/chat/completions":
		fail(404, `{}`)
	case in.Script == "fail":
		w.Header().Set("X-Debug", upstreamKey)
		fail(500, `{"error":{"message":"failed for `+upstreamKey+`"}}`)
	case in.Script == "broke":
		fail(402, `{"error":{"code":402,"message":"no credit","metadata":{"limit_source":"openrouter_credits"}}}`)
	case in.Script == "new field only" && in.MaxTokens > 0:
		fail(400, `{"error":{"message":"Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."}}`)
	case in.Script == "short" && in.MaxTokens > 100:
		fail(400, `{"error":{"message":"max_tokens is too large. This model supports at most 100 completion tokens."}}`)
	case in.Script == "reset":
		panic(http.ErrAbortHandler)
	default:
		u.answer(w, in, n)
	}
}

func (u *upstream) answer(w http.ResponseWriter, in *received, n int64) {
	prompt := int64(len(in.body) / 4)
	cost := events.Money(prompt)*inputPrice + events.Money(in.MaxTokens)*outputPrice
	used := fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}`, prompt, in.MaxTokens, prompt+in.MaxTokens)
	if in.Script == "dear" {
		cost = events.Dollar * 3 / 10
		used = strings.TrimSuffix(used, "}") + `,"cost":0.3}`
	}
	u.billed.Add(int64(cost))

	said, finish := `"content":"Hello"`, "stop"
	switch call := `"content":null,"tool_calls":[{"index":0,"id":"call_%d","type":"function","function":{"name":"fetch_invoice","arguments":"{\"id\":%d}"}}]`; {
	case in.ToolChoice == "none":
		said = `"content":"I could not fetch the invoice."`
	case in.Script == "loop":
		said, finish = fmt.Sprintf(call, n, 1), "tool_calls"
	case in.Script == "hold a call":
		said, finish = fmt.Sprintf(call, n, n), "tool_calls"
	}
	const head = `{"id":"always-the-same","created":1,"model":"m",`
	if !in.Stream {
		if in.Script != "hold" || u.hold(in.request) {
			fmt.Fprintf(w, head+`"object":"chat.completion","choices":[{"index":0,"message":{"role":"assistant",%s},"finish_reason":%q}],%s}`, said, finish, used)
		}
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	chunk := func(format string, args ...any) {
		fmt.Fprintf(w, "data: "+head+`"object":"chat.completion.chunk",`+format+"}\n\n", args...)
		w.(http.Flusher).Flush()
	}
	chunk(`"choices":[{"index":0,"delta":{"role":"assistant",%s}}]`, said)
	if in.Script == "break" {
		panic(http.ErrAbortHandler)
	} else if strings.HasPrefix(in.Script, "hold") && !u.hold(in.request) {
		return
	}
	chunk(`"choices":[{"index":0,"delta":{},"finish_reason":%q}]`, finish)
	if in.StreamOptions.IncludeUsage {
		chunk(`"choices":[],%s`, used)
	}
	fmt.Fprint(w, "data: [DONE]\n\n")
}
