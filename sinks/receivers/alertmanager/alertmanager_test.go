package alertmanager

import (
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/sinks/notify"
)

func TestFiringAndResolvedShareLabelsAndNeverLieInTheFuture(t *testing.T) {
	now := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	r := Receiver{resend: time.Minute}
	alert := events.Alert{
		Incident: "i1", Name: events.AlertBudgetWarning, Severity: events.Warning, Status: events.Firing, Tenant: "acme", KeyID: "k1",
		Summary: "80% spent", Figures: map[string]events.Number{"spent_usd": "40.5"}, Since: now.Add(time.Second), Time: now.Add(2 * time.Second),
	}
	want := postable{
		Labels: map[string]string{
			"alertname": "budget_warning", "severity": "warning", "service": "doomstop", "incident": "i1", "tenant": "acme", "key_id": "k1",
		},
		Annotations: map[string]string{"summary": "80% spent", "spent_usd": "40.5"},
		StartsAt:    now, EndsAt: now.Add(5 * time.Minute),
	}
	if got := r.convert(&alert, now); !reflect.DeepEqual(got, want) {
		t.Errorf("firing: got %+v\nwant %+v", got, want)
	}
	alert.Status, want.EndsAt = events.Resolved, now
	if got := r.convert(&alert, now); !reflect.DeepEqual(got, want) {
		t.Errorf("resolved: got %+v\nwant %+v", got, want)
	}
}

func TestRemindersGoToTheAlertsAPIInBatches(t *testing.T) {
	var sizes []int
	mux := http.NewServeMux()
	mux.HandleFunc("POST /am/api/v2/alerts", func(_ http.ResponseWriter, r *http.Request) {
		var posts []postable
		if err := json.UnmarshalRead(r.Body, &posts); err != nil {
			t.Error(err)
		}
		sizes = append(sizes, len(posts))
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	for _, path := range []string{"/am", "/am/", "/am/api/v2/alerts"} {
		sizes = nil
		base, _ := notify.NewEndpoint(server.URL + path)
		err := New(base, time.Minute).Remind(t.Context(), slices.Repeat([]*events.Alert{{}}, 250))
		if err != nil || !slices.Equal(sizes, []int{200, 50}) {
			t.Errorf("%s: batches %v, %v", path, sizes, err)
		}
	}
}

func TestAResolveIsRepeatedForFiveMinutesUnlessItsIncidentFiresAgain(t *testing.T) {
	var posts []postable
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if err := json.UnmarshalRead(r.Body, &posts); err != nil {
			t.Error(err)
		}
	}))
	defer server.Close()
	base, _ := notify.NewEndpoint(server.URL)
	r := New(base, time.Minute)
	for incident, age := range map[string]time.Duration{"recent": 4 * time.Minute, "old": 6 * time.Minute, "back": 0} {
		alert := &events.Alert{Incident: incident, Status: events.Resolved, Time: time.Now()}
		if err := r.Deliver(t.Context(), alert); err != nil {
			t.Fatal(err)
		}
		r.resolved[incident] = resolve{alert: r.resolved[incident].alert, at: time.Now().Add(-age)}
	}
	if err := r.Remind(t.Context(), []*events.Alert{{Incident: "back", Status: events.Firing}}); err != nil {
		t.Fatal(err)
	}
	ended := map[string]bool{}
	for _, post := range posts {
		ended[post.Labels["incident"]] = post.EndsAt.Before(time.Now())
	}
	if want := map[string]bool{"back": false, "recent": true}; len(posts) != 2 || !reflect.DeepEqual(ended, want) {
		t.Errorf("got %+v", posts)
	}
}

func TestAShadowBudgetPagesNobody(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it was posted") }))
	defer server.Close()
	endpoint, _ := notify.NewEndpoint(server.URL)
	r := New(endpoint, time.Minute)
	alert := &events.Alert{Status: events.Firing, Shadow: true}
	if r.Deliver(t.Context(), alert) != nil || r.Remind(t.Context(), []*events.Alert{alert}) != nil {
		t.Error("it counts as undelivered")
	}
}
