package chat

import (
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/test/seeded"
)

const hello = `"messages":[{"role":"user","content":"hi"}]`

func parse(t interface{ Fatal(...any) }, body string) *Request {
	r, err := ParseRequest([]byte(body))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestRefusesWhatItCannotPrice(t *testing.T) {
	for body, want := range map[string]string{
		``:                                 "must be a JSON object",
		`[]`:                               "must be a JSON object",
		`{"messages":[{"role":`:            "invalid JSON",
		`{"messages":[{}}}`:                "invalid JSON",
		`{"model":"m"}`:                    "at least one message",
		`{"messages":["secret"]}`:          "messages[0] must be an object",
		`{` + hello + `} {}`:               "more text follows",
		`{` + hello + `,"n":0}`:            "n must be a whole number",
		`{` + hello + `,"model":1}`:        "model must be a string",
		`{` + hello + `,"max_tokens":-1}`:  "max_tokens must be a whole number",
		`{` + hello + `,"max_tokens":"9"}`: "max_tokens must be a whole number",
		`{` + hello + `,"max_completion_tokens":1e30}`:      "max_completion_tokens must be a whole number",
		`{` + hello + `,"max_tokens":1,"max_tokens":9000}`:  "max_tokens must appear once",
		`{` + hello + `,"max_tokens":1,"Max_Tokens":9000}`:  "max_tokens must appear once",
		`{` + hello + `,"stream":"yes"}`:                    "stream must be true or false",
		`{` + hello + `,"x":` + strings.Repeat("[", 20_000): "invalid JSON",
	} {
		if _, err := ParseRequest([]byte(body)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.80s: got %v, want %q", body, err, want)
		}
	}
}

func TestBound(t *testing.T) {
	allow := Allowances{Image: 1000, Context: 100_000}
	image := `{"type":"image_url","image_url":{"url":"data:image/png;base64,` + strings.Repeat("A", 500_000) + `"}}`
	for _, c := range []struct {
		name, fields        string
		least, most, output int64
	}{
		{"the default cap", hello, 100, 300, 50},
		{"a null cap", hello + `,"max_tokens":null`, 100, 300, 50},
		{"the larger cap, times n", hello + `,"max_tokens":10,"max_completion_tokens":20.0,"n":3`, 100, 300, 60},
		{"a prediction", hello + `,"max_tokens":10,"prediction":{"content":"abc"}`, 100, 300, 27},
		{"one token a byte", `"messages":[{"content":"` + strings.Repeat("語", 1000) + `"}]`, 3000, 3300, 50},
		{"tools", hello + `,"tools":[{"type":"function"}]`, 1100, 1400, 50},
		{"two images", `"messages":[{"content":[` + image + `,` + image + `]}]`, 2000, 2300, 50},
		{"a file", `"messages":[{"content":[{"type":"file","file":{"file_id":"f"}}]}]`, 100_000, 100_000, 50},
		{"a web search", hello + `,"model":"openai/gpt-4o:online"`, 100_000, 100_000, 50},
		{"a provider's tool", hello + `,"tools":[{"type":"openrouter:web_search"}]`, 100_000, 100_000, 50},
	} {
		r := parse(t, "{"+c.fields+"}")
		r.CapOutput("max_tokens", 50)
		if got := r.Bound(allow); got.Input < c.least || got.Input > c.most || got.Output != c.output || r.EstimateInput(allow) > got.Input {
			t.Errorf("%s: bound %+v, estimate %d", c.name, got, r.EstimateInput(allow))
		}
	}
}

func TestEditsKeepEveryOtherByte(t *testing.T) {
	r := parse(t, `{ "z":1.0, "messages":[{"content":"a\u00e9"},{"content":[]},{"content":null},{},{"content":{"k":1}}],
 "stream":true,"stream_options":{"x":1},"tools":[{}],"tool_choice":"required"}`)
	r.CapOutput("max_tokens", 7)
	r.AskForUsage()
	r.TurnToolsOff()
	for i := range r.Messages {
		r.Annotate(i, `"!`)
	}
	const want = `{ "z":1.0, "messages":[{"content":"a\u00e9\n\n\"!"},{"content":[{"type":"text","text":"\"!"}]},{"content":"\"!"},{"content":"\"!"},{"content":"{\"k\":1}\n\n\"!"}],"max_tokens":7,
 "stream":true,"stream_options":{"include_usage":true,"x":1},"tools":[{}],"tool_choice":"none"}`
	if got := string(r.Body()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	r = parse(t, `{`+hello+`,"tools":[]}`)
	if r.TurnToolsOff(); strings.Contains(string(r.Body()), "tool_choice") {
		t.Error("a request without tools was given a tool_choice")
	}
}

func TestEditingMatchesEditingTheDecodedRequest(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		var messages []any
		for _, content := range rapid.SliceOfN(rapid.String(), 1, 4).Draw(t, "contents") {
			messages = append(messages, map[string]any{"role": "tool", "content": content})
		}
		want := map[string]any{"messages": messages, "x" + rapid.String().Draw(t, "name"): rapid.String().Draw(t, "value")}
		body, _ := json.Marshal(want, json.Deterministic(true))
		r := parse(t, string(body))
		i, note := rapid.IntRange(0, len(messages)-1).Draw(t, "i"), rapid.String().Draw(t, "note")
		r.CapOutput("max_tokens", 9)
		r.Annotate(i, note)
		message := messages[i].(map[string]any)
		want["max_tokens"], message["content"] = 9.0, message["content"].(string)+"\n\n"+note
		var got map[string]any
		if err := json.Unmarshal(r.Body(), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %s (%v), want %v", r.Body(), err, want)
		}
		cut := body[:rapid.IntRange(0, len(body)-1).Draw(t, "cut")]
		if _, err := ParseRequest(cut); err == nil {
			t.Fatalf("accepted %s", cut)
		}
	})
}
