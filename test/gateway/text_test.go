package gateway_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/test/rig"
)

func numbered(format string) func(int) string {
	return func(step int) string { return fmt.Sprintf(format, step) }
}

func TestAgentsWhoseCallsAndResultsAreText(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	histories := map[string]func([]string) []string{
		"whole": nil,
		"cut to its last steps": func(history []string) []string {
			return slices.Concat(history[:1], history[max(1, len(history)-4):])
		},
		"as one message": func(history []string) []string {
			var texts []string
			for _, entry := range history {
				texts = append(texts, gjson.Get(entry, "content").Str)
			}
			return []string{said("user", strings.Join(texts, "\n"))}
		},
	}
	action := always("```sh\ncurl https://invoices.test/next\n```")
	for kept, edit := range histories {
		for _, named := range []bool{false, true} {
			for _, key := range []string{"a", "u"} {
				t.Run(fmt.Sprintf("history %s named=%t key %s", kept, named, key), func(t *testing.T) {
					play := func(name string, run playedRun) int {
						run.edit = edit
						if named {
							run.headers = []string{"X-Session-Id", t.Name() + name}
						}
						return s.play(t, run, key, s.gateways[0])
					}
					if at := play("stuck", textRun(t.Name()+" A", 30, action, always("curl: (28) timed out"))); at == 0 || at > 12 {
						t.Errorf("a stuck run was interrupted at step %d", at)
					}
					rig.Equal(t, play("healthy", textRun(t.Name()+" B", 30, action, numbered("Invoice %d is paid."))), 0)
				})
			}
		}
	}
}

func TestOnlyAnUnattendedKeyHoldsAChatToTheStepCap(t *testing.T) {
	t.Parallel()
	s := newStage(t, "max_steps: 10\nallow_final_response: false\n")
	chat := textRun("Count with me.", 60, numbered("And then comes %d."), always("go on"))
	chat.headers = []string{"X-Session-Id", "attended"}
	rig.Equal(t, s.play(t, chat, "a", s.gateways[0]), 0)
	chat.headers = []string{"X-Session-Id", "unattended"}
	rig.Equal(t, s.play(t, chat, "u", s.gateways[0]), 11)
}

func TestEachNewPromptOfABatchIsProgressOnAnUnattendedKey(t *testing.T) {
	t.Parallel()
	s := newStage(t, "")
	batch := textRun("Is the first invoice paid?", 30, always("Yes."), numbered("Is invoice %d paid?"))
	batch.headers = []string{"X-Session-Id", "batch"}
	batch.edit = func(history []string) []string { return history[len(history)-1:] }
	rig.Equal(t, s.play(t, batch, "u", s.gateways[0]), 0)
}
