package api

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/view"
	"github.com/doomstop/doomstop/processor/server/access"
	"github.com/doomstop/doomstop/test/rig"
)

const turn = `{"type":"turn","session_id":"s"}`

// An instance is a server whose commands the test writes, in place of a processor.
type instance struct {
	*rig.Rig
	t      *testing.T
	server *Server
	url    string
}

func serve(t *testing.T, r *rig.Rig, patience time.Duration) *instance {
	server := New(Config{Cluster: r.Cluster, Patience: patience})
	server.view = view.New(4)
	web := httptest.NewServer(new(access.Guard).API(server))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = server.Run(ctx) })
	t.Cleanup(func() {
		cancel()
		running.Wait()
		web.Close()
	})
	rig.Must(t, server.view.Ready(rig.Context(t)))
	return &instance{r, t, server, web.URL}
}

func (in *instance) post(query, body string) (response *http.Response, r reply) {
	response, err := http.Post(in.url+"/v1/events"+query, "", strings.NewReader(body))
	rig.Must(in.t, err)
	defer response.Body.Close()
	rig.Must(in.t, json.UnmarshalRead(response.Body, &r))
	return response, r
}

func publish(t *testing.T, r *rig.Rig, topic string, commands ...events.Command) {
	for _, c := range commands {
		if c.Kind = events.KindCommand; c.Tenant == "" {
			c.Tenant = events.Default
		}
		value, _ := events.Control{Command: &c}.Encode()
		rig.Must(t, r.Cluster.Publish(rig.Context(t), topic, 0, []stream.Record{{Key: []byte(c.ID), Value: value}}))
	}
}

// stream returns what a stream sends before it is ready, and the id to resume from.
func (in *instance) stream(query string) (sent []string, id string) {
	response, err := http.Get(in.url + "/v1/commands" + query)
	rig.Must(in.t, err)
	defer response.Body.Close()
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		switch field, value, _ := strings.Cut(lines.Text(), ": "); {
		case field == "id":
			id = value
		case value == "ready":
			return sent, id
		case value == "reset":
			sent = append(sent, value)
		case field == "data" && strings.Contains(value, `"command"`):
			var e view.Entry
			rig.Must(in.t, json.Unmarshal([]byte(value), &e))
			sent = append(sent, e.ID)
		}
	}
	return nil, response.Status
}

func TestBodies(t *testing.T) {
	in := serve(t, rig.New(t), rig.Patience)
	pretty, stored := "{\n  \"type\": \"turn\",\n  \"session_id\": \"s\"\n}\n", 0
	for name, test := range map[string]struct {
		body             string
		status, accepted int
		says             string
	}{
		"pretty, twice":     {pretty + pretty, 200, 2, ""},
		"array":             {"[" + turn + ",\n" + pretty + "]", 200, 2, ""},
		"empty array":       {"[]", 200, 0, ""},
		"Windows lines":     {"\ufeff" + turn + "\r\n\r\n" + turn + "\r\n", 200, 2, ""},
		"many of a session": {strings.Repeat(turn+"\n", 100), 200, 100, ""},
		"invalid event":     {"[" + turn + `,{"type":"usage","session_id":"s"},` + turn + "]", 400, 2, "event 1: step is required"},
		"broken line":       {turn + "\n{\"type\":\n" + turn, 400, 2, "event 1: invalid JSON"},
		"cut array":         {"[" + turn + "," + turn, 400, 2, "event 2: invalid JSON: the event is cut off"},
		"missing comma":     {"[" + turn + turn, 400, 1, "event 1:"},
		"extra bracket":     {"[" + turn + "]]", 400, 1, "event 1:"},
		"trailing comma":    {"[" + turn + ",]", 400, 1, "event 1:"},
		"deep":              {strings.Repeat("[", 100_000), 400, 0, "event 0:"},
		"large event":       {`{"type":"turn","session_id":"s","x":"` + strings.Repeat("x", 1<<20) + `"}`, 400, 0, "1 MiB"},
		"nothing":           {"", 400, 0, "empty"},
		"too many":          {strings.Repeat(turn, maxEvents+1), 413, 0, "10,000"},
	} {
		response, r := in.post("", test.body)
		if response.StatusCode != test.status || r.Accepted != test.accepted || !strings.Contains(r.Error, test.says) {
			t.Errorf("%s: %s %+v", name, response.Status, r)
		}
		stored += r.Accepted
	}
	in.Each(in.Topics.Events, stream.Home("s", int(in.server.homes.Load())), func(*stream.Record) { stored-- })
	if stored != 0 {
		t.Errorf("the replies count %d more events than Kafka has", stored)
	}
}

func TestTheReplyHoldsAnswersAndWhatIsInForce(t *testing.T) {
	r := rig.New(t)
	publish(t, r, r.Topics.Stops, events.Command{ID: "key", Action: events.Stop, Scope: events.ScopeKey, KeyID: "k"})
	publish(t, r, r.Topics.Control,
		events.Command{ID: "observe", Action: events.Observe, SessionID: "s", TurnID: "t"},
		events.Command{ID: "earlier call", Action: events.Block, SessionID: "s", TurnID: "t", EventID: "e0"},
		events.Command{ID: "answer", Action: events.Allow, SessionID: "s", TurnID: "t", EventID: "e1"})
	_, got := serve(t, r, rig.Patience).post("?wait_ms=1", `{"type":"turn","session_id":"s","key_id":"k","turn_id":"t","id":"e1","await":true}
		{"type":"turn","session_id":"other","id":"e2","await":true}`)
	var ids []string
	for _, e := range got.Commands {
		ids = append(ids, e.ID)
	}
	if slices.Sort(ids); !slices.Equal(ids, []string{"answer", "key", "observe"}) || !slices.Equal(got.Unanswered, []string{"e2"}) {
		t.Errorf("commands %q, unanswered %q", ids, got.Unanswered)
	}
}

func TestAStreamResumesOnAnotherInstance(t *testing.T) {
	r := rig.New(t)
	publish(t, r, r.Topics.Stops, events.Command{ID: "tenant", Action: events.Stop, Scope: events.ScopeTenant})
	sent, id := serve(t, r, rig.Patience).stream("")
	if !slices.Equal(sent, []string{"tenant"}) || id != "0" {
		t.Fatal(sent, id)
	}
	var all []string // more than an instance remembers
	for i := range 10 {
		all = append(all, fmt.Sprint(i))
		publish(t, r, r.Topics.Control, events.Command{ID: all[i], Action: events.Allow, SessionID: "s" + all[i], EventID: "e" + all[i]})
	}
	publish(t, r, r.Topics.Control, events.Command{ID: "foreign", Action: events.Stop, Scope: events.ScopeSession, Tenant: "acme", SessionID: "s"})
	in := serve(t, r, rig.Patience)
	for query, want := range map[string][]string{
		"?cursor=0":                 all,
		"?cursor=8":                 all[8:],
		"?cursor=9&tenant=*":        {"9", "foreign"},
		"?cursor=0&session_id=s3":   {"3"},
		"?cursor=0&answers=e4":      {"4"},
		"?tenant=acme&session_id=s": {"foreign"},
		"?cursor=1000":              {"reset", "tenant"},
	} {
		if sent, id := in.stream(query); !slices.Equal(sent, want) || id != "11" {
			t.Errorf("%s: got %q up to %s, want %q", query, sent, id, want)
		}
	}
	if _, status := in.stream("?cursor=x"); !strings.HasPrefix(status, "400") {
		t.Error(status)
	}
}

func TestKafkaDown(t *testing.T) {
	r := rig.New(t)
	in := serve(t, r, 200*time.Millisecond)
	rig.Eventually(t, "an event is accepted", func() bool {
		_, got := in.post("", turn)
		return got.Accepted == 1
	})
	r.Broker.Close()
	response, got := in.post("", turn+turn)
	if response.StatusCode != 503 || response.Header.Get("Retry-After") == "" || got.Accepted != 0 || !slices.Equal(got.Unsent, []int{0, 1}) {
		t.Errorf("%s %v %+v", response.Status, response.Header, got)
	}
}
