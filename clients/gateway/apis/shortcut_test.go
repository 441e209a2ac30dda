package apis

import (
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/clients/gateway/apis/chat"
	"github.com/doomstop/doomstop/clients/gateway/apis/gemini"
	"github.com/doomstop/doomstop/clients/gateway/apis/messages"
	"github.com/doomstop/doomstop/clients/gateway/apis/responses"
	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events/provider/profile"
	"github.com/doomstop/doomstop/events/provider/rawjson"
	"github.com/doomstop/doomstop/test/seeded"
)

// The gateway spares itself reading what it has read before. These hold each shortcut to the long way.

func TestARequestReadsTheSameWhateverWasReadBefore(t *testing.T) {
	entries := rapid.SampledFrom([]string{
		`{"role":"user","content":"a"}`, `{"role":"user","content":"b"}`, `{"role":"user","content":"ab"}`,
		`{"role":"user","content":[{"type":"image"}]}`, `{"role":"user","content":[{"type":"zq"}]}`,
		`{"role":"user","content":[{"type":"text","cache_control":{"ttl":"1h"}}]}`,
		`{"type":"additional_tools","tools":[{"type":"function"}]}`, `{"type":"additional_tools","tools":{"type":"web_search"}}`,
		`{"type":"item_reference","id":"a"}`, `{"role":"assistant","id":"msg_doomstopa","content":""}`,
		`{"role":"user","content":"a"]`, `7`,
	})
	tools := rapid.SampledFrom([]string{
		`{"name":"f"}`, `{"type":"function"}`, `{"type":"bash_20250124"}`, `{"type":"web_search"}`, `{"type":"zq"}`, `{"type":"image_generation"}`,
		`{"type":"namespace","tools":[{"type":"mcp"}]}`, `{"name":"f","cache_control":{"ttl":"1h"}}`,
	})
	read := func(reader *wire.Reader, api wire.API, body string) any {
		r, err := reader.Read("a", wire.Endpoint{API: api}, []byte(body))
		if err != nil {
			return err.Error()
		}
		return []any{r.Demand, r.History, r.HistoryDigests("", 9), r.Weigh(len(r.History) / 2), wire.NewAsk(r).String()}
	}
	seeded.Check(t, func(t *rapid.T) {
		reader := wire.NewReader(profile.BuiltIn())
		lists := map[string][]string{}
		change := func(name string, elements *rapid.Generator[string]) string {
			kept := max(0, len(lists[name])-rapid.SampledFrom([]int{0, 0, 1, 6}).Draw(t, "dropped"))
			lists[name] = append(lists[name][:kept:kept], rapid.SliceOfN(elements, 0, 3).Draw(t, name)...)
			return rawjson.List(lists[name])
		}
		for range 8 {
			api := rapid.SampledFrom([]wire.API{responses.API{}, responses.API{}, responses.Compact{}}).Draw(t, "api")
			body := `{"input":` + change("input", entries) + `,"tools":` + change("tools", tools) + `,"system":` + change("system", entries) + `}`
			got := read(reader, api, body)
			if want := read(wire.NewReader(profile.BuiltIn()), api, body); !reflect.DeepEqual(got, want) {
				t.Fatalf("%s\nis read as %+v,\nand afresh as %+v", body, got, want)
			}
			if _, refused := got.(string); refused {
				clear(lists)
			}
		}
	})
}

func TestABodyIsTakenOnlyIfItIsJSON(t *testing.T) {
	const body = ` { "a" : [1, {}] ,"messages": [ {"b":"\""} , {} ], "tools":[{"name":"f"},{}] ,"c":-1.5e3}` + "\r\n"
	seeded.Check(t, func(t *rapid.T) {
		at := rapid.IntRange(0, len(body)-1).Draw(t, "at")
		edited := body[:at] + rapid.SampledFrom([]string{"", ",", "]", "}", `"`, ":", "0", "\x00", "{"}).Draw(t, "new") + body[at+rapid.IntRange(0, 1).Draw(t, "cut"):]
		_, err := readRequest(chat.API{}, []byte(edited))
		malformed := err != nil && strings.Contains(err.Error(), "JSON")
		if valid := rawjson.Valid(edited); valid && malformed || !valid && err == nil {
			t.Fatalf("%s: got %v", edited, err)
		}
	})
}

func TestAStreamAddsUpTheSameHoweverAlikeItsEventsAre(t *testing.T) {
	templates := map[wire.API][]string{
		chat.API{}: {
			`{"id":"r","created":N,"choices":[{"index":0,"delta":{"content":TEXT},"finish_reason":null}],"obfuscation":OTHER}`,
			`{"id":"r","choices":[{"delta":{"content":TEXT,"reasoning":"r"}}]}`,
			`{"id":"r","choices":[{"delta":{"content":TEXT}},{"index":1,"delta":{"content":"b"}}]}`,
			`{"id":"r","choices":[{"delta":{"content":TEXT}}],"usage":{"prompt_tokens":N}}`,
			`{"id":"r","choices":[{"delta":{"tool_calls":[{"index":0,"function":{"name":"f","arguments":TEXT}}]}}]}`,
			`{"id":"r","choices":[{"delta":{"content":"","tool_calls":[{"index":0,"function":{"arguments":TEXT}}]}}]}`,
		},
		messages.API{}: {
			`{"type":"content_block_start","index":0,"content_block":{"type":"text","text":TEXT}}`,
			`{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":TEXT}}`,
			`{"type":"content_block_delta","index":N,"delta":{"type":"input_json_delta","partial_json":TEXT}}`,
			`{"type":"content_block_delta","index":0,"delta":{"thinking":TEXT,"signature":"s"}}`,
		},
		gemini.API{}: {
			`{"candidates":[{"content":{"parts":[{"text":TEXT}]}}]}`,
			`{"candidates":[{"content":{"parts":[{"text":TEXT,"thought":true}]}}]}`,
			`{"candidates":[{"content":{"parts":[{"text":TEXT,"thoughtSignature":"s"}]}}]}`,
			`{"candidates":[{"content":{"parts":[{"text":TEXT},{"functionCall":{"name":"f"}}]}}]}`,
			`{"candidates":[{"content":{"parts":[{"text":TEXT}]},"finishReason":"STOP"}],"usageMetadata":{"candidatesTokenCount":N}}`,
		},
		responses.API{}: {
			`{"type":"response.output_item.added","output_index":0,"item":{"type":"message","id":TEXT}}`,
			`{"type":"response.output_text.delta","sequence_number":N,"output_index":0,"delta":TEXT,"obfuscation":OTHER}`,
			`{"type":"response.output_text.delta","delta":TEXT,"error":{"message":"a"}}`,
		},
	}
	texts := rapid.SampledFrom([]string{`"a"`, `"bc"`, `""`, `"\n\""`, `"{}"`, `"é\u00e9"`, `"\ud83d"`, `"\x"`, "\"\t\"", `"a","error":"b"`, `1`, `null`})
	read := func(t *rapid.T, api wire.API, text string) any {
		s := wire.NewStream(nil, api, strings.NewReader(text), 1<<20)
		var frames []wire.Frame
		for frame, err := s.Next(); err == nil; frame, err = s.Next() {
			if frame.Raw = strings.TrimPrefix(frame.Raw, ":\n\n"); frame.Raw != "" {
				frames = append(frames, frame)
			}
		}
		reply := s.Reply()
		return []any{frames, s.Written(), s.Pieces(), s.UsageIsFinal(), s.Finished(), reply.Text, reply.Calls, reply.Usage, reply.Failure, reply.Size()}
	}
	seeded.Check(t, func(t *rapid.T) {
		api := rapid.SampledFrom([]wire.API{chat.API{}, messages.API{}, responses.API{}, gemini.API{}}).Draw(t, "api")
		var stream []string
		for _, template := range rapid.SliceOfN(rapid.SampledFrom(templates[api]), 1, 5).Draw(t, "templates") {
			for range rapid.IntRange(1, 6).Draw(t, "repeats") {
				number := rapid.SampledFrom([]string{"0", "0", "12", "01"}).Draw(t, "number")
				other := rapid.OneOf(rapid.Just(`"x"`), texts).Draw(t, "other")
				event := strings.NewReplacer("TEXT", texts.Draw(t, "text"), "OTHER", other, "N", number).Replace(template)
				stream = append(stream, "data: "+event+"\n\n")
			}
		}
		// After a comment, no event is like the one before.
		got, want := read(t, api, strings.Join(stream, "")), read(t, api, strings.Join(stream, ":\n\n"))
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got  %+v\nwant %+v", got, want)
		}
	})
}
