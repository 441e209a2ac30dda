package apis

import (
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/clients/gateway/apis/chat"
	"github.com/doomstop/doomstop/clients/gateway/apis/messages"
	"github.com/doomstop/doomstop/clients/gateway/apis/responses"
	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events/provider/profile"
	"github.com/doomstop/doomstop/events/provider/rawjson"
	"github.com/doomstop/doomstop/test/seeded"
)

const greeting = `"messages":[{"role":"user","content":"hi"}]`

// readRequest reads a body with the built-in profiles.
func readRequest(api wire.API, body []byte) (*wire.Request, error) {
	return wire.NewReader(profile.BuiltIn()).Read("", wire.Endpoint{API: api}, body)
}

func parseRequest(t interface{ Fatal(...any) }, api wire.API, body string) *wire.Request {
	r, err := readRequest(api, []byte(body))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestARequestThatCannotBePricedIsRefused(t *testing.T) {
	for body, want := range map[string]string{
		``:                                    "must be a JSON object",
		`[]`:                                  "must be a JSON object",
		`{"messages":[{"role":`:               "invalid JSON",
		`{"messages":[{}}}`:                   "invalid JSON",
		`{"model":"m"}`:                       "at least one message",
		`{"messages":["secret"]}`:             "messages[0] must be an object",
		`{` + greeting + `} {}`:               "more text follows",
		`{` + greeting + `,"n":0}`:            "n must be a whole number",
		`{` + greeting + `,"model":1}`:        "model must be a string",
		`{` + greeting + `,"max_tokens":-1}`:  "max_tokens must be a whole number",
		`{` + greeting + `,"max_tokens":"9"}`: "max_tokens must be a whole number",
		`{` + greeting + `,"stream":"yes"}`:   "stream must be true or false",

		`{` + greeting + `,"max_completion_tokens":1e30}`:       "max_completion_tokens must be a whole number",
		`{` + greeting + `,"max_tokens":1,"max_tokens":9000}`:   "max_tokens must appear once",
		`{` + greeting + `,"max_tokens":1,"Max_Tokens":9000}`:   "max_tokens must appear once",
		`{` + greeting + `,"x":` + strings.Repeat("[", 20_000):  "invalid JSON",
		`{"messages":[` + strings.Repeat("{},", 200_000) + `]}`: "more than 100000 entries",
	} {
		_, err := readRequest(chat.API{}, []byte(body))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.80s: got %v, want %q", body, err, want)
		}
	}
}

func TestMediaIsWeighedApartFromText(t *testing.T) {
	data := strings.Repeat("A", 5000)
	for block, want := range map[string]wire.Weight{
		`{"type":"image_url","image_url":{"url":"` + data + `"}}`:                              {Images: 1},
		`{"type":"tool_result","content":[{"type":"image","source":{"data":"` + data + `"}}]}`: {Images: 1},
		`{"type":"input_file","file_data":"data:application/pdf;base64,JVBERi0vUGFnZS9QYWdl"}`: {Pages: 2},
		`{"type":"input_file","file_url":"https://files.test/a.pdf"}`:                          {OpenEnded: true},
		`{"type":"input_audio","input_audio":{"data":"` + data + `"}}`:                         {OpenEnded: true},
		`{"type":"document","source":{"type":"text","data":"` + data + `"}}`:                   {Bytes: 5000},
	} {
		got := parseRequest(t, chat.API{}, `{"messages":[{"role":"user","content":[`+block+`]}]}`).Weigh(0)
		got.Bytes -= got.Bytes % 1000
		if got != want {
			t.Errorf("%.60s weighs %+v, want %+v", block, got, want)
		}
	}
}

func TestEditsKeepTheOtherValuesAsTheyAreWritten(t *testing.T) {
	const untouched = `{ "z":1.0, "messages":[{"content":"a\u00e9"}, {"content":[]}],"stream":true,"stream_options":{"x":1},"tools":[{}],"max_tokens":7}`
	a := wire.NewAsk(parseRequest(t, chat.API{}, untouched))
	a.SetCap("max_tokens", 7)
	if a.String() != untouched || a.Edited {
		t.Errorf("an edit that changes nothing gave %s", a)
	}
	a.AskForUsage()
	a.TurnToolsOff()
	a.Tell(`"!`)
	const want = `{"z":1.0,"stream":true,"tools":[{}],"max_tokens":7,"stream_options":{"x":1,"include_usage":true},"tool_choice":"none",` +
		`"messages":[{"content":"a\u00e9"},{"content":[{"type":"text","text":"\"!"}]}]}`
	if a.String() != want {
		t.Errorf("got  %s\nwant %s", a, want)
	}

	a = wire.NewAsk(parseRequest(t, chat.API{}, `{`+greeting+`,"tools":[]}`))
	a.TurnToolsOff()
	if strings.Contains(a.String(), "tool_choice") {
		t.Error("a request without tools was given a tool_choice")
	}
}

func TestEditingMatchesEditingTheDecodedRequest(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		var entries []any
		var last map[string]any
		for _, content := range rapid.SliceOfN(rapid.StringN(1, -1, -1), 1, 4).Draw(t, "contents") {
			last = map[string]any{"role": "tool", "content": content}
			entries = append(entries, last)
		}
		want := map[string]any{"messages": entries, "x" + rapid.String().Draw(t, "name"): rapid.String().Draw(t, "value")}
		body, _ := json.Marshal(want, json.Deterministic(true))
		a := wire.NewAsk(parseRequest(t, chat.API{}, string(body)))
		note := rapid.String().Draw(t, "note")
		a.SetCap("max_tokens", 9)
		a.Tell(note)

		want["max_tokens"] = 9.0
		last["content"] = last["content"].(string) + "\n\n" + note
		var got map[string]any
		if err := json.Unmarshal([]byte(a.String()), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %s (%v), want %v", a, err, want)
		}
		cut := body[:rapid.IntRange(0, len(body)-1).Draw(t, "cut")]
		if _, err := readRequest(chat.API{}, cut); err == nil {
			t.Fatalf("accepted %s", cut)
		}
	})
}

func TestWhatTheGatewayWroteIntoAResponseIsUndoneOnTheWayBack(t *testing.T) {
	reply := wire.ReadReply(responses.API{}, `{"id":"resp_1","output":[{"type":"function_call","call_id":"c1","name":"f","arguments":"{}"}]}`)
	ended := gjson.Parse(wire.Ending{Reply: reply, Withheld: []bool{true}, Note: "Stopped."}.Body())
	own := ended.Get("output.0")

	next := `{"previous_response_id":` + ended.Get("id").Raw + `,"input":[` + own.Raw + `,{"type":"item_reference","id":` + own.Get("id").Raw + `}]}`
	sent := wire.NewAsk(parseRequest(t, responses.API{}, next)).String()
	const want = `["resp_1",["function_call_output","message"],["c1"],[]]`
	if got := gjson.Get(sent, "[previous_response_id,input.#.type,input.#.call_id,input.#.id]").Raw; got != want {
		t.Errorf("sent %s", sent)
	}
}

func TestAConversationIsNotSentWhatItHolds(t *testing.T) {
	a := wire.NewAsk(parseRequest(t, responses.API{}, `{"conversation":{"id":"conv_1"},"input":"Hi"}`))
	a.Answer(wire.ReadReply(responses.API{}, `{"output":[{"type":"custom_tool_call","call_id":"c1","name":"f","input":"x"}]}`), []string{"No."})
	const want = `[{"call_id":"c1","output":"No.","type":"custom_tool_call_output"}]`
	if got := gjson.Get(a.String(), "input").Raw; got != want {
		t.Errorf("got %s", got)
	}
}

func TestThinkingThatFollowsAnythingWithheldIsLeftOut(t *testing.T) {
	thinking := func(text string) string { return `{"type":"thinking","thinking":"` + text + `","signature":"s"}` }
	call := func(id string) string { return `{"type":"tool_use","id":"` + id + `","name":"f","input":{}}` }
	message := func(blocks ...string) *wire.Reply {
		return wire.ReadReply(messages.API{}, `{"content":`+rawjson.List(blocks)+`}`)
	}
	first := message(thinking("one"), call("a"), thinking("two"), call("b"))
	for want, ending := range map[string]wire.Ending{
		rawjson.List([]string{thinking("one"), call("b")}):                  {Reply: first, Withheld: []bool{true, false}},
		rawjson.List([]string{thinking("one"), call("a"), thinking("two")}): {Reply: first, Withheld: []bool{false, true}},
		rawjson.List([]string{thinking("one"), call("c")}): {
			Reply: message(thinking("three"), call("c")), Withheld: []bool{false}, Edited: true, Unedited: first,
		},
	} {
		if got := gjson.Get(ending.Body(), "content").Raw; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
