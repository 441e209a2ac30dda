package api

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/rig"
)

// forgetful returns an instance that started too late to read what came before.
func forgetful(t *testing.T, r *rig.Rig) *instance {
	for i := range 10 {
		publish(t, r, r.Topics.Control, events.Command{ID: fmt.Sprint(i), Action: events.Allow, SessionID: "other"})
	}
	return serve(t, r, rig.Patience)
}

func TestTheServerAsksAboutASessionThatItNeverRead(t *testing.T) {
	r := rig.New(t)
	r.Processor(t.TempDir())
	r.Publish(turn)
	r.Settle()
	r.Run("session", "stop", "s", "--why", "test")
	r.AwaitCommand("the stop", func(c *events.Command) bool { return c.Action == events.Stop })
	in := forgetful(t, r)

	_, got := in.post("?wait_ms=30000", turn)
	if len(got.Commands) != 1 || got.Commands[0].Reason != events.Operator || len(got.Unknown) > 0 {
		t.Errorf("the stopped session got %+v", got)
	}
	for range 3 {
		_, got = in.post("?wait_ms=30000", `{"type":"turn","session_id":"healthy"}`)
		if len(got.Commands)+len(got.Unknown) > 0 {
			t.Errorf("the healthy session got %+v", got)
		}
	}
	asked := 0
	r.Each(r.Topics.Events, stream.Home("healthy", int(in.server.homes.Load())), func(record *stream.Record) {
		if string(record.Key) == "healthy" && strings.Contains(string(record.Value), "await") {
			asked++
		}
	})
	rig.Equal(t, asked, 1)
}

func TestTheReplyNamesASessionThatNobodyAnsweredFor(t *testing.T) {
	_, got := forgetful(t, rig.New(t)).post("?wait_ms=0", turn)
	rig.Equal(t, got.Unknown, []string{"s"})
}

func TestAPingThatAwaitsNothingStaysOutOfKafka(t *testing.T) {
	r := rig.New(t)
	publish(t, r, r.Topics.Control, events.Command{ID: "stop", Action: events.Stop, Scope: events.ScopeSession, SessionID: "s"})
	in := serve(t, r, rig.Patience)
	_, got := in.post("", `{"type":"ping","session_id":"s"}`)
	if got.Accepted != 1 || len(got.Commands) != 1 {
		t.Errorf("got %+v", got)
	}
	r.Each(r.Topics.Events, stream.Home("s", int(in.server.homes.Load())), func(record *stream.Record) {
		t.Errorf("Kafka has %s", record.Value)
	})
}

func TestTracesWaitForTheUpgrade(t *testing.T) {
	response := httptest.NewRecorder()
	server := New(Config{Upgraded: func() bool { return false }})
	server.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/v1/traces", strings.NewReader("{}")))
	rig.Equal(t, response.Code, http.StatusServiceUnavailable)
}
