package apis

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/clients/gateway/apis/chat"
	"github.com/doomstop/doomstop/clients/gateway/apis/gemini"
	"github.com/doomstop/doomstop/clients/gateway/apis/messages"
	"github.com/doomstop/doomstop/clients/gateway/apis/responses"
	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events/provider/rawjson"
	"github.com/doomstop/doomstop/test/seeded"
)

// readStream reads a stream a byte at a time. It passes the frames before the first call, as
// the gateway does, and returns them and the others.
func readStream(t interface{ Fatal(...any) }, api wire.API, text string) (s *wire.Stream, passed string, held []wire.Frame) {
	s = wire.NewStream(nil, api, iotest.OneByteReader(strings.NewReader(text)), 1<<20)
	for {
		frame, err := s.Next()
		switch {
		case errors.Is(err, io.EOF):
			return s, passed, held
		case err != nil:
			t.Fatal(err)
		case len(held) > 0 || frame.Kind == wire.CallFrame:
			held = append(held, frame)
		default:
			passed += frame.Raw
			s.Passed(frame)
		}
	}
}

func chunks(deltas ...string) string {
	text := ""
	for _, delta := range deltas {
		text += `data: {"id":"r","choices":[{"index":0,"delta":` + delta + "}]}\n\n"
	}
	return text
}

func describeCalls(reply *wire.Reply) string {
	text := ""
	for _, call := range reply.Calls {
		text += fmt.Sprintf("%s %s %s;", call.ID, call.Tool, gjson.ParseBytes(call.Arguments))
	}
	return text
}

func TestChatCallsAreJoinedAsServersSplitThem(t *testing.T) {
	for name, c := range map[string]struct{ stream, want string }{
		"interleaved": {chunks(
			`{"tool_calls":[{"index":0,"id":"a","function":{"name":"f","arguments":"{\"x\""}},{"index":1,"id":"b","function":{"name":"g"}}]}`,
			`{"tool_calls":[{"index":1,"function":{"arguments":"{}"}}]}`,
			`{"tool_calls":[{"index":0,"id":"","function":{"name":"","arguments":":1}"}}]}`), `a f {"x":1};b g {};`},
		"with no index": {chunks(
			`{"tool_calls":[{"id":"a","function":{"name":"f","arguments":"{}"}}]}`,
			`{"tool_calls":[{"id":"b","function":{"name":"f","arguments":{"x":1}}}]}`), `a f {};b f {"x":1};`},
		"closed by naming it again": {chunks(
			`{"tool_calls":[{"index":0,"id":"a","function":{"name":"f","arguments":"{}"}}]}`,
			`{"tool_calls":[{"index":0,"id":"a","function":{"name":"f","arguments":""}}]}`), `a f {};`},
		"with a new id and the name on each fragment": {chunks(
			`{"tool_calls":[{"index":0,"id":"a","function":{"name":"f","arguments":"{\"x\":"}}]}`,
			`{"tool_calls":[{"index":0,"id":"b","function":{"name":"f","arguments":"{}}"}}]}`), `a f {"x":{}};`},
		"in the oldest form": {chunks(`{"function_call":{"name":"f","arguments":"{"}}`, `{"function_call":{"arguments":"}"}}`), ` f {};`},
		"with CRLF and comments": {
			"\ufeff: wait\r\n\r\n" + strings.ReplaceAll(chunks(`{"tool_calls":[{"id":"a","function":{"name":"f","arguments":"{}"}}]}`), "\n", "\r\n"), `a f {};`},
	} {
		s, passed, held := readStream(t, chat.API{}, c.stream)
		for _, frame := range held {
			passed += frame.Raw
		}
		if got := describeCalls(s.Reply()); got != c.want || passed != c.stream {
			t.Errorf("%s: got %s, from the frames %q", name, got, passed)
		}
	}
}

func TestAChatReplyGoesBackWithItsReasoning(t *testing.T) {
	s, _, _ := readStream(t, chat.API{}, chunks(
		`{"reasoning_content":"Hm","reasoning_details":[{"index":0,"type":"reasoning.text","format":"anthropic-claude-v1","text":"Hm"}]}`,
		`{"reasoning_content":"m.","reasoning_details":[{"index":0,"type":"reasoning.text","text":"m.","signature":"sig"}]}`,
		`{"tool_calls":[{"index":0,"id":"a","function":{"name":"f","arguments":"{}"},"extra_content":{"google":{"thought_signature":"t"}}}]}`))
	a := wire.NewAsk(parseRequest(t, chat.API{}, `{`+greeting+`}`))
	a.Answer(s.Reply(), []string{"No."})
	got := gjson.Get(a.String(), "messages.1.[reasoning_content,reasoning_details.#.text,reasoning_details.0.signature,tool_calls.0.extra_content.google.thought_signature]")
	if want := `["Hmm.",["Hmm."],"sig","t"]`; got.Raw != want {
		t.Errorf("got %s, want %s, in %s", got.Raw, want, a)
	}
	if edited := (wire.Ending{Reply: s.Reply(), Withheld: []bool{false}, Edited: true}).Body(); strings.Contains(edited, `"sig"`) {
		t.Errorf("thinking that is bound to an edited history reached the agent: %s", edited)
	}
}

// wholeReply writes a reply with a text and calls.
func wholeReply(api wire.API, text string, arguments []string) string {
	parts := []wire.Part{api.TextPart(text)}
	for i, value := range arguments {
		input := rawjson.Object{"x": value}.String()
		calls := map[wire.API]string{
			chat.API{}:      `{"choices":[{"message":{"tool_calls":[{"id":"c%d","function":{"name":"f","arguments":%[2]s}}]}}]}`,
			responses.API{}: `{"output":[{"type":"function_call","call_id":"c%d","name":"f","arguments":%[2]s}]}`,
			messages.API{}:  `{"content":[{"type":"tool_use","id":"c%d","name":"f","input":%[3]s}]}`,
			gemini.API{}:    `{"candidates":[{"content":{"parts":[{"functionCall":{"id":"c%d","name":"f","args":%[3]s}}]}}]}`,
		}
		parts = append(parts, wire.ReadReply(api, fmt.Sprintf(calls[api], i, rawjson.String(input), input)).Parts...)
	}
	return api.Join(`{"id":"r","store":false,"choices":[{"finish_reason":"tool_calls"}],"usage":{"input_tokens":3,"output_tokens":5}}`, parts)
}

func TestAStreamWithAnotherEndingAddsUpToThatEnding(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		api := rapid.SampledFrom(conversing()).Draw(t, "api")
		text := "a" + rapid.String().Draw(t, "text")
		arguments := rapid.SliceOfN(rapid.String(), 1, 4).Draw(t, "arguments")
		whole := wire.ReadReply(api, wholeReply(api, text, arguments))
		unopened := wire.NewStream(nil, api, strings.NewReader(""), 1)
		streamed := unopened.End(unopened.Reply(), nil, wire.Ending{Reply: whole, Withheld: make([]bool, len(arguments))}, true)

		s, passed, held := readStream(t, api, streamed)
		own := s.Reply()
		if own.Text != whole.Text || !strings.HasSuffix(own.Text, text) || describeCalls(own) != describeCalls(whole) || !s.Finished() || !reflect.DeepEqual(own.Usage, whole.Usage) {
			t.Fatalf("%s\nwas read as %+v", streamed, own)
		}
		ending := wire.Ending{Reply: own, Withheld: rapid.SliceOfN(rapid.Bool(), len(arguments), len(arguments)).Draw(t, "withheld")}
		again, _, _ := readStream(t, api, passed+s.End(own, held, ending, true))
		want := &wire.Reply{}
		for i, call := range own.Calls {
			if !ending.Withheld[i] {
				want.Calls = append(want.Calls, call)
			}
		}
		if got := again.Reply(); got.Text != own.Text || describeCalls(got) != describeCalls(want) {
			t.Fatalf("the agent got %q and %s, want %s", got.Text, describeCalls(got), describeCalls(want))
		}
	})
}

func TestAStreamOfOddEventsIsReadWithoutHarm(t *testing.T) {
	values := []string{`null`, `0`, `"x"`, `[]`, `{}`, `[{}]`, `[null,1]`, `{"type":"tool_use"}`, `{"type":"function_call"}`, `[{"delta":{"tool_calls":[1,{}]}}]`, `[{"content":{"parts":[1,{"functionCall":1},{"text":"a"}]}}]`}
	types := []string{"message_start", "content_block_start", "content_block_delta", "message_delta", "response.output_item.done", "response.completed", "error"}
	fields := []string{"choices", "usage", "message", "content_block", "delta", "index", "item", "output_index", "response", "candidates", "usageMetadata"}
	seeded.Check(t, func(t *rapid.T) {
		text := ""
		for range rapid.IntRange(0, 8).Draw(t, "events") {
			event := rawjson.WithString("{}", "type", rapid.SampledFrom(types).Draw(t, "type"))
			for _, field := range rapid.SliceOfN(rapid.SampledFrom(fields), 0, 3).Draw(t, "fields") {
				event = rawjson.With(event, field, rapid.SampledFrom(values).Draw(t, "value"))
			}
			text += "data: " + event + "\n\n"
		}
		s, _, held := readStream(t, rapid.SampledFrom(conversing()).Draw(t, "api"), text)
		reply := s.Reply()
		ending := wire.Ending{Reply: reply, Withheld: make([]bool, len(reply.Calls)), Note: "Stopped."}
		if ended := s.End(reply, held, ending, true); !strings.Contains(ended, "Stopped.") || !rawjson.Valid(ending.Body()) {
			t.Fatalf("ended with %s and %s", ended, ending.Body())
		}
	})
}

func TestACallKeepsTheIDThatItHadAsAnItem(t *testing.T) {
	item := func(id string) string {
		return `{"type":"function_call","call_id":"` + id + `","name":"f","arguments":"{}"}`
	}
	for store, want := range map[string]string{"false": "first f {};", "true": "last f {};"} {
		s, _, _ := readStream(t, responses.API{}, `data: {"type":"response.output_item.done","output_index":0,"item":`+item("first")+"}\n\n"+
			`data: {"type":"response.completed","response":{"store":`+store+`,"output":[`+item("last")+"]}}\n\n")
		if got := describeCalls(s.Reply()); got != want {
			t.Errorf("with store %s, got %s", store, got)
		}
	}
}
