package gateway_test

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/rig"
)

// Each line of testdata/exchanges.jsonl is a request, how many callers send it at once, what the
// upstream answers, and what they must get and be charged.
func TestReportedExchanges(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("testdata/exchanges.jsonl")
	rig.Must(t, err)
	cases := map[string]gjson.Result{}
	policy := "tenants:\n"
	config := "keys:\n"
	for line := range strings.Lines(string(text)) {
		c := gjson.Parse(line)
		name := c.Get("name").Str
		cases[name] = c
		policy += fmt.Sprintf("  %s: {budgets: [{key_id: \"*\", limit_usd: %s}]}\n", name, cmp.Or(c.Get("limit_usd").Raw, "1000"))
		config += fmt.Sprintf("  - {key_id: %s, tenant: %[1]s, sha256: \"%x\"}\n", name, sha256.Sum256([]byte("secret-"+name)))
	}
	var serial atomic.Int64
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		answerExchange(w, cases[r.Header.Get("X-Case")].Get("answer"), serial.Add(1))
	}))
	t.Cleanup(upstream.Close)
	w := newWorld(t, policy)
	g := w.launchWith(rig.File(t, "gateway.yaml", config+"upstream: {url: \""+upstream.URL+"\"}\n")).ready()

	var callers sync.WaitGroup
	for name, c := range cases {
		for range max(1, c.Get("callers").Int()) {
			callers.Go(func() { sendExchange(t, g, name, c) })
		}
	}
	callers.Wait()
	g.quiet()
	w.Settle()
	for name, c := range cases {
		cost, err := events.ParseMoney(c.Get("cost_usd").Raw)
		rig.Must(t, err)
		if spent := w.spent(name, name); spent != cost {
			t.Errorf("%s: charged $%s, want $%s. %s", name, spent, cost, c.Get("why").Str)
		}
	}
}

func sendExchange(t *testing.T, g *gateway, name string, c gjson.Result) {
	headers := []string{"X-Case", name}
	for header, value := range c.Get("headers").Map() {
		headers = append(headers, header, value.Str)
	}
	body := compressed(c.Get("headers.Content-Encoding").Str, c.Get("request").Raw)
	send := func() reply { return g.call("POST "+c.Get("path").Str, name, body, headers...) }
	r := send()
	for began := time.Now(); r.status == 503 && r.header.Get("Retry-After") != "" && time.Since(began) < rig.Patience; {
		r = send()
	}
	if r.status != int(c.Get("status").Int()) {
		t.Errorf("%s: status %d, %s. %s", name, r.status, r.body, c.Get("why").Str)
	}
	for _, kind := range c.Get("gets_events").Array() {
		if !strings.Contains(r.body, "event: "+kind.Str) {
			t.Errorf("%s: no event %s in %s", name, kind.Str, r.body)
		}
	}
}

func answerExchange(w http.ResponseWriter, answer gjson.Result, serial int64) {
	time.Sleep(time.Duration(answer.Get("delay_s").Float() * float64(time.Second)))
	text, kind := answer.Get("body").Raw, "application/json"
	end, colon := cmp.Or(answer.Get("line_end").Str, "\n"), ": "
	if answer.Get("no_space").Bool() {
		colon = ":"
	}
	for _, event := range answer.Get("events").Array() {
		kind = "text/event-stream"
		if name := event.Get("type").Str; name != "" {
			text += "event" + colon + name + end
		}
		text += "data" + colon + event.String() + end + end
	}
	w.Header().Set("Content-Type", cmp.Or(answer.Get("content_type").Str, kind))
	_, _ = io.WriteString(w, strings.ReplaceAll(text, "SERIAL", fmt.Sprint(serial)))
}
