package gateway_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/programs"
	"github.com/doomstop/doomstop/test/rig"
)

func TestProxy(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "budgets: [{key_id: \"*\", limit_usd: 1, limit_reset: monthly}]")
	g := w.gateway(t.TempDir(), "")

	t.Run("unknown fields, headers and queries pass", func(t *testing.T) {
		body := ask(`"seed":12345678901234567890, "provider":{"order":["x"]},`)
		r := g.call(completions+"?api-version=1", "a", body, "HTTP-Referer", "https://app.test", "Api-Key", "secret-a").expect(t, 200, "Hello")
		in := w.upstream.last()
		if in.body != body || in.request.Header.Get("HTTP-Referer") == "" || in.request.Header.Get("Api-Key") != "" ||
			in.request.URL.RawQuery != "api-version=1" || r.header.Get("X-Generation-Id") != "gen-1" {
			t.Errorf("the upstream got %s with %v, and the caller %v", in.body, in.request.Header, r.header)
		}
		g.call("GET /v1/models", "a", "").expect(t, 200, `"id":"m"`)
	})

	t.Run("a caller's credentials and account stay at the gateway", func(t *testing.T) {
		private := []string{"X-Api-Key", "mine", "Api-Key", "mine", "OpenAI-Organization", "mine", "OpenAI-Project", "mine", "Cookie", "mine", "X-Copy", "Token secret-a"}
		g.call(completions+"?key=secret-a&v=1", "a", ask(""), private...).expect(t, 200)
		in := w.upstream.last().request
		if seen := fmt.Sprint(in.Header, in.URL); strings.Contains(seen, "mine") || strings.Contains(seen, "secret-a") || in.URL.RawQuery != "v=1" {
			t.Errorf("the upstream got %s", seen)
		}
	})

	t.Run("the worst case is refused unsent", func(t *testing.T) {
		before := w.upstream.requests.Load()
		for _, fields := range []string{`"n":100,`, `"n":10,"models":["o1-pro"],`, `"n":50,"models":["unheard-of"],`, `"web_search_options":{},`} {
			g.chat("a", fields).expect(t, 402, `"limit_source":"doomstop_key_limit"`, `"limit_usd":1`, `-01T00:00:00Z"`)
		}
		g.chat("nobody", "").expect(t, 401)
		g.chat("a", `"max_tokens":1,`).expect(t, 400, "once")
		g.chat("a", `"modalities":["audio"],`).expect(t, 400, "cannot meter")
		g.chat("a", `"session_id":"`+strings.Repeat("s", 257)+`",`).expect(t, 400, "257 bytes")
		g.call(completions, "a", ask(""), "Content-Encoding", "br").expect(t, 415)
		g.call(completions, "a", strings.Repeat(" ", 33<<20), "Expect", "100-continue").expect(t, 413)
		for _, route := range []string{"POST /v1/images/generations", "GET /v1/responses", "POST /v1/messages/batches", "GET /v1/chat/completions", "POST /v1/models"} {
			g.call(route, "a", ask("")).expect(t, 404, "cannot meter", strings.Fields(route)[1])
		}
		if sent := w.upstream.requests.Load() - before; sent != 0 {
			t.Errorf("%d requests reached the upstream", sent)
		}
	})

	t.Run("the upstream's key stays inside", func(t *testing.T) {
		for _, script := range []string{"fail", "revoked"} {
			r := g.chat("a", `"script":"`+script+`",`)
			if seen := r.body + r.header.Get("X-Debug") + g.Stderr(); r.status < 500 || strings.Contains(seen, upstreamKey[:14]) || strings.Contains(seen, "secret-a") {
				t.Errorf("status %d: %s", r.status, seen)
			}
		}
	})

	t.Run("a healthy session's call is not held back", func(t *testing.T) {
		for range 3 {
			res, err := g.open(t.Context(), completions, "a", ask(`"script":"hold a call","stream":true,"session_id":"healthy",`))
			rig.Must(t, err)
			stream := bufio.NewReader(res.Body)
			first, err := stream.ReadString('\n')
			rig.Must(t, err)
			rig.Contains(t, first, "fetch_invoice")
			w.upstream.release <- struct{}{}
			_, err = io.Copy(io.Discard, stream)
			rig.Must(t, err)
			res.Body.Close()
		}
	})

	t.Run("a stream is not buffered, and finishes at shutdown", func(t *testing.T) {
		g.chat("a", `"stream":true,"stream_options":{"include_usage":true},`).expect(t, 200, `"choices":[],"usage"`)
		res, err := g.open(t.Context(), completions, "b", ask(`"script":"hold","stream":true,`))
		rig.Must(t, err)
		defer res.Body.Close()
		stream := bufio.NewReader(res.Body)
		if first, err := stream.ReadString('\n'); err != nil || !strings.Contains(first, "Hello") {
			t.Fatalf("got %q (%v) while the upstream waits", first, err)
		}
		g.Signal(syscall.SIGTERM)
		rig.Eventually(t, "the listener to close", func() bool { return g.call("GET /healthz", "", "").status == 0 })
		w.upstream.release <- struct{}{}
		if rest, err := io.ReadAll(stream); err != nil || !strings.HasSuffix(string(rest), `"stop"}]}`+"\n\ndata: [DONE]\n\n") {
			t.Errorf("the stream ends with %q (%v)", rest, err)
		}
		g.Succeeds()
		if used := w.events("b", events.Usage); len(used) != 1 || used[0].OutputTokens != 1000 {
			t.Errorf("usage: %+v", used)
		}
	})

	t.Run("a new key works, with no flag but the config", func(t *testing.T) {
		config := rig.File(t, "gateway.yaml", "# Ours\nupstream: {url: \""+w.upstream.URL+"/base/\", api_key_env: UPSTREAM_KEY}\n")
		secret := strings.TrimSpace(rig.Start(t, nil, "gateway", "key", "--config", config, "--tenant", "007", "--key-id", "billing").Succeeds())
		text, err := os.ReadFile(config)
		rig.Must(t, err)
		if strings.Contains(string(text), secret) || !strings.Contains(string(text), "# Ours") {
			t.Errorf("the file is now:\n%s", text)
		}
		fresh := w.launchWith(config).ready()
		fresh.call(completions, "", ask(""), "Authorization", "Bearer "+secret).expect(t, 200)
		fresh.Stop()
		if used := w.events("billing", events.Usage); len(used) != 1 || used[0].Tenant != "007" {
			t.Errorf("usage: %+v", used)
		}
	})
}

func TestOpenAIPythonSDK(t *testing.T) {
	rig.Need(t, "python3")
	t.Parallel()
	w := newWorld(t, perKey(1))
	g := w.gateway(t.TempDir(), patient)
	programs.Python(t, "testdata/sdk.py", programs.Endpoint{}).Run(g.url+"/v1", "secret-a").Succeeds()
	for _, result := range []string{"budget_exhausted", "session_stopped"} {
		if n := g.metric(`requests_total\{result="` + result + `"\}`); n != 1 {
			t.Errorf("the SDK sent the request that met %s %v times", result, n)
		}
	}
	g.quiet()
	if g.remaining("a") != events.Dollar-w.upstream.spent() {
		t.Errorf("the upstream billed $%s of $1, and $%s is left", w.upstream.spent(), g.remaining("a"))
	}
}
