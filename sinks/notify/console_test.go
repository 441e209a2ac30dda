package notify

import (
	"testing"

	"github.com/doomstop/doomstop/events"
)

func TestLinksEscapeNamesAndLeaveTheAlertAsItWas(t *testing.T) {
	console, err := NewConsole("https://ops.example/doomstop/")
	if err != nil {
		t.Fatal(err)
	}
	alert := &events.Alert{Name: events.AlertToolFailing, Tool: "a&b", Sessions: []events.AlertSession{{Tenant: "r d", ID: "<x>#1"}}}
	linked := console.link(alert)
	if linked.URL != "https://ops.example/doomstop/sessions?tool=a%26b" {
		t.Errorf("the alert links to %s", linked.URL)
	}
	if linked.Sessions[0].URL != "https://ops.example/doomstop/session?id=%3Cx%3E%231&tenant=r+d" {
		t.Errorf("the session links to %s", linked.Sessions[0].URL)
	}
	if alert.URL != "" || alert.Sessions[0].URL != "" || (Console{}).link(alert).URL != "" {
		t.Errorf("the shared alert is now %+v", alert)
	}
}
