package transcript

import (
	"fmt"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events"
)

const openAI = `{"id":"o","model":"m","usage":[{"prompt_tokens":"100","completion_tokens":5,"prompt_tokens_details":{"cached_tokens":60},"cost":"0.01"},null],"messages":[
{"role":"system","content":"Be brief."},
{"role":"user","content":"Find it."},
{"role":"assistant","tool_calls":[{"id":"c","type":"function","function":{"name":"find","arguments":"{\"q\":1}"}}]},
{"role":"tool","tool_call_id":"c","content":"Error: no index"},
{"role":"assistant","content":"Hmm."},
{"role":"user","content":"Please always provide EXACTLY ONE action."}]}`

const anthropic = `{"id":"a","model":"m","messages":[
{"role":"user","content":[{"type":"text","text":"Find it."}]},
{"role":"assistant","usage":{"input_tokens":10,"cache_read_input_tokens":60,"cache_creation_input_tokens":30,"output_tokens":5},"content":[{"type":"tool_use","id":"c","name":"find","input":{"q": 1}},{"type":"tool_use","id":"d","name":"log","input":{}}]},
{"role":"user","content":[{"type":"tool_result","tool_use_id":"c","is_error":true,"content":[{"type":"text","text":"nope"}]},{"type":"tool_result","tool_use_id":"d","is_error":false,"content":"Error: a line of the log"},{"type":"text","text":"reminder"}]}]}`

const responses = `{"model":"m","input":[{"role":"user","content":"Go."},{"type":"reasoning"},
{"type":"function_call","call_id":"c","name":"find","arguments":"{}"},{"type":"function_call_output","call_id":"c","output":"it"},
{"type":"message","role":"assistant","content":[{"type":"output_text","text":"Done."}]}]}`

const claudeSession = `{"type":"summary","leafUuid":"0"}
{"type":"user","sessionId":"s","uuid":"1","message":{"role":"user","content":"Go."}}
{"type":"assistant","sessionId":"s","uuid":"2","message":{"id":"r1","model":"m","role":"assistant","content":[{"type":"text","text":"Yes."}],"usage":{"input_tokens":1,"cache_read_input_tokens":9,"output_tokens":1}}}
{"type":"assistant","sessionId":"s","uuid":"3","message":{"id":"r1","model":"m","role":"assistant","content":[{"type":"tool_use","id":"c","name":"Task","input":{}}],"usage":{"input_tokens":1,"cache_read_input_tokens":9,"output_tokens":1}}}
{"type":"user","sessionId":"s","uuid":"4","isMeta":true,"message":{"role":"user","content":"Caveat"}}
{"type":"assistant","sessionId":"s","uuid":"5","message":{"id":"r2","model":"<synthetic>","role":"assistant","content":[]}}
{"type":"user","sessionId":"s","uuid":"6","agentId":"sub","isSidechain":true,"message":{"role":"user","content":"Look."}}
{"type":"assistant","sessionId":"s","uuid":"7","agentId":"sub","isSidechain":true,"message":{"id":"r1","model":"m","role":"assistant","content":[],"usage":{"input_tokens":7}}}
{"type":"assistant","sessionId":"s","uuid":"8","agentId":"sub","isSidechain":true,"message":{"id":"r3","model":"m","role":"assistant","content":[],"usage":{"input_tokens":2}}}
{"type":"a-later-invention"}`

func brief(e *events.Event) string {
	text := fmt.Sprint(e.AgentID, " ", e.Type, " ", e.Step, " ", e.Source, " ", e.Tool, " ", e.CallID, " ", string(e.Arguments), " ", e.Status, " ", string(e.Output), " ", string(e.Text))
	if e.Type == events.Usage {
		text += fmt.Sprintf(" %d/%d/%d/%d $%v", e.InputTokens, e.CacheReadTokens, e.CacheWriteTokens, e.OutputTokens, e.Cost)
	}
	return strings.Join(strings.Fields(text), " ")
}

func TestImports(t *testing.T) {
	const steps = `"messages":[{"role":"assistant"},{"role":"assistant"},{"role":"assistant"}]`
	for name, c := range map[string][2]string{
		"openai":      {openAI, `turn human; usage 1 100/60/0/5 $0.01; tool_call 1 find c "{\"q\":1}"; tool_result c error "Error: no index"; usage 2 0/0/0/0 $0; text 2 "Hmm."; turn retry`},
		"anthropic":   {anthropic, `turn human; usage 1 100/60/30/5 $<nil>; tool_call 1 find c {"q":1}; tool_call 1 log d {}; tool_result c error "nope"; tool_result d ok "Error: a line of the log\nreminder"`},
		"responses":   {responses, `turn human; usage 1 0/0/0/0 $0; tool_call 1 find c "{}"; tool_result c ok "it"; usage 2 0/0/0/0 $0; text 2 "Done."`},
		"claude code": {claudeSession, `turn human; usage 1 10/9/0/1 $<nil>; text 1 "Yes."; tool_call 1 Task c {}; sub turn agent; sub usage 1 2/0/0/0 $<nil>`},
		"bare list with old function calls": {
			`[{"role":"assistant","function_call":{"name":"f","arguments":"{}"}},{"role":"function","name":"f","content":"1"}]`,
			`usage 1 0/0/0/0 $0; tool_call 1 f call-1-1 "{}"; tool_result call-1-1 ok "1"`,
		},
		"a total cost is shared exactly": {`{"cost_usd":1,` + steps + `}`, `usage 1 0/0/0/0 $0.333333333; usage 2 0/0/0/0 $0.333333333; usage 3 0/0/0/0 $0.333333334`},
		"step costs overrule the total":  {`{"cost_usd":9,"usage":[{"cost":1}],` + steps + `}`, `usage 1 0/0/0/0 $1; usage 2 0/0/0/0 $0; usage 3 0/0/0/0 $0`},
		"requests that repeat the history": {
			`{"session_id":"s","messages":[{"role":"user"}]}` + "\n" + `{"session_id":"s","messages":[{"role":"user"},{"role":"assistant"},{"role":"user"}]}`,
			`turn human; usage 1 0/0/0/0 $0; turn unknown ""`,
		},
	} {
		got := read(t, c[0])
		var lines []string
		for _, e := range got.events {
			lines = append(lines, brief(e))
		}
		if text := strings.Join(lines, "; "); text != c[1] || got.problems != nil {
			t.Errorf("%s: %v\n got %s\nwant %s", name, got.problems, text, c[1])
		}
	}
}

func TestLargeContentTravelsAsAHash(t *testing.T) {
	large := `"` + strings.Repeat("x", events.MaxEventBytes) + `"`
	got := read(t, `{"messages":[{"role":"assistant","tool_calls":[{"id":"c","function":{"name":"f","arguments":`+large+`}}]},{"role":"tool","tool_call_id":"c","content":`+large+`}]}`)
	if len(got.events) != 3 || got.problems != nil {
		t.Fatal(len(got.events), got.problems)
	}
	if call, result := got.events[1], got.events[2]; len(call.Arguments) != 66 || result.Output != nil || result.OutputHash != events.OutputHash([]byte(large)) {
		t.Errorf("arguments of %d bytes, output hash %q", len(call.Arguments), result.OutputHash)
	}
}

// BenchmarkLongConversation reads one document of 10,000 steps.
func BenchmarkLongConversation(b *testing.B) {
	const step = `,{"role":"assistant","content":"Next.","tool_calls":[{"id":"c","function":{"name":"read","arguments":"{}"}}]}` +
		`,{"role":"tool","tool_call_id":"c","content":"package main\n\nfunc main() {\n\tprintln(1)\n}\n"}`
	text := `{"id":"s","messages":[{"role":"user","content":"Go."}` + strings.Repeat(step, 10_000) + "]}"
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		r := Reader{Stdin: strings.NewReader(text), Event: func(*Item) error { return nil }, Problem: func(p *Problem) { b.Error(p) }}
		if err := r.Read(b.Context(), "-"); err != nil {
			b.Fatal(err)
		}
	}
}
