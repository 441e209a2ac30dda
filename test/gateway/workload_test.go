package gateway_test

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/test/model"
)

// The benchmark's traffic is a coding session's. Its first request has 60 kB of instructions and
// tools, and each step adds a call and 3.4 kB of source code. Each reply has 300 events.
const (
	sessionSteps = 100
	textEvents   = 255
	callEvents   = 40
)

// A dialect has one API's shapes. In a step, 1 is the call's id, 2 its arguments, 3 those as a
// string, and 4 its result.
type dialect struct {
	route, body, tool, prompt, step string
	// In events, 1 is the call's id and 2 a piece of text.
	start, text, startCall, call, end string
	// marker is on the last entry only, where Claude Code puts one.
	marker string
}

func dialects() map[model.API]dialect {
	const chunk = `data: {"id":"chatcmpl-%[1]s","object":"chat.completion.chunk","created":1798000000,"model":"gpt-5","choices":[`
	const usage = `"usage":{"input_tokens":60000,"output_tokens":300}`
	const candidate = `data: {"responseId":"%[1]s","modelVersion":"gemini-2.5-pro","candidates":[{"index":0,"content":{"role":"model","parts":[`
	event := func(name, fields string) string {
		return "event: " + name + "\ndata: {\"type\":\"" + name + "\"" + fields + "}\n\n"
	}
	const item = `{"type":"function_call","id":"fc_%[1]s","call_id":"%[1]s","name":"tool_0","arguments":%[2]s}`
	return map[model.API]dialect{
		model.Messages: {
			route:  "POST /v1/messages",
			body:   `{"model":"claude-sonnet-4-5","messages":[%[3]s],"system":[{"type":"text","text":%[1]s}],"tools":[%[2]s],"max_tokens":32000,"stream":true}`,
			tool:   `{"name":%q,"description":%s,"input_schema":%s}`,
			prompt: `{"role":"user","content":%q}`,
			step: `{"role":"assistant","content":[{"type":"text","text":"Reading."},{"type":"tool_use","id":%[1]q,"name":"tool_0","input":%[2]s}]},` +
				`{"role":"user","content":[{"type":"tool_result","tool_use_id":%[1]q,"content":%[4]s}]}`,
			marker: `,"cache_control":{"type":"ephemeral"}}]}`,
			start: event("message_start", `,"message":{"id":"msg_%[1]s","model":"claude-sonnet-4-5",`+usage+`}`) +
				event("content_block_start", `,"index":0,"content_block":{"type":"text","text":""}`),
			text: event("content_block_delta", `,"index":0,"delta":{"type":"text_delta","text":%[2]s}`),
			startCall: event("content_block_stop", `,"index":0`) +
				event("content_block_start", `,"index":1,"content_block":{"type":"tool_use","id":"%[1]s","name":"tool_0","input":{}}`),
			call: event("content_block_delta", `,"index":1,"delta":{"type":"input_json_delta","partial_json":%[2]s}`),
			end: event("content_block_stop", `,"index":1`) + event("message_delta", `,"delta":{"stop_reason":"tool_use"},`+usage) +
				event("message_stop", ``),
		},
		model.Chat: {
			route:  completions,
			body:   `{"model":"gpt-5","max_tokens":32000,"stream":true,"messages":[{"role":"system","content":%[1]s},%[3]s],"tools":[%[2]s]}`,
			tool:   `{"type":"function","function":{"name":%q,"description":%s,"parameters":%s}}`,
			prompt: `{"role":"user","content":%q}`,
			step: `{"role":"assistant","content":"Reading.","tool_calls":[{"id":%[1]q,"type":"function","function":{"name":"tool_0","arguments":%[3]s}}]},` +
				`{"role":"tool","tool_call_id":%[1]q,"content":%[4]s}`,
			start:     chunk + `{"index":0,"delta":{"role":"assistant","content":""},"finish_reason":null}]}` + "\n\n",
			text:      chunk + `{"index":0,"delta":{"content":%[2]s},"finish_reason":null}],"obfuscation":"x%[3]d"}` + "\n\n",
			startCall: chunk + `{"index":0,"delta":{"tool_calls":[{"index":0,"id":"%[1]s","type":"function","function":{"name":"tool_0","arguments":""}}]}}]}` + "\n\n",
			call:      chunk + `{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"arguments":%[2]s}}]}}],"obfuscation":"x%[3]d"}` + "\n\n",
			end: chunk + `{"index":0,"delta":{},"finish_reason":"tool_calls"}]}` + "\n\n" +
				chunk + `],"usage":{"prompt_tokens":60000,"completion_tokens":300}}` + "\n\ndata: [DONE]\n\n",
		},
		model.Responses: {
			route:  "POST /v1/responses",
			body:   `{"model":"gpt-5","instructions":%[1]s,"input":[%[3]s],"tools":[%[2]s],"store":false,"stream":true}`,
			tool:   `{"type":"function","name":%q,"description":%s,"parameters":%s}`,
			prompt: `{"role":"user","content":%q}`,
			step: `{"type":"function_call","call_id":%[1]q,"name":"tool_0","arguments":%[3]s},` +
				`{"type":"function_call_output","call_id":%[1]q,"output":%[4]s}`,
			start: event("response.created", `,"response":{"id":"resp_%[1]s","model":"gpt-5"}`) +
				event("response.output_item.added", `,"output_index":0,"item":{"type":"message","role":"assistant","content":[]}`),
			text:      event("response.output_text.delta", `,"sequence_number":%[3]d,"item_id":"msg_%[1]s","output_index":0,"content_index":0,"delta":%[2]s`),
			startCall: event("response.output_item.added", `,"output_index":1,"item":`+item),
			call:      event("response.function_call_arguments.delta", `,"sequence_number":%[3]d,"item_id":"fc_%[1]s","output_index":1,"delta":%[2]s`),
			end: event("response.output_item.done", `,"output_index":1,"item":`+item) +
				event("response.completed", `,"response":{"id":"resp_%[1]s","model":"gpt-5","store":false,"output":[`+
					`{"type":"message","role":"assistant","content":[{"type":"output_text","text":%[4]s}]},`+item+`],`+usage+`}`),
		},
		model.Gemini: {
			route:  "POST /v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse",
			body:   `{"contents":[%[3]s],"systemInstruction":{"parts":[{"text":%[1]s}]},"tools":[{"functionDeclarations":[%[2]s]}]}`,
			tool:   `{"name":%q,"description":%s,"parametersJsonSchema":%s}`,
			prompt: `{"role":"user","parts":[{"text":%q}]}`,
			step: `{"role":"model","parts":[{"functionCall":{"id":%[1]q,"name":"tool_0","args":%[2]s}}]},` +
				`{"role":"user","parts":[{"functionResponse":{"id":%[1]q,"name":"tool_0","response":{"output":%[4]s}}}]}`,
			text: candidate + `{"text":%[2]s}]}}],"usageMetadata":{"promptTokenCount":60000,"candidatesTokenCount":%[3]d}}` + "\r\n\r\n",
			end: candidate + `{"functionCall":{"id":"%[1]s","name":"tool_0","args":%[5]s}}]},"finishReason":"STOP"}],` +
				`"usageMetadata":{"promptTokenCount":60000,"candidatesTokenCount":300}}` + "\r\n\r\n",
		},
	}
}

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

func someWord(random *rand.Rand) string {
	word := make([]byte, 2+random.IntN(7))
	for i := range word {
		word[i] = byte('a' + random.IntN(26))
	}
	return string(word)
}

// someCode is a JSON string of about some size.
func someCode(random *rand.Rand, size int) string {
	var code strings.Builder
	for code.Len() < size*9/10 {
		fmt.Fprintf(&code, "\t%s := %s(%s, \"%s\") // %s %s\n", someWord(random), someWord(random), someWord(random), someWord(random), someWord(random), someWord(random))
	}
	return quoted(code.String())
}

// A codingSession makes requests. No two sessions have the same history.
type codingSession struct {
	dialect
	name          string
	random        *rand.Rand
	system, tools string
	history       strings.Builder
	steps         int
}

func newCodingSession(d dialect, number int) *codingSession {
	program := rand.New(rand.NewPCG(1, 1))
	var tools []string
	for i := range 22 {
		schema := `{"type":"object","properties":{"path":{"type":"string","description":` + someCode(program, 300) + `}},"required":["path"]}`
		tools = append(tools, fmt.Sprintf(d.tool, fmt.Sprint("tool_", i), someCode(program, 1600), schema))
	}
	s := &codingSession{dialect: d, name: fmt.Sprint("session-", number), random: rand.New(rand.NewPCG(uint64(number), 2))}
	s.system = someCode(program, 14_000)
	s.tools = strings.Join(tools, ",")
	fmt.Fprintf(&s.history, d.prompt, "Mend the fault of "+s.name)
	return s
}

func (s *codingSession) callID() string { return fmt.Sprintf("call_%024d", s.steps) }

func (s *codingSession) arguments() string {
	return fmt.Sprintf(`{"path":"services/billing/internal/%s/part_%c%c%c.go","why":"to see how it is used"}`,
		s.name, 'g'+s.steps%20, 'g'+s.steps/20%20, 'g'+s.steps/400)
}

func (s *codingSession) request() string {
	history := s.history.String()
	if s.marker != "" && s.steps > 0 {
		history = strings.TrimSuffix(history, "}]}") + s.marker
	}
	return fmt.Sprintf(s.body, s.system, s.tools, history)
}

// reply returns the events that answer the request.
func (s *codingSession) reply() []string {
	var events []string
	var said strings.Builder
	whole := `""`
	add := func(shape, piece string) {
		if strings.Contains(shape, "%[") {
			shape = fmt.Sprintf(shape, s.callID(), quoted(piece), len(events), whole, piece)
		}
		for event := range strings.SplitAfterSeq(shape, "\n\n") {
			if event != "" {
				events = append(events, event)
			}
		}
	}
	add(s.start, "")
	texts := textEvents
	if s.call == "" { // Gemini's calls come whole
		texts += callEvents
	}
	for range texts {
		piece := " " + someWord(s.random)
		said.WriteString(piece)
		add(s.text, piece)
	}
	whole = quoted(said.String())
	add(s.startCall, "")
	arguments := s.arguments()
	for i := range callEvents {
		add(s.call, arguments[i*len(arguments)/callEvents:(i+1)*len(arguments)/callEvents])
	}
	add(s.end, arguments)
	return events
}

func (s *codingSession) advance() {
	fmt.Fprintf(&s.history, ","+s.step, s.callID(), s.arguments(), quoted(s.arguments()), someCode(s.random, 3400))
	s.steps++
}
