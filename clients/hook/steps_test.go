package hook

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/seeded"
)

// Claude Code writes its log a line at a time, any time after the fact. It has caught up by the
// end of a turn.
func TestStepsAreExactHoweverTheLogLags(t *testing.T) {
	c := &chat{t: t, agent: claudeCode{}, id: "s", log: filepath.Join(t.TempDir(), "log.jsonl")}
	seeded.Check(t, func(rt *rapid.T) {
		_ = os.Remove(c.log)
		s := &session{ID: c.id}
		var unwritten []string
		hook := func(event, fields string) {
			written := len(unwritten)
			if event != "SessionEnd" && event != "UserPromptSubmit" {
				written = rapid.IntRange(0, written).Draw(rt, "lines written")
			}
			c.write(strings.Join(unwritten[:written], ""))
			unwritten = unwritten[written:]
			n := c.agent.read(gjson.Parse(c.input(event, `"prompt_id":"p",`+fields)))
			if err := s.readLogs(t.Context(), n); err != nil {
				rt.Fatal(err)
			}
			s.record(n)
		}

		replies, calls := 0, 0
		for turn := range rapid.IntRange(1, 2).Draw(rt, "turns") {
			hook("UserPromptSubmit", fmt.Sprintf(`"prompt":"Task %d."`, turn))
			unwritten = append(unwritten, claudePrompt(turn))
			for range rapid.IntRange(0, 4).Draw(rt, "steps") {
				replies++
				if rapid.Bool().Draw(rt, "speaks") {
					unwritten = append(unwritten, claudeReply(replies, ""))
				}
				var ids []string
				for range rapid.IntRange(1, 3).Draw(rt, "calls") {
					calls++
					ids = append(ids, fmt.Sprint("c", calls))
					unwritten = append(unwritten, claudeReply(replies, ids[len(ids)-1]))
				}
				for _, id := range ids {
					if valid := rapid.IntRange(0, 4).Draw(rt, "valid") < 4; valid {
						call := strings.Replace(makeCall(id), "make", "make "+id, 1)
						hook("PreToolUse", call)
						hook("PostToolUse", call)
					}
					unwritten = append(unwritten, claudeFailure(id))
				}
				hook("PostToolBatch", "")
			}
			replies++
			unwritten = append(unwritten, claudeReply(replies, ""))
		}
		hook("SessionEnd", "")

		steps, reported := map[string]bool{}, 0
		for _, e := range s.Outbox.Events {
			if step := gjson.GetBytes(e.JSON, "step"); step.Exists() {
				steps[step.Raw] = true
			}
			if e.Type == events.ToolCall {
				reported++
			}
		}
		if len(steps) != replies || reported != calls {
			rt.Fatalf("%d steps and %d calls were reported of %d and %d", len(steps), reported, replies, calls)
		}
	})
}
