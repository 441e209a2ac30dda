package spans_test

import (
	"fmt"
	"testing"
)

// geminiCLI returns the spans of one prompt, each in a trace of its own. Its model gives calls no ids.
func geminiCLI(steps int, outputOf func(step int) string) (spans []Span) {
	const arguments = `{"command":"next"}`
	const reply = `{"role":"model","parts":[{"functionCall":{"name":"shell","args":` + arguments + `}}]}`
	history := `{"role":"user","parts":[{"text":"Go."}]}`
	for step := range steps {
		add := func(from, to float64, a Attributes) {
			a["gen_ai.conversation.id"] = "s"
			spans = append(spans, Span{Trace: len(spans) + 1, ID: 1, From: float64(step) + from, To: float64(step) + to, Attributes: a})
		}
		id := fmt.Sprint("shell_1790000000_", step)
		answer := fmt.Sprintf(`{"functionResponse":{"id":%q,"name":"shell","response":{"output":%q}}}`, id, outputOf(step))
		add(0.1, 0.5, Attributes{
			"gen_ai.operation.name":      "llm_call",
			"gen_ai.request.model":       "gpt-4.1",
			"gen_ai.prompt.name":         "prompt-1",
			"gen_ai.usage.input_tokens":  1000,
			"gen_ai.usage.output_tokens": 1000,
			"gen_ai.input.messages":      "[" + history + "]",
			"gen_ai.output.messages":     "[" + reply + "]",
		})
		add(0.6, 0.9, Attributes{
			"gen_ai.operation.name":  "tool_call",
			"gen_ai.tool.name":       "shell",
			"gen_ai.tool.call_id":    id,
			"gen_ai.input.messages":  fmt.Sprintf(`{"callId":%q,"name":"shell","args":%s,"prompt_id":"prompt-1"}`, id, arguments),
			"gen_ai.output.messages": fmt.Sprintf(`{"status":"success","durationMs":%d,"response":{"callId":%q,"responseParts":[%s]}}`, step, id, answer),
		})
		history += "," + reply + `,{"role":"user","parts":[` + answer + `]}`
	}
	return spans
}

func TestGeminiCLIsCallsCountOnceAndAreJudged(t *testing.T) {
	for stuck, outputOf := range map[bool]func(int) string{
		true:  func(int) string { return "Error: no rule" },
		false: func(step int) string { return fmt.Sprintf("page %c", 'a'+step) },
	} {
		spans := geminiCLI(8, outputOf)
		want := outcome{cost: 8 * cent, steps: 8, calls: 8, sessions: 1, blocked: stuck, stopped: stuck}
		for _, exports := range [][][]Span{{spans}, apart(spans)} {
			if got := fold(t, exports...); got != want {
				t.Errorf("in %d exports: got %+v, want %+v", len(exports), got, want)
			}
		}
	}
}
