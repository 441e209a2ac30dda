package gateway_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/test/model"
)

// A wire is a way of talking to a model.
type wire struct {
	api    model.API
	stream bool
	// chained sends only what is new, with previous_response_id.
	chained bool
}

func (w wire) String() string {
	return fmt.Sprintf("%s stream=%t chained=%t", w.api, w.stream, w.chained)
}

func wires() []wire {
	var all []wire
	for _, stream := range []bool{false, true} {
		all = append(all,
			wire{api: model.Chat, stream: stream},
			wire{api: model.Messages, stream: stream},
			wire{api: model.Gemini, stream: stream},
			wire{api: model.Responses, stream: stream},
			wire{api: model.Responses, stream: stream, chained: true})
	}
	return all
}

// An agent is a plain loop: it runs whatever the model asks for, as fast as it can, and resends
// its history. It thinks, where its API lets it, and takes turns among its gateways.
type agent struct {
	t testing.TB
	wire
	gateways  []*gateway
	key       string
	headers   []string
	chatModel string // gpt-5 if empty
	// tool gives a call's result. One that begins with "Error" is flagged, where there is a flag.
	tool func(call model.Call) string

	history  []string
	previous string
	sent     int
	ran      []model.Call
}

func newAgent(t testing.TB, w wire, gateways ...*gateway) *agent {
	failing := func(model.Call) string { return "Error: the invoice service timed out" }
	return &agent{t: t, wire: w, gateways: gateways, key: "a", tool: failing}
}

// named gives the agent a session of its test's name.
func (a *agent) named() *agent {
	a.headers = []string{"X-Session-Id", a.t.Name()}
	return a
}

func (a *agent) say(text string) *agent {
	shape := `{"role":"user","content":%q}`
	if a.api == model.Gemini {
		shape = `{"role":"user","parts":[{"text":%q}]}`
	}
	a.history = append(a.history, fmt.Sprintf(shape, text))
	return a
}

func (a *agent) send() reply {
	g := a.gateways[a.sent%len(a.gateways)]
	a.sent++
	route, body, headers := a.request()
	return g.call(route, a.key, body, headers...)
}

func (a *agent) request() (route, body string, headers []string) {
	history := strings.Join(a.history, ",")
	var fields string
	switch a.api {
	case model.Gemini:
		fields = `"generationConfig":{"thinkingConfig":{"includeThoughts":true}},"tools":[{"functionDeclarations":[{"name":"fetch_invoice"}]}]`
		return geminiRoute(a.stream), `{` + fields + `,"contents":[` + history + `]}`, a.headers
	case model.Chat:
		route = completions
		fields = `"model":"` + cmp.Or(a.chatModel, "gpt-5") + `","tools":[{"type":"function","function":{"name":"fetch_invoice"}}],"messages":[` + history + `]`
	case model.Messages:
		route = "POST /v1/messages"
		fields = `"model":"claude-sonnet-4-5","max_tokens":2000,"thinking":{"type":"adaptive"},"tools":[{"name":"fetch_invoice"}],"messages":[` + history + `]`
	default:
		route = "POST /v1/responses"
		fields = `"model":"gpt-5","reasoning":{},"tools":[{"type":"function","name":"fetch_invoice"}],"input":[` + history + `]`
		if a.previous != "" {
			fields += fmt.Sprintf(`,"previous_response_id":%q`, a.previous)
		}
	}
	headers = append([]string{"Anthropic-Version", "2023-06-01"}, a.headers...)
	return route, fmt.Sprintf(`{"stream":%t,%s}`, a.stream, fields), headers
}

func geminiRoute(stream bool) string {
	if stream {
		return "POST /v1beta/models/gemini-3.1-pro-preview:streamGenerateContent?alt=sse"
	}
	return "POST /v1beta/models/gemini-3.1-pro-preview:generateContent"
}

// step takes one reply and runs its calls. It returns the reply's text, and whether it had no call.
func (a *agent) step() (text string, done bool) {
	a.t.Helper()
	said := hear(a.t, a.wire, a.send().expect(a.t, 200).body)
	if a.chained {
		a.history = nil
		a.previous = said.id
	} else {
		a.history = append(a.history, said.entries...)
	}
	var blocks []string
	for _, call := range said.calls {
		if !gjson.Valid(call.Args) {
			a.t.Fatalf("the arguments of %s are %q", call.ID, call.Args)
		}
		a.ran = append(a.ran, call)
		result := a.tool(call)
		switch a.api {
		case model.Chat:
			a.history = append(a.history, fmt.Sprintf(`{"role":"tool","tool_call_id":%q,"content":%q}`, call.ID, result))
		case model.Gemini:
			blocks = append(blocks, fmt.Sprintf(`{"functionResponse":{"name":%q,"response":{"output":%q}}}`, call.Tool, result))
		case model.Messages:
			blocks = append(blocks, fmt.Sprintf(`{"type":"tool_result","tool_use_id":%q,"content":%q,"is_error":%t}`, call.ID, result, strings.HasPrefix(result, "Error")))
		default:
			a.history = append(a.history, outputItem(call, result))
		}
	}
	if len(blocks) > 0 && a.api == model.Gemini {
		a.history = append(a.history, `{"role":"user","parts":[`+strings.Join(blocks, ",")+`]}`)
	} else if len(blocks) > 0 {
		a.history = append(a.history, `{"role":"user","content":[`+strings.Join(blocks, ",")+`]}`)
	}
	return said.text, len(said.calls) == 0
}

func outputItem(call model.Call, result string) string {
	shape := map[string]string{
		"function_call":      `"type":"function_call_output","output":%q`,
		model.CustomCall:     `"type":"custom_tool_call_output","output":%q`,
		model.ComputerCall:   `"type":"computer_call_output","output":{"type":"computer_screenshot","image_url":%q}`,
		model.ToolSearchCall: `"type":"tool_search_output","tools":[{"type":"function","name":"f","description":%q}]`,
		model.NovelCall:      `"type":"novel_call_output","receipt":1,"output":%q`,
	}
	return fmt.Sprintf(`{"call_id":%q,`+shape[call.Kind]+`}`, call.ID, result)
}

// work takes steps until the model answers, and returns the answer.
func (a *agent) work() string {
	a.t.Helper()
	for range 100 {
		if text, done := a.step(); done {
			return text
		}
	}
	a.t.Fatal("the run did not end")
	return ""
}

// fork returns a copy that can send the agent's next request again later.
func (a *agent) fork() *agent {
	fork := *a
	fork.history = append([]string(nil), a.history...)
	return &fork
}
