package provider_test

import (
	"os"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

func TestUsageIsFoundInEveryReply(t *testing.T) {
	const counts = `"input_tokens":9,"output_tokens":2`
	for name, c := range map[string]struct{ reply, want string }{
		"Chat": {
			`{"id":"c1","model":"m","service_tier":"flex","usage":{"prompt_tokens":9,"completion_tokens":2,"cost":null}}`,
			`"model":"m","service_tier":"flex",` + counts + `,"response_id":"c1"`,
		},
		"Moonshot": {
			`{"choices":[{"delta":{},"usage":{"prompt_tokens":9,"completion_tokens":2}}],"usage":null}`,
			counts,
		},
		"the end of a Responses stream": {
			`{"type":"response.completed","response":{"id":"r1","model":"m","usage":{` + counts + `},"output":[
				{"type":"web_search_call","action":{"type":"search"}},{"type":"web_search_call","action":{"type":"open_page"}},
				{"type":"web_search_call"},{"type":"file_search_call"},{"type":"message"}]}}`,
			`"model":"m",` + counts + `,"web_searches":2,"file_searches":1,"response_id":"r1"`,
		},
		"the start of a Messages stream": {
			`{"type":"message_start","message":{"id":"m1","model":"m","usage":{` + counts + `}}}`,
			`"model":"m",` + counts + `,"response_id":"m1"`,
		},
		"a refusal that wrote nothing": {
			`{"stop_reason":"refusal","usage":{"input_tokens":9,"output_tokens":0}}`,
			`"input_tokens":9,"cost_usd":0`,
		},
		"Gemini": {
			`{"modelVersion":"gemini-3-pro","responseId":"g1","candidates":[{"groundingMetadata":{"webSearchQueries":["a","b"]}}],
				"usageMetadata":{"promptTokenCount":9,"candidatesTokenCount":2}}`,
			`"model":"gemini-3-pro",` + counts + `,"web_searches":2,"response_id":"g1"`,
		},
		"Bedrock": {
			`{"output":{"message":{}},"serviceTier":{"type":"priority"},"usage":{"inputTokens":9,"outputTokens":2}}`,
			`"service_tier":"priority",` + counts,
		},
		"the end of a Bedrock stream": {
			`{"metadata":{"usage":{"inputTokens":9,"outputTokens":2}}}`,
			counts,
		},
		"LangChain": {
			`{"response_metadata":{"model_name":"m","token_usage":{"prompt_tokens":1}},"usage_metadata":{` + counts + `}}`,
			`"model":"m",` + counts,
		},
		"a cost that cannot be true": {
			`{"usage":{` + counts + `,"cost":1e400}}`,
			counts + `,"estimated":true`,
		},
		"a chunk without usage": {reply: `{"id":"c1","usage":null}`},
		"counts of nothing":     {reply: `{"usage":{"prompt_tokens":0,"completion_tokens":0}}`},
		"cut off":               {reply: `{"usage":{"prompt_tokens":1`},
		"not a reply":           {reply: `"hello"`},
	} {
		e, found := provider.Read([]byte(c.reply))
		got, _ := e.Encode()
		if found != (c.want != "") || found && string(got) != `{"type":"usage",`+c.want+`}` {
			t.Errorf("%s: got %s, %v", name, got, found)
		}
	}
}

// Whatever an upstream answers, the processor takes the usage that is read from it.
func FuzzRead(f *testing.F) {
	replies, err := os.ReadFile("testdata/replies.json")
	if err != nil {
		f.Fatal(err)
	}
	for _, reply := range gjson.GetBytes(replies, "#.reply").Array() {
		f.Add([]byte(reply.Raw))
	}
	f.Add([]byte(`{"usage":{"input_tokens":1000000000,"cache_read_input_tokens":1000000000}}`))
	f.Fuzz(func(t *testing.T, reply []byte) {
		e, _ := provider.Read(reply)
		e.SessionID = "s"
		e.Step = "1"
		text, err := e.Encode()
		if err == nil {
			_, err = events.Decode(text)
		}
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
	})
}
