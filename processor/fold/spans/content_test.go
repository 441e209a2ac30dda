package spans_test

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/importers/otlp/otlptest"
	"github.com/doomstop/doomstop/test/seeded"
)

func styles() *rapid.Generator[otlptest.Style] { return rapid.SampledFrom(otlptest.Styles()) }

func loop(count int) (steps []otlptest.Step) {
	for i := range count {
		steps = append(steps, otlptest.Step{ID: fmt.Sprint("call_", i), Arguments: `{"command":"make"}`, Command: "make", Result: "Error: no rule", Failed: true})
	}
	return steps
}

func TestALoopIsStoppedWhereverItsContentIs(t *testing.T) {
	for _, style := range otlptest.Styles() {
		spans := style.Spans(Run{Trace: 1, Session: "s"}, loop(8))
		want := outcome{cost: 8 * cent, steps: 8, calls: 8, sessions: 1, blocked: true, stopped: true}
		for _, exports := range [][][]Span{{spans}, apart(spans)} {
			if got := fold(t, exports...); got != want {
				t.Errorf("%s, in %d exports: %+v", style.Name, len(exports), got)
			}
		}
	}
}

// hider draws one of the ways in which content is lost. Each loses the end of a text.
func hider(t *rapid.T) func(text string) any {
	switch rapid.SampledFrom([]string{"absent", "replaced", "replaced within", "cut", "cut and marked"}).Draw(t, "loss") {
	case "absent":
		return func(string) any { return nil }
	case "replaced":
		mark := rapid.SampledFrom([]string{"__REDACTED__", "[REDACTED]", "<REDACTED>", "****", "[Scrubbed due to 'auth']", "redacted-by-litellm",
			"<not specified>", "<not serializable>", "<elided>", "<replaced>"}).Draw(t, "mark")
		return func(string) any { return mark }
	case "replaced within":
		mark := rapid.SampledFrom([]string{"[REDACTED]", "<replaced>", "[Circular]", "make ...[truncated]"}).Draw(t, "mark")
		return func(string) any { return fmt.Sprintf(`{"value":%q}`, mark) }
	case "cut":
		limit := rapid.SampledFrom([]int{100, 128, 250, 255, 256, 500, 1000, 1024, 2000}).Draw(t, "limit")
		return func(text string) any { return string([]rune(text)[:limit]) }
	}
	limit := rapid.IntRange(20, 2000).Draw(t, "limit")
	mark := rapid.SampledFrom([]string{"...[TRUNCATED: original length 2100]", "\n\n[TRUNCATED - Content exceeds 60KB limit]", "…[truncated]", "... (truncated)"}).Draw(t, "mark")
	return func(text string) any { return string([]rune(text)[:limit]) + mark }
}

// The steps of these runs differ only at the very end of their arguments or their results.
func TestWhatIsNotRecordedWholeIsNeverEqual(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		hide := hider(t)
		same := strings.Repeat(rapid.SampledFrom([]string{"one two ", "f(x[0]) {}", "café ☕ é", "]]]]}}}}"}).Draw(t, "text"), 260)
		inArguments := rapid.Bool().Draw(t, "the arguments differ")
		failed := inArguments && rapid.Bool().Draw(t, "failed")
		steps := make([]otlptest.Step, 8)
		if failed { // a longer run of one error is stopped, whatever its calls
			steps = steps[:5]
		}
		for i := range steps {
			own := "run " + same + strings.Repeat(string(rune('g'+i)), 5)
			steps[i] = otlptest.Step{ID: fmt.Sprint("call_", i), Arguments: `{"command":"next"}`, Command: "next", Result: "nothing", Failed: failed}
			if inArguments {
				steps[i].Arguments = hide(fmt.Sprintf(`{"command":%q}`, own))
				steps[i].Command = hide(own)
			} else {
				steps[i].Result = hide(own)
			}
		}
		got := fold(t, apart(styles().Draw(t, "style").Spans(Run{Trace: 1, Session: "s"}, steps))...)
		if got.blocked || got.stopped || got.cost != events.Money(len(steps))*cent {
			t.Fatalf("%+v", got)
		}
	})
}

// Claude Code records that a command failed, but not what it printed, and of an edit only the file.
func TestFailingTestsBetweenUnseenEditsAreNoLoop(t *testing.T) {
	var spans []Span
	for i := range 30 {
		tool := Span{Trace: 1, ID: 10 * (i + 1), Parent: 1, From: float64(i), To: float64(i) + 0.5, Name: "claude_code.tool",
			Attributes: Attributes{"session.id": "s", "tool_name": "Edit", "file_path": "cart.py"}}
		if i%2 == 1 {
			tool = tool.With(Attributes{"tool_name": "Bash", "file_path": nil, "full_command": "make check"})
		}
		execution := tool.With(Attributes{"success": fmt.Sprint(i%2 == 0)})
		execution.Name, execution.ID, execution.Parent = "claude_code.tool.execution", tool.ID+1, tool.ID
		spans = append(spans, execution, tool)
	}
	if got := fold(t, spans); got != (outcome{steps: 30, calls: 30, sessions: 1}) {
		t.Errorf("%+v", got)
	}
}

// textAgent returns the spans of an agent that writes its calls as text, and gets their results as
// a user's messages. Its spans are within one trace, or else each has its own.
func textAgent(count int, oneTrace bool, exchange func(step int) (reply, result string)) (spans []Span) {
	history := `{"role":"user","content":"Mend it."}`
	for i := range count {
		reply, result := exchange(i)
		answer := fmt.Sprintf(`{"role":"assistant","content":%q}`, reply)
		span := Span{Trace: i + 1, ID: i + 2, From: float64(i), To: float64(i) + 0.5, Attributes: Attributes{
			"session.id":                "s",
			"gen_ai.operation.name":     "chat",
			"gen_ai.usage.input_tokens": 1,
			"gen_ai.input.messages":     "[" + history + "]",
			"gen_ai.output.messages":    "[" + answer + "]",
		}}
		if oneTrace {
			span.Trace, span.Parent = 1, 1
		}
		spans = append(spans, span)
		history += fmt.Sprintf(`,%s,{"role":"user","content":%q}`, answer, result)
	}
	return spans
}

func TestAnAgentWhoseCallsAreTextIsJudged(t *testing.T) {
	const action = "Thought: I need the invoice.\n<code>\nfetch_invoice(\"INV-1\")\n</code>"
	for _, oneTrace := range []bool{true, false} {
		stuck := textAgent(12, oneTrace, func(int) (string, string) { return action, "Error: the invoice service timed out" })
		hidden := textAgent(40, oneTrace, func(int) (string, string) { return "__REDACTED__", "__REDACTED__" })
		paging := textAgent(40, oneTrace, func(i int) (string, string) {
			return action, "Observation: the next page is about " + strings.Repeat(string(rune('g'+i%20)), 4+i/20)
		})
		for name, c := range map[string]struct {
			spans []Span
			acts  bool
		}{"stuck": {stuck, true}, "hidden": {hidden, false}, "paging": {paging, false}} {
			for _, exports := range [][][]Span{{c.spans}, apart(c.spans)} {
				if got := fold(t, exports...); got.stopped != c.acts || got.blocked && !c.acts {
					t.Errorf("%s, in one trace: %t, in %d exports: %+v", name, oneTrace, len(exports), got)
				}
			}
		}
	}
}
