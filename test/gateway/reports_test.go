package gateway_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/rig"
)

// Each line of testdata/reports.jsonl is a request, the reply that a provider gives it, and what
// that must cost. They are shaped like public bug reports against other gateways.
func TestReportedMistakesAreNotMade(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("testdata/reports.jsonl")
	rig.Must(t, err)
	cases := map[string]gjson.Result{}
	policy := perKey(1000) + "tenants:\n"
	config := "keys:\n"
	for line := range strings.Lines(string(text)) {
		c := gjson.Parse(line)
		name := c.Get("name").Str
		cases[name] = c
		if own := c.Get("policy"); own.Exists() {
			policy += fmt.Sprintf("  %s: %s\n", name, own.Raw)
		}
		config += fmt.Sprintf("  - {key_id: %s, tenant: %[1]s, sha256: \"%x\"}\n", name, sha256.Sum256([]byte("secret-"+name)))
	}

	var forwarded sync.Map
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		forwarded.Store(r.Header.Get("X-Case"), string(body))
		answerCase(w, cases[r.Header.Get("X-Case")], gjson.ParseBytes(body))
	}))
	t.Cleanup(upstream.Close)
	w := newWorld(t, policy)
	g := w.launchWith(rig.File(t, "gateway.yaml", config+"upstream: {url: \""+upstream.URL+"\"}\n")).ready()

	for name, c := range cases {
		headers := []string{"X-Case", name}
		for header, value := range c.Get("headers").ForEach {
			headers = append(headers, header.Str, value.Str)
		}
		g.call(completions, name, c.Get("request").Raw, headers...).expect(t, int(c.Get("status").Int()))
	}
	g.quiet()
	w.Settle()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			cost, err := events.ParseMoney(c.Get("cost_usd").Raw)
			rig.Must(t, err)
			if spent := w.spent(name, name); spent != cost {
				t.Errorf("charged $%s, want $%s. %s", spent, cost, c.Get("why").Str)
			}
			if session := c.Get("session_id"); session.Exists() {
				rig.Equal(t, w.events(name, events.Usage)[0].SessionID, session.Str)
			}
			body, _ := forwarded.Load(name)
			for _, field := range []string{"max_tokens", "max_completion_tokens"} {
				if limit := gjson.Get(body.(string), field); limit.Exists() && limit.Int() < c.Get("forwarded_cap_at_least").Int() {
					t.Errorf("%s is %d. %s", field, limit.Int(), c.Get("why").Str)
				}
			}
		})
	}
}

// answerCase gives a stream the case's reply as one chunk.
func answerCase(w http.ResponseWriter, c, request gjson.Result) {
	w.Header().Set("Content-Type", "application/json")
	switch refused := c.Get("upstream_refuses").Str; {
	case refused != "" && request.Get(refused).Exists():
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error":{"message":"unknown field \"%s\""}}`, refused)
	case request.Get("stream").Bool():
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: %s\n\ndata: [DONE]\n\n", strings.Replace(c.Get("reply").Raw, `"message":`, `"delta":`, 1))
	default:
		fmt.Fprint(w, c.Get("reply").Raw)
	}
}

// spent is what `doomstop budget show` says that a key has spent.
func (w *world) spent(tenant, key string) events.Money {
	shown := w.Run("budget", "show", "--tenant", tenant, "--key-id", key, "--format", "json")
	spent, err := events.ParseMoney(gjson.Get(shown, "@dig:spent_usd|0").Raw)
	if err != nil {
		w.t.Fatalf("%v in %s", err, shown)
	}
	return spent
}
