package gateway_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/test/rig"
)

// A playedRun is a run whose every answer and message is written beforehand.
type playedRun struct {
	path    string
	request string // the first
	headers []string
	steps   []playedStep
	// givesUp answers any further ask within a step.
	givesUp string
	// edit changes the history before it is sent, or is nil.
	edit func(history []string) []string
}

type playedStep struct {
	answer string // {"body":…} or {"events":[…]}
	gets   string // a text that the agent must find in its reply
	adds   []string
}

// A stage is an upstream that gives each run the answers queued for it, behind two gateways. The
// key u is unattended.
type stage struct {
	*world
	gateways []*gateway
	queues   sync.Map // by the header X-Run
	serial   atomic.Int64
}

func newStage(t *testing.T, policy string) *stage {
	s := &stage{world: newWorld(t, policy)}
	upstream := httptest.NewServer(http.HandlerFunc(s.answer))
	t.Cleanup(upstream.Close)
	config := fmt.Sprintf("upstream: {url: %q}\n%skeys:\n", upstream.URL, patient)
	for _, key := range []string{"a", "u"} {
		config += fmt.Sprintf("  - {key_id: %s, tenant: acme, unattended: %t, sha256: \"%x\"}\n", key, key == "u", sha256.Sum256([]byte("secret-"+key)))
	}
	file := rig.File(t, "gateway.yaml", config)
	s.gateways = []*gateway{s.launchWith(file).ready(), s.launchWith(file).ready()}
	return s
}

type queue struct {
	first, later string
	asks         atomic.Int64
}

func (s *stage) answer(w http.ResponseWriter, r *http.Request) {
	found, _ := s.queues.Load(r.Header.Get("X-Run"))
	q := found.(*queue)
	text := q.later
	if q.asks.Add(1) == 1 {
		text = q.first
	}
	answer := gjson.Parse(strings.ReplaceAll(text, "SERIAL", strconv.FormatInt(s.serial.Add(1), 10)))
	if body := answer.Get("body"); body.Exists() {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, body.Raw)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range answer.Get("events").Array() {
		if name := event.Get("type").Str; name != "" {
			fmt.Fprintf(w, "event: %s\n", name)
		}
		data := event.Str
		if event.IsObject() {
			data = event.Get("@ugly").Raw
		}
		fmt.Fprintf(w, "data: %s\n\n", data)
	}
}

// play sends a run through gateways in turn. It returns the first step that was refused, asked
// again or lacked its text, or 0 if there was none.
func (s *stage) play(t testing.TB, run playedRun, key string, through ...*gateway) (interrupted int) {
	name := strconv.FormatInt(s.serial.Add(1), 10)
	field := "messages"
	if gjson.Get(run.request, "input").Exists() {
		field = "input"
	}
	var history []string
	for _, entry := range gjson.Get(run.request, field).Array() {
		history = append(history, entry.Raw)
	}
	for i, step := range run.steps {
		q := &queue{first: step.answer, later: run.givesUp}
		s.queues.Store(name, q)
		sent := history
		if run.edit != nil {
			sent = run.edit(history)
		}
		body := setRaw(run.request, field, "["+strings.Join(sent, ",")+"]")
		r := through[i%len(through)].call("POST "+run.path, key, body, append([]string{"X-Run", name}, run.headers...)...)
		if r.status != 200 && r.status != 403 {
			t.Errorf("step %d got status %d: %s", i+1, r.status, r.body)
		}
		if r.status != 200 || q.asks.Load() > 1 || !strings.Contains(r.body, step.gets) {
			return i + 1
		}
		history = append(history, step.adds...)
	}
	return 0
}
