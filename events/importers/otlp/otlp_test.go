package otlp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/importers/otlp/otlptest"
	"github.com/doomstop/doomstop/test/seeded"
)

type (
	Span       = otlptest.Span
	Attributes = otlptest.Attributes
)

func eventsOf(t *testing.T, spans ...Span) []events.Event {
	t.Helper()
	var file File
	if err := file.AddProtobuf(otlptest.Protobuf(spans...)); err != nil {
		t.Fatal(err)
	}
	return slices.Collect(file.Events())
}

// describe writes events without what ties them to their spans.
func describe(list []events.Event) string {
	var lines []string
	for _, e := range list {
		shown := events.Event{Type: e.Type, AgentID: e.AgentID, Tool: e.Tool, Arguments: e.Arguments, Status: e.Status, Output: e.Output, Text: e.Text}
		shown.SetUsage(&e)
		if e.Type == events.ToolResult {
			shown.Tool = ""
		}
		text, _ := shown.Encode()
		lines = append(lines, strings.TrimPrefix(strings.ReplaceAll(string(text[1:len(text)-1]), `"`, ""), "type:"))
	}
	return strings.Join(lines, "; ")
}

func TestWhatEachSpanSays(t *testing.T) {
	const langChainResult = `{"type":"tool","data":{"type":"tool","content":"paid","tool_call_id":"c1","id":"lc_1","status":"success"}}`
	genAITool := func(arguments, result any) Attributes {
		return Attributes{"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "t", "gen_ai.tool.call.arguments": arguments, "gen_ai.tool.call.result": result}
	}
	for name, c := range map[string]struct {
		span Span
		want string
	}{
		"GenAI usage": {
			Span{Attributes: Attributes{"gen_ai.operation.name": "chat", "gen_ai.provider.name": "anthropic", "gen_ai.request.model": "a", "gen_ai.response.model": "b",
				"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": "9", "gen_ai.usage.cache_read.input_tokens": 30.0, "gen_ai.usage.cache_creation.input_tokens": 20}},
			"usage,provider:anthropic,model:b,input_tokens:100,output_tokens:9,cache_read_tokens:30,cache_write_tokens:20",
		},
		"the first GenAI names": {
			Span{Attributes: Attributes{"gen_ai.system": "openai", "server.address": "api.groq.com", "gen_ai.request.model": "a", "gen_ai.usage.prompt_tokens": 5, "gen_ai.usage.completion_tokens": 1}},
			"usage,provider:https://api.groq.com,model:a,input_tokens:5,output_tokens:1",
		},
		"OpenInference with the provider's reply": {
			Span{Attributes: Attributes{"openinference.span.kind": "LLM", "llm.token_count.prompt": 5, "llm.cost.total": 0.25,
				"output.value": `{"model":"m","service_tier":"flex","usage":{"prompt_tokens":5,"completion_tokens":2}}`}},
			"usage,model:m,service_tier:flex,input_tokens:5,output_tokens:2,cost_usd:0.25",
		},
		"Vercel": {
			Span{Attributes: Attributes{"ai.operationId": "ai.generateText.doGenerate", "ai.model.id": "m", "ai.usage.promptTokens": 5}},
			"usage,model:m,input_tokens:5",
		},
		"Claude Code": {
			Span{Name: "claude_code.llm_request", Attributes: Attributes{"model": "m", "input_tokens": 50, "cache_read_tokens": 20, "output_tokens": 1}},
			"usage,model:m,input_tokens:70,output_tokens:1,cache_read_tokens:20",
		},
		"no usage": {
			Span{Attributes: Attributes{"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}},
			"usage,model:m,estimated:true",
		},
		"no usage, but content": {
			Span{Attributes: Attributes{"gen_ai.operation.name": "chat", "gen_ai.input.messages": `[{"role":"user","parts":[]}]`,
				"gen_ai.output.messages": `[{"role":"assistant","parts":[{"type":"text","content":"Hello."}]}]`}},
			"turn; usage,input_tokens:8,output_tokens:2,estimated:true; text,text:Hello.",
		},
		"words in a conversation": {
			Span{Attributes: Attributes{"openinference.span.kind": "LLM", "llm.token_count.prompt": 5,
				"llm.input_messages.0.message.role": "assistant", "llm.input_messages.1.message.role": "user",
				"llm.output_messages.0.message.role": "assistant", "llm.output_messages.0.message.content": "Hello."}},
			"turn; usage,input_tokens:5; text,text:Hello.",
		},
		"a refusal": {
			Span{Failed: true, Attributes: Attributes{"gen_ai.operation.name": "chat", "error.type": "402"}},
			"provider_error,status:402",
		},
		"an agent's usage, which is reported but not charged": {
			Span{Attributes: Attributes{"gen_ai.operation.name": "invoke_agent", "gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 5}},
			"usage,cost_usd:0",
		},
		"structured arguments": {
			Span{Attributes: genAITool(Attributes{"id": 7}, "paid")},
			"tool_call,tool:t,arguments:{id:7}; tool_result,status:ok,output:paid",
		},
		"a failure": {
			Span{Failed: true, Attributes: genAITool("{}", nil)},
			"tool_call,tool:t,arguments:{}; tool_result,status:error,output:it timed out",
		},
		"a failure with content off": {
			Span{Failed: true, Attributes: genAITool(nil, nil)},
			"tool_call,tool:t; tool_result,status:error",
		},
		"redacted": {
			Span{Attributes: Attributes{"openinference.span.kind": "TOOL", "tool.name": "t", "input.value": "__REDACTED__", "output.value": "__REDACTED__"}},
			"tool_call,tool:t; tool_result,status:ok",
		},
		"redacted in part": {
			Span{Attributes: genAITool(`{"user":"[Scrubbed due to 'auth']"}`, `{"card":"****"}`)},
			"tool_call,tool:t; tool_result,status:ok",
		},
		"a word that is no redaction": {
			Span{Attributes: genAITool(`{"visibility":"hidden"}`, "[1] done")},
			"tool_call,tool:t,arguments:{visibility:hidden}; tool_result,status:ok,output:[1] done",
		},
		"cut off by a limit": {
			Span{Attributes: genAITool(`{"path":"notes.txt","content":"All work and no`, "saved")},
			"tool_call,tool:t; tool_result,status:ok,output:saved",
		},
		"LangChain's wrappers": {
			Span{Attributes: genAITool(`{"input_str":"x","metadata":{"step":2},"inputs":{"id":7}}`, langChainResult)},
			"tool_call,tool:t,arguments:{id:7}; tool_result,status:ok,output:paid",
		},
	} {
		c.span.Trace = 1
		c.span.ID = 1
		if got := describe(eventsOf(t, c.span.With(nil))); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestEveryEncodingGivesTheSameValidEvents(t *testing.T) {
	run := otlptest.Run{Trace: 0xabc, Session: "s", Steps: 3}
	spans := append(run.GenAI(), run.OpenInference()...)
	spans[1] = spans[1].With(Attributes{"gen_ai.tool.call.result": strings.Repeat("long ", 400_000), "gen_ai.tool.name": strings.Repeat("n", 300)})
	spans[3] = spans[3].With(Attributes{"gen_ai.tool.call.arguments": strings.Repeat("[", 70) + strings.Repeat("]", 70)})
	want := eventsOf(t, spans...)
	for _, e := range want {
		text, _ := e.Encode()
		if again, err := events.Decode(text); err != nil || *again.Span != *e.Span {
			t.Errorf("%.200s: %v", text, err)
		}
	}

	var lines, framed File
	var withLengths []byte
	for part := range slices.Chunk(spans, 4) {
		if err := lines.AddJSON(append([]byte("\ufeff"), otlptest.JSON(part...)...)); err != nil {
			t.Fatal(err)
		}
		withLengths = binary.BigEndian.AppendUint32(withLengths, uint32(len(otlptest.Protobuf(part...))))
		withLengths = append(withLengths, otlptest.Protobuf(part...)...)
	}
	if err := framed.AddProtobuf(withLengths); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(slices.Collect(lines.Events()), want) || !reflect.DeepEqual(slices.Collect(framed.Events()), want) {
		t.Error("the encodings differ")
	}
	if !IsProtobuf(withLengths[:32]) || !IsProtobuf(otlptest.Protobuf(spans...)[:32]) {
		t.Error("protobuf was not recognised")
	}
	for _, text := range []string{"\n{\n  \"resourceSpans\": [\n    {\n      ", "\n\n\n\n\n\n\n\n{\"type\":\"turn\"}", "\n[\n{\n\"role\": \"user\"", "\n{\n\n\n\n\"messages\": []", "", "\x00\x00"} {
		if IsProtobuf([]byte(text)) {
			t.Errorf("%q was taken for protobuf", text)
		}
	}
}

func TestASpanFindsItsOwnerInItsTrace(t *testing.T) {
	spans := otlptest.Run{Trace: 1, Steps: 1}.GenAI()
	for _, e := range eventsOf(t, spans...) {
		if e.SessionID != otlptest.TraceID(1) || e.Tenant != events.Default {
			t.Fatalf("%+v", e)
		}
	}
	spans[2] = spans[2].With(Attributes{"session.id": "s", "doomstop.tenant": "acme", "doomstop.key_id": "k"})
	helper := spans[2].With(Attributes{"session.id": nil})
	helper.ID = 50
	helper.Parent = spans[1].ID
	helped := spans[0].With(Attributes{"gen_ai.output.messages": nil})
	helped.ID = 51
	helped.Parent = helper.ID
	for _, e := range eventsOf(t, append(spans, helper, helped)...) {
		if e.SessionID != "s" || e.Tenant != "acme" || e.KeyID != "k" || (e.AgentID != "") != strings.HasSuffix(e.Span.ID, "33") {
			t.Errorf("%+v", e)
		}
	}
}

func TestABadSpanCostsOnlyItself(t *testing.T) {
	spans := otlptest.Run{Trace: 1, Steps: 3}.GenAI()
	spans[0] = spans[0].With(Attributes{"gen_ai.usage.input_tokens": 1e18})
	spans[1].Trace = 0
	text := bytes.Replace(otlptest.JSON(spans...), []byte(`"0000000000000014"`), []byte(`"secret!"`), 1)
	text = bytes.ReplaceAll(text, []byte("Error: it timed out"), []byte(`half \ud83d`))
	var x Export
	if err := x.AddJSON(text); err != nil || x.Rejected != 3 || x.Calls != 3 || !strings.Contains(x.Cause.Error(), "prompt_tokens: is past the limit") {
		t.Errorf("%v, %d rejected for %v, %d calls", err, x.Rejected, x.Cause, x.Calls)
	}
	for _, text := range []string{`{"resourceSpans":"secret"}`, `{"resourceSpans":[secret`, `[]`, ``} {
		if err := x.AddJSON([]byte(text)); !errors.Is(err, ErrNotOTLP) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestDamageGivesValidEventsOrAnError(t *testing.T) {
	run := otlptest.Run{Trace: 1, Steps: 2}
	spans := append(run.GenAI(), run.OpenInference()...)
	seeded.Check(t, func(t *rapid.T) {
		for i := range spans { // circles too
			spans[i].Parent = rapid.SampledFrom(spans).Draw(t, "parent").ID
		}
		encoding, data := Protobuf, otlptest.Protobuf(spans...)
		if rapid.Bool().Draw(t, "json") {
			encoding, data = JSON, otlptest.JSON(spans...)
		}
		for range rapid.IntRange(0, 4).Draw(t, "faults") {
			data[rapid.IntRange(0, len(data)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		}
		checkEventsAreValid(t, encoding, data)
	})
}

func checkEventsAreValid(t rapid.TB, encoding Encoding, data []byte) {
	var x Export
	if x.Add(encoding, data) != nil {
		return
	}
	for e := range x.Events(x.Placements()) {
		text, err := e.Encode()
		if err == nil {
			_, err = events.Decode(text)
		}
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
	}
}

func FuzzExport(f *testing.F) {
	run := otlptest.Run{Trace: 1, Steps: 2}
	for _, spans := range [][]Span{run.GenAI()[2:], run.OpenInference()[:2]} {
		f.Add(otlptest.Protobuf(spans...))
		f.Add(otlptest.JSON(spans...))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		checkEventsAreValid(t, Protobuf, data)
		checkEventsAreValid(t, JSON, data)
		if IsProtobuf(data) {
			_ = new(File).AddProtobuf(data)
		}
	})
}
