package pagerduty

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/sinks/notify"
)

func post(t *testing.T, alert events.Alert) (body string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		text, err := io.ReadAll(r.Body)
		if err != nil || r.URL.Path != "/v2/enqueue" {
			t.Errorf("posted to %s (%v)", r.URL.Path, err)
		}
		body = string(text)
		w.WriteHeader(http.StatusAccepted)
	}))
	defer server.Close()
	endpoint, _ := notify.NewEndpoint(server.URL)
	if err := New(endpoint, "R0UTE").Deliver(t.Context(), &alert); err != nil {
		t.Fatal(err)
	}
	return body
}

func TestAnIncidentIsTriggeredAndResolvedUnderOneKey(t *testing.T) {
	alert := events.Alert{
		Incident: "i1", Name: events.AlertSessionStopped, Severity: events.Warning, Status: events.Firing, Tenant: "acme",
		Summary: "One\nstopped.", Figures: map[string]events.Number{"sessions": "1"}, Time: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC),
		Sessions: []events.AlertSession{{Tenant: "acme", ID: "s1", Tool: "fetch", Cost: 2 * events.Dollar, URL: "https://c.example/s1"}},
		URL:      "https://c.example",
	}
	want := `{"routing_key":"R0UTE","event_action":"trigger","dedup_key":"i1","payload":{"summary":"One\\nstopped.","source":"doomstop",` +
		`"severity":"warning","timestamp":"2026-03-01T12:00:00Z","group":"acme","class":"session_stopped",` +
		`"custom_details":{"dearest_sessions":["Session s1, tool fetch, $2.00"],"sessions":1,"tenant":"acme"}},` +
		`"client":"doomstop","client_url":"https://c.example","links":[{"href":"https://c.example/s1","text":"Session s1, tool fetch, $2.00"}]}`
	if got := post(t, alert); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	alert.Status = events.Resolved
	if got := post(t, alert); got != `{"routing_key":"R0UTE","event_action":"resolve","dedup_key":"i1"}` {
		t.Errorf("got %s", got)
	}
}

func TestALongSummaryIsCutToWhatPagerDutyTakes(t *testing.T) {
	body := post(t, events.Alert{Status: events.Firing, Summary: strings.Repeat("\x1b", 300)})
	if n := len(gjson.Get(body, "payload.summary").Str); n != 1024 {
		t.Errorf("the summary has %d characters", n)
	}
}

func TestAShadowBudgetPagesNobody(t *testing.T) {
	if body := post(t, events.Alert{Status: events.Firing, Shadow: true}); body != "" {
		t.Errorf("it posted %s", body)
	}
}
