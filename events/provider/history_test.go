package provider

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/seeded"
)

func TestFailureIsReadAsEachProgramWritesIt(t *testing.T) {
	for want, texts := range map[bool][]string{
		true: {
			"Error: no such user",
			"Traceback (most recent call last):\n  File",
			"<returncode>2</returncode>",
			"Exit code 1\nquiet",
			"ls: cannot access 'x'",
			"bash: foo: command not found",
			"Tool call timed out.",
			`{"error":{"code":404}}`,
			`{"content":[{"type":"text","text":"no"}],"isError":true}`,
			"An error occurred while running the tool. Please try again.",
			"No such invoice.\n\nFix the errors and try again.",
			"Chunk ID: 0a1b2c\nWall time: 0.1 seconds\nProcess exited with code 1\nOutput:\nquiet",
			`{"output":"quiet","metadata":{"exit_code":2,"duration_seconds":0.1}}`,
			"<untrusted_context>\nOutput: quiet\nExit Code: 3\nProcess Group PGID: 14\n</untrusted_context>",
			"Script completed\nWall time 0.1 seconds\nOutput:\n\n" + `{"chunk_id":"0a","exit_code":0,"output":""}` + "\n" + `{"chunk_id":"1b","exit_code":2,"output":""}`,
			"Script failed\nWall time 0.0 seconds\nOutput:\n",
			"quiet\n<exited with exit code 1>",
			"Output: quiet\nSignal: 9\nProcess Group PGID: 14",
		},
		false: {
			"",
			"[]",
			"errors.go\nmain.go",
			"<returncode>0</returncode>\nError: expected",
			"3 passed\nError: later",
			"Script completed\nWall time 0.1 seconds\nOutput:\n\n" + `{"chunk_id":"0a","exit_code":0,"output":"{\"exit_code\":1}"}`,
			"Error: a line of a log\n<exited with exit code 0>",
			`{"error":null,"rows":3}`,
			"Chunk ID: 0a1b2c\nWall time: 0.1 seconds\nProcess exited with code 0\nOutput:\nProcess exited with code 1",
			"Chunk ID: 0a1b2c\nWall time: 10 seconds\nProcess running with session ID 4\nOutput:\n",
			"<untrusted_context>\nOutput: cannot wait\nProcess Group PGID: 14\n</untrusted_context>",
			"Output: no such file\nError: (none)\nExit Code: 0\nSignal: (none)\nBackground PIDs: (none)\nProcess Group PGID: 14",
		},
	} {
		for _, text := range texts {
			if ReadsAsFailure(text) != want {
				t.Errorf("ReadsAsFailure(%q) = %v", text, !want)
			}
		}
	}
}

func TestWhoWroteAPrompt(t *testing.T) {
	for text, want := range map[string]events.Source{
		"Fix the parse error in main.go.":                                   events.Human,
		"<system-reminder>It is late.</system-reminder>\nGo on.":            events.Human,
		"<system-reminder>It is late.</system-reminder>":                    "",
		"<environment_context>here</environment_context>":                   "",
		"This session is being continued from a previous conversation":      "",
		"Stop hook feedback:\nNot yet.":                                     events.Retry,
		"Another Claude session sent a message:\nDone.":                     events.Agent,
		"[SCHEDULED TASK - AUTOMATED FIRING OF A CONFIGURED PROMPT]\nLook.": events.Agent,
		"Please always provide EXACTLY ONE action.":                         events.Retry,
	} {
		if got := UserMessage(text).Prompt; got != want {
			t.Errorf("%q is from %q, want %q", text, got, want)
		}
	}
}

const (
	tailPrompt = `{"role":"user","content":"Go."}`
	tailAnswer = `{"role":"assistant","content":"No."}`
	tailCall   = `{"type":"function_call","call_id":"a","name":"find"}`
	tailResult = `{"type":"function_call_output","call_id":"a","output":"it"}`
)

func TestTail(t *testing.T) {
	const summary = `{"role":"user","content":"Another language model started to solve this problem."}`
	for want, entries := range map[string][]string{
		`reply 0-0 "" 0, after 0, "" false`:           {},
		`reply 0-0 "" 0, after 1, "human" false`:      {tailPrompt, tailAnswer}, // the start of an answer
		`reply 1-4 "No." 2, after 2, "" false`:        {tailPrompt, tailAnswer, tailCall, tailCall, tailResult, tailResult},
		`reply 1-2 "No." 0, after 1, "unknown" false`: {tailPrompt, tailAnswer, tailPrompt},
		`reply 3-4 "No." 0, after 1, "human" false`:   {tailPrompt, tailCall, tailResult, tailAnswer, tailPrompt},
		`reply 0-0 "" 0, after 2, "" true`:            {tailPrompt, summary},
	} {
		tail := ReadTail(gjson.Parse("[" + strings.Join(entries, ",") + "]").Array())
		got := fmt.Sprintf("reply %d-%d %q %d, after %d, %q %v",
			tail.ReplyStart, tail.Start, tail.Reply.Text, len(tail.Reply.Calls), len(tail.After), tail.Prompt.Source(tail.Before, true), tail.Compaction)
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// drawEntry makes JSON out of the words that the readers look for.
func drawEntry(rt *rapid.T, depth int) string {
	names := strings.Fields("role type content parts tool_calls function functionCall functionResponse response toolResult kwargs id output input text")
	scalars := strings.Fields(`"user" "assistant" "tool" "ai" "constructor" "tool_use" "tool_result" "function_call" "shell_call_output" "\ud83d" 1 null`)
	var parts []string
	kind := rapid.IntRange(0, min(depth, 3)).Draw(rt, "kind")
	for range rapid.IntRange(0, 4*min(kind, 1)).Draw(rt, "size") {
		part := drawEntry(rt, depth-1)
		if kind > 1 {
			part = fmt.Sprintf("%q:%s", rapid.SampledFrom(names).Draw(rt, "name"), part)
		}
		parts = append(parts, part)
	}
	switch kind {
	case 0:
		return rapid.SampledFrom(scalars).Draw(rt, "scalar")
	case 1:
		return "[" + strings.Join(parts, ",") + "]"
	}
	return "{" + strings.Join(parts, ",") + "}"
}

func TestAnyEntryGivesEventsThatEncode(t *testing.T) {
	seeded.Check(t, func(rt *rapid.T) {
		role := rapid.SampledFrom([]string{`"role":"assistant"`, `"role":"tool"`, `"type":"ai"`, `"type":"mcp_call"`}).Draw(rt, "role")
		field := rapid.SampledFrom([]string{"content", "parts", "tool_calls", "output"}).Draw(rt, "field")
		m, _ := ReadMessage(gjson.Parse(fmt.Sprintf(`{%s,%q:%s}`, role, field, drawEntry(rt, 4))))
		var list []events.Event
		for _, call := range m.Calls {
			list = append(list, call.Event())
		}
		for _, result := range m.Results {
			list = append(list, result.Event())
		}
		for _, e := range list {
			if _, err := e.Encode(); err != nil {
				rt.Fatal(err)
			}
		}
	})
}

func FuzzReadTail(f *testing.F) {
	f.Add("[" + tailPrompt + "," + tailCall + "," + tailResult + "," + tailAnswer + "]")
	f.Add(`[{"role":"user","content":[{"type":"tool_result","content":"x<system-reminder></system-reminder>"},{"toolResult":{}}]}]`)
	f.Add(`[{"role":"model","parts":[{"functionCall":{"name":"f"}}]},{"type":"constructor","id":["AIMessage"],"kwargs":{"content":""}}]`)
	f.Fuzz(func(t *testing.T, history string) {
		if !gjson.Valid(history) {
			return
		}
		entries := gjson.Parse(history).Array()
		tail := ReadTail(entries)
		if tail.ReplyStart < 0 || tail.ReplyStart > tail.Start || tail.Start+len(tail.After) > len(entries) {
			t.Fatalf("%d entries, and the tail is %+v", len(entries), tail)
		}
	})
}

func BenchmarkReadTail(b *testing.B) {
	step := tailCall + `,{"type":"function_call_output","call_id":"a","output":"` + strings.Repeat(`a line of a file\n`, 500) + `"},`
	entries := gjson.Parse("[" + strings.Repeat(step, 500) + tailPrompt + "]").Array()
	for b.Loop() {
		ReadTail(entries)
	}
}
