package console_test

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/test/rig"
)

// A client holds every exchange with the API to openapi.yaml.
type client struct {
	tb      testing.TB
	base    string
	headers []string // names and values in turn
	spec    *spec
}

func newClient(t testing.TB, base string) client { return client{tb: t, base: base, spec: loadSpec(t)} }

func (c client) with(headers ...string) client {
	c.headers = append(headers, c.headers...)
	return c
}

func (c client) as(token string) client { return c.with("Authorization", "Bearer "+token) }

type reply struct {
	tb     testing.TB
	status int
	header http.Header
	body   string
}

func (c client) send(method, path, body string) reply {
	c.tb.Helper()
	request, err := http.NewRequestWithContext(rig.Context(c.tb), method, c.base+path, strings.NewReader(body))
	rig.Must(c.tb, err)
	for i := 0; i < len(c.headers); i += 2 {
		request.Header.Set(c.headers[i], c.headers[i+1])
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	rig.Must(c.tb, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	rig.Must(c.tb, err)
	c.spec.check(c.tb, request, response, bytes.Clone(text))
	return reply{tb: c.tb, status: response.StatusCode, header: response.Header, body: string(text)}
}

func (c client) get(path string) reply {
	c.tb.Helper()
	return c.send(http.MethodGet, path, "")
}

func (c client) post(path, body string) reply {
	c.tb.Helper()
	return c.send(http.MethodPost, path, body)
}

// is checks the status, and that the body has each phrase.
func (r reply) is(status int, phrases ...string) reply {
	r.tb.Helper()
	if r.status != status {
		r.tb.Fatalf("got status %d, want %d: %s", r.status, status, r.body)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.body, phrase) {
			r.tb.Fatalf("%q is not in: %s", phrase, r.body)
		}
	}
	return r
}

func (r reply) lacks(phrases ...string) {
	r.tb.Helper()
	for _, phrase := range phrases {
		if strings.Contains(r.body, phrase) {
			r.tb.Fatalf("%q is in: %s", phrase, r.body)
		}
	}
}

func decode[T any](r reply) (value T) {
	r.tb.Helper()
	rig.Must(r.tb, json.Unmarshal([]byte(r.is(http.StatusOK).body), &value))
	return value
}

func (c client) session(id string) ops.Session {
	c.tb.Helper()
	return decode[ops.Session](c.get("/v1/sessions/" + url.PathEscape(id)))
}

// list returns the state of each session that a query lists, by id.
func (c client) list(query string) map[string]ops.State {
	c.tb.Helper()
	states := map[string]ops.State{}
	for _, s := range decode[ops.SessionPage](c.get("/v1/sessions?" + query)).Sessions {
		states[s.ID] = s.State
	}
	return states
}

type states = map[string]ops.State

const dollar = events.Dollar
