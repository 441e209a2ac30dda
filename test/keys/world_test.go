// Package keys_test tries keys as people use them: made at run time, at real gateways and processors.
package keys_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/child"
	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m, &broker) }

var broker *rig.Broker

// A world is an installation with a processor that needs keys, and a provider.
type world struct {
	*rig.Rig
	t         *testing.T
	model     *model.Model
	processor *server
	// operator is the first key, which the command line makes.
	operator string
	// Every process that has run, and the folder of each.
	processes []*rig.Process
	dirs      []string
}

func startModel(t *testing.T, key string) *model.Model {
	return model.Start(t, model.Options{Key: key, Script: func(*model.Request) model.Reply { return model.Reply{Text: "Done.", OutputTokens: 1000} }})
}

func newWorld(t *testing.T, broker *rig.Broker, flags ...string) *world {
	w := &world{Rig: broker.Rig(t, topics.Layout{Partitions: 2}), t: t, model: startModel(t, "")}
	w.processor = w.serve("--http", append([]string{"run", "--require-keys"}, flags...)...)
	w.operator = w.create("--role", "operator", "--name", "root")
	return w
}

// A server keeps its address and its folder when it is started again.
type server struct {
	*rig.Process
	w    *world
	url  string
	args []string
}

func (w *world) serve(addressFlag string, args ...string) *server {
	address, err := child.FreeAddr()
	rig.Must(w.t, err)
	dir := w.t.TempDir()
	w.dirs = append(w.dirs, dir)
	s := &server{w: w, url: "http://" + address, args: append(args, addressFlag, address, "--data-dir", dir, "--log-level", "debug")}
	s.start()
	s.URL()
	return s
}

func (s *server) start() {
	s.Process = s.w.Start(s.args...)
	s.w.processes = append(s.w.processes, s.Process)
}

// gateway starts one that has no file.
func (w *world) gateway() *server {
	return w.serve("--listen", "gateway", "--upstream", w.model.URL+"/v1")
}

// create makes a key with the command line, and returns its secret.
func (w *world) create(flags ...string) string {
	p := w.Start(append([]string{"key", "create", "--why", "a test"}, flags...)...)
	w.processes = append(w.processes, p)
	return strings.TrimSpace(p.Succeeds())
}

// made makes a key through the API, and returns its secret and its id.
func (w *world) made(fields string) (secret, id string) {
	w.t.Helper()
	key := w.api(w.operator, "POST /v1/keys", `{"why":"a test",`+fields+`}`).is(w.t, 200)
	return key.get("secret"), key.get("id")
}

type reply struct {
	status int // 0 if nobody answered
	body   string
}

func (r reply) get(path string) string { return gjson.Get(r.body, path).String() }

func (r reply) is(t *testing.T, status int, phrases ...string) reply {
	t.Helper()
	if r.status != status {
		t.Fatalf("got status %d, want %d: %.600s", r.status, status, r.body)
	}
	rig.Contains(t, r.body, phrases...)
	return r
}

// open returns a response whose body is still to be read. The route is a method and a path.
func open(t *testing.T, base, secret, route, body string, headers ...string) (*http.Response, error) {
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(rig.Context(t), method, base+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if secret != "" {
		request.Header.Set("Authorization", "Bearer "+secret)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	return http.DefaultTransport.RoundTrip(request)
}

// send repeats a request until it is judged, as SDKs do. Of a stream of commands it reads nothing.
func send(t *testing.T, base, secret, route, body string, headers ...string) (last reply) {
	for began := time.Now(); t.Context().Err() == nil && time.Since(began) < rig.Patience; time.Sleep(100 * time.Millisecond) {
		response, err := open(t, base, secret, route, body, headers...)
		if err != nil {
			last = reply{body: err.Error()}
			continue
		}
		var text []byte
		if !strings.Contains(route, "/v1/commands") {
			text, err = io.ReadAll(response.Body)
		}
		response.Body.Close()
		last = reply{status: response.StatusCode, body: string(text)}
		if err == nil && last.status != http.StatusServiceUnavailable {
			break
		}
	}
	return last
}

func (w *world) api(secret, route, body string, headers ...string) reply {
	return send(w.t, w.processor.url, secret, route, body, headers...)
}

// chat is a request that costs 0.8 cents with gpt-4.1, and whose worst case is a little more.
func chat(model string) string {
	return fmt.Sprintf(`{"model":%q,"max_tokens":1000,"messages":[{"role":"user","content":"Hi"}]}`, model)
}

const chatRoute = "POST /v1/chat/completions"

func (s *server) ask(secret string) reply {
	return send(s.w.t, s.url, secret, chatRoute, chat("gpt-4.1"))
}

// billFor returns what the provider has billed for one model.
func billFor(provider *model.Model, name string) (bill events.Money) {
	for _, r := range provider.Requests() {
		if gjson.Get(r.Body, "model").Str == name {
			bill += r.Cost
		}
	}
	return bill
}

func expectUsed(t *testing.T, bill, limit events.Money) {
	t.Helper()
	if bill > limit || bill < limit/10*9 {
		t.Errorf("the provider billed $%s of a limit of $%s", bill, limit)
	}
}

// loop is a session that repeats a failing call at $1 a step, until it is stopped. Who is more fields of each event.
func loop(who, session, tool string) string {
	var lines []string
	for step := 1; step <= 6; step++ {
		head := fmt.Sprintf(`{%s"session_id":%q,"step":%d,`, who, session, step)
		lines = append(lines,
			head+`"type":"usage","model":"`+tool+`-model","cost_usd":1}`,
			head+fmt.Sprintf(`"type":"tool_call","call_id":"%d","tool":%q,"arguments":{"q":1}}`, step, tool),
			head+fmt.Sprintf(`"type":"tool_result","call_id":"%d","status":"error","output":"down"}`, step))
	}
	return strings.Join(lines, "\n")
}
