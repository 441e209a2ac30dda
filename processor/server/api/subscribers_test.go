package api

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/rig"
)

func TestALiveStreamGetsJustWhatItWants(t *testing.T) {
	r := rig.New(t)
	in := serve(t, r, rig.Patience)
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	wants := map[string]string{
		"":                           "mine theirs block key",
		"?answers=a-":                "mine block key",
		"?session_id=s2":             "theirs key",
		"?session_id=s1&answers=zzz": "block key",
		"?tenant=*&answers=b-":       "theirs block foreign key",
	}
	streams := map[string]*bufio.Scanner{}
	for query := range wants {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, in.url+"/v1/commands"+query, nil)
		rig.Must(t, err)
		response, err := http.DefaultClient.Do(request)
		rig.Must(t, err)
		defer response.Body.Close()
		streams[query] = bufio.NewScanner(response.Body)
	}
	publish(t, r, r.Topics.Control,
		events.Command{ID: "mine", Action: events.Allow, SessionID: "s1", EventID: "a-1"},
		events.Command{ID: "theirs", Action: events.Allow, SessionID: "s2", EventID: "b-1"},
		events.Command{ID: "block", Action: events.Block, SessionID: "s1", EventID: "c-1"},
		events.Command{ID: "foreign", Action: events.Block, Tenant: "acme", SessionID: "s1"})
	for i := range 10 { // more than the instance remembers
		publish(t, r, r.Topics.Control, events.Command{ID: fmt.Sprint(i), Action: events.Allow, Tenant: "acme", SessionID: "x", EventID: "x"})
	}
	publish(t, r, r.Topics.Control, events.Command{ID: "key", Action: events.Stop, Scope: events.ScopeKey, KeyID: "k"})
	for query, lines := range streams {
		var got []string
		for !strings.HasSuffix(strings.Join(got, " "), "key") && lines.Scan() {
			if rest, ok := strings.CutPrefix(lines.Text(), `data: {"kind":"command","id":"`); ok {
				got = append(got, rest[:strings.Index(rest, `"`)])
			}
		}
		if strings.Join(got, " ") != wants[query] {
			t.Errorf("%s: got %q, want %q", query, got, wants[query])
		}
	}
}
