package slack

import (
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/sinks/notify"
	"github.com/doomstop/doomstop/test/seeded"
)

func TestAToolNamedLikeAMentionStaysText(t *testing.T) {
	var got map[string]any
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if err := json.UnmarshalRead(r.Body, &got); err != nil {
			t.Error(err)
		}
	}))
	defer server.Close()
	endpoint, _ := notify.NewEndpoint(server.URL)
	err := New(endpoint).Deliver(t.Context(), &events.Alert{
		Name: events.AlertToolFailing, Severity: events.Critical, Status: events.Firing, Tenant: "r&d", Tool: "<!channel>",
		Summary: "<!channel> is failing\n✅ RESOLVED", Since: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC),
	})
	want := map[string]any{
		"text": "🔴 FIRING tool_failing (critical)\n" +
			`&lt;!channel&gt; is failing\n✅ RESOLVED` + "\n" +
			"tenant: r&amp;d · tool: &lt;!channel&gt; · since 2026-03-01 12:00:00 UTC",
		"mrkdwn": false, "unfurl_links": false, "unfurl_media": false,
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, %v\nwant %q", got, err, want)
	}
}

func TestNoFieldCanAddMarkupOrLines(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		s := rapid.StringOf(rapid.RuneFrom([]rune("<>!@&|\n\r\x1b a"))).Draw(t, "text")
		got := text(&events.Alert{Name: s, Severity: s, Status: s, Tenant: s, KeyID: s, Tool: s, Model: s, LimitSource: s, Summary: s, URL: s,
			Sessions: []events.AlertSession{{Tenant: s + "x", ID: s, Tool: s, URL: s}}})
		unescaped := strings.NewReplacer("&amp;", "", "&lt;", "", "&gt;", "").Replace(got)
		if strings.ContainsAny(unescaped, "&<>\r\x1b") || strings.Count(got, "\n") != 3 {
			t.Fatalf("%q", got)
		}
	})
}

func TestMessagesGoOneASecond(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	endpoint, _ := notify.NewEndpoint(server.URL)
	began := time.Now()
	receiver := New(endpoint)
	for range 2 {
		if err := receiver.Deliver(t.Context(), &events.Alert{}); err != nil {
			t.Fatal(err)
		}
	}
	if took := time.Since(began); took < time.Second {
		t.Errorf("two messages went within %v", took)
	}
}
