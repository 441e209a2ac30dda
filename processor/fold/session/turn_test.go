package session

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/seeded"
)

// Ways to write a thought and an action, and a result with the number of its step.
var (
	replyForms = []string{
		"Thought: %s\n<code>\nprint(fetch(%q))\n",
		"<thinking>%s</thinking>\n<read_file>\n<path>%s</path>\n</read_file>",
		"%s\n\n```bash\ncat %s\n```",
		"Thought: %s\nAction: fetch\nAction Input: %s",
		`{"memory":%q,"action":[{"click":{"target":%q}}]}`,
	}
	resultForms = []string{
		"Observation (step %[2]d): %[1]s",
		"Call id: call_%[2]d\nError:\n%[1]s\nNow let's retry",
		"[read_file] Result:\n%[1]s\n<details>\nContext used: %[2]d00 tokens\n</details>",
	}
)

// talk plays an agent whose actions are text, and returns the step at which it is stopped, or 0.
func talk(t *rapid.T, steps int, exchange func(step int) (action, result string)) int {
	r := newRuntime(policy.Default(), someHabits(t))
	replyForm := rapid.SampledFrom(replyForms).Draw(t, "reply")
	resultForm := rapid.SampledFrom(resultForms).Draw(t, "result")
	source := rapid.SampledFrom([]events.Source{events.Unknown, events.Agent}).Draw(t, "source")
	for step := 1; step <= steps; step++ {
		action, result := exchange(step)
		reply := fmt.Sprintf(replyForm, fmt.Sprintf("Step %d. I think %s.", step, word(step)), action)
		if slices.ContainsFunc(r.send(events.Event{Type: events.Text, Step: events.StepNumber(step), Text: []byte(strconv.Quote(reply))}), refuses) {
			return step
		}
		r.send(events.Event{Type: events.Turn, Source: source, Output: []byte(strconv.Quote(fmt.Sprintf(resultForm, result, step)))})
		must(t, r.state.Decode(r.state.Encode(nil)))
	}
	return 0
}

func TestALoopOfTextActionsIsStopped(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		cycle := rapid.IntRange(1, 3).Draw(t, "cycle")
		if talk(t, 10, func(step int) (string, string) { return word(step % cycle), "it timed out" }) == 0 {
			t.Fatal("it was not stopped")
		}
	})
}

func TestWorkByTextActionsIsLeftAlone(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		work := rapid.SampledFrom([]func(step int) (string, string){
			func(step int) (string, string) { return "file" + strconv.Itoa(step), "it was saved" },
			func(step int) (string, string) { return "next", "now comes " + word(step) },
			func(step int) (string, string) { return word(step * (step % 2)), "all is well" },
		}).Draw(t, "work")
		if step := talk(t, 30, work); step != 0 {
			t.Fatalf("it was stopped at step %d", step)
		}
	})
}
