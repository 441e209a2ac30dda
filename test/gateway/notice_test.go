package gateway_test

import (
	"strings"
	"testing"

	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/rig"
)

const stopHeader = "X-Doomstop-Stop"

// lastWords returns what the model said in the answer of a stopped run, which must end with a notice.
func lastWords(t *testing.T, answer string) string {
	t.Helper()
	words, _, found := strings.Cut(answer, "\n\ndoomstop stopped ")
	if !found {
		t.Errorf("the answer has no notice: %s", answer)
	}
	return words
}

func TestAStopShowsInTheReplyThatEndsTheRun(t *testing.T) {
	t.Parallel()
	w := newModelWorld(t, "")
	w.each(t, "loop", func(t *testing.T, a *agent, _ func() []*model.Request) {
		a.named().say(chattyLoop)
		for range 2 {
			a.step()
		}
		last := a.send().expect(t, 200)
		rig.Equal(t, last.header.Get(stopHeader), "doom_loop")
		rig.Contains(t, last.header.Get("X-Doomstop-Session"), "%2Floop_")
		rig.Contains(t, hear(t, a.wire, last.body).text, model.FinalAnswer, "doomstop stopped this run: it was going round in a loop", "send a new prompt")

		rig.Equal(t, a.send().expect(t, 403, "doomstop stopped this run").header.Get(stopHeader), "doom_loop")
		a.headers = append(a.headers, "X-Claude-Code-Session-Id", "the same")
		a.send().expect(t, 402, "doomstop stopped this run")
	})
}

// Each step costs a dollar.
const dollarSteps = `
max_unattended_cost_usd: 10
tenants:
  acme:
    prices:
      gpt-5: {input: 0, output: 2500}
      claude-sonnet-4-5: {input: 0, output: 2500}
      gemini-3.1-pro-preview: {input: 0, output: 2500}
`

func TestAWarningOfCostLeavesTheRunWhole(t *testing.T) {
	t.Parallel()
	w := newModelWorld(t, dollarSteps)
	w.each(t, "coding agent", func(t *testing.T, a *agent, _ func() []*model.Request) {
		a.headers = []string{"X-Claude-Code-Session-Id", t.Name()}
		a.say(healthy)
		var heard strings.Builder
		for done := false; !done; {
			var text string
			text, done = a.step()
			heard.WriteString(text)
		}
		rig.Contains(t, heard.String(), "doomstop will stop this run at its cost limit", model.FinalAnswer, "it has spent $10.00 of the $10.00 allowed")
		rig.Equal(t, len(a.ran), 9)

		text, _ := a.say("Go on.").step()
		rig.Equal(t, strings.Contains(text, "doomstop"), false)
		if a.chained { // the provider has kept the tenth call, so the script has had its ten results
			rig.Equal(t, text, allDone)
		} else {
			rig.Equal(t, len(a.ran), 10)
		}
	})
}
