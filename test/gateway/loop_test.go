package gateway_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/rig"
)

// patient keeps a slow machine from changing which step meets which command.
const patient = "await_timeout: 1m\n"

// The prompts, each of which chooses a script of the model.
const (
	loop       = "Fetch the invoice."
	chattyLoop = "Fetch the invoice, and say what you do."
	sameIDLoop = "Fetch the invoice, always with one call id."
	recovering = "Fetch the invoice, from the archive if you must."
	mixed      = "Fetch the invoice, and then check the others too."
	healthy    = "Check ten invoices."
	unaskable  = "Fetch the invoice, and take no refusal."

	fromArchive = `{"id":"INV-1","from":"archive"}`
	allDone     = "All done."
)

func scripts(r *model.Request) model.Reply {
	steps := len(r.Results())
	reply := model.Reply{Calls: []model.Call{model.FailingCall(r)}}
	switch {
	case r.Header.Get("X-Fail") != "":
		return model.Reply{Status: 500, Text: "overloaded"}
	case r.ToolsOff:
		return model.Reply{Text: model.FinalAnswer}
	case r.Told("is in the archive"), r.Told(healthy) && steps == 10:
		return model.Reply{Text: allDone}
	case r.Told(chattyLoop):
		reply.Text = fmt.Sprintf("Attempt %d.", steps+1)
	case r.Told(sameIDLoop):
		reply.Calls[0].ID = "call_0"
	case r.Told(unaskable) && r.Told("not run"):
		return model.Reply{Status: 400, Text: "the history was edited"}
	case r.Told(unaskable):
		reply.Text = fmt.Sprintf("Attempt %d.", steps+1)
	case r.Told(recovering) && r.Told("[doomstop]"):
		return model.Reply{Text: "I will try the archive.", Calls: []model.Call{{Tool: "fetch_invoice", Args: fromArchive}}}
	case r.Told(mixed) && steps >= 2:
		reply.Calls = append(reply.Calls, model.Call{Tool: "fetch_invoice", Args: fromArchive})
	case r.Told(healthy):
		reply.Calls[0].Args = fmt.Sprintf(`{"id":"INV-%d"}`, steps+2)
	}
	return reply
}

func invoices(call model.Call) string {
	switch call.Args {
	case fromArchive:
		return "The invoice is in the archive."
	case `{"id":"INV-1"}`:
		return "Error: the invoice service timed out"
	}
	return call.Args + " is paid."
}

// A modelWorld has a model that enforces what providers do, behind two gateways.
type modelWorld struct {
	*world
	model    *model.Model
	gateways []*gateway
}

func newModelWorld(t *testing.T, policy string) *modelWorld {
	w := &modelWorld{world: newWorld(t, policy), model: model.Start(t, model.Options{Script: scripts, Key: upstreamKey})}
	for range 2 {
		w.gateways = append(w.gateways, w.launchBefore(w.model.URL+"/v1", t.TempDir(), patient))
	}
	for _, g := range w.gateways {
		g.ready()
	}
	return w
}

// each runs a test on every wire, with an agent on one gateway. asks returns what the model
// has been asked in that test.
func (w *modelWorld) each(t *testing.T, name string, test func(t *testing.T, a *agent, asks func() []*model.Request)) {
	for _, wire := range wires() {
		t.Run(name+" "+wire.String(), func(t *testing.T) {
			before := len(w.model.Requests())
			asks := func() []*model.Request { return w.model.Requests()[before:] }
			a := newAgent(t, wire, w.gateways[0])
			a.tool = invoices
			test(t, a, asks)
			for _, ask := range asks() {
				rig.Must(t, ask.Fault)
				for _, result := range ask.Results() {
					ran := slices.ContainsFunc(a.ran, func(call model.Call) bool { return call.ID == result.CallID })
					if ran && result.CallID != "call_0" && strings.HasPrefix(result.Text, "[doomstop] This call was not run") {
						t.Errorf("the model was told that %s had not run, and it had", result.CallID)
					}
				}
			}
		})
	}
}

// checkCharged compares the usage events of the key a with the model's own bill.
func (w *modelWorld) checkCharged(t *testing.T) {
	answered := slices.DeleteFunc(w.model.Requests(), func(r *model.Request) bool { return r.Status != 200 })
	var want, got [2]int64
	for _, r := range answered {
		want[0] += r.Usage.Prompt()
		want[1] += r.Usage.Output
	}
	rig.Eventually(t, "the usage of every ask", func() bool { return len(w.events("a", events.Usage)) >= len(answered) })
	for _, used := range w.events("a", events.Usage) {
		got[0] += used.InputTokens
		got[1] += used.OutputTokens
	}
	rig.Equal(t, got, want)
}

func TestBlockedCallsNeverReachTheAgent(t *testing.T) {
	t.Parallel()
	w := newModelWorld(t, perKey(1000))

	for _, prompt := range []string{loop, chattyLoop, sameIDLoop} {
		w.each(t, prompt, func(t *testing.T, a *agent, asks func() []*model.Request) {
			rig.Contains(t, a.say(prompt).work(), model.FinalAnswer)
			rig.Equal(t, len(a.ran), 2)
			rig.Equal(t, len(asks()), 7) // six steps of the ladder, and the final one
			rig.Equal(t, asks()[6].Told("This run has been stopped"), true)

			rig.Contains(t, a.say("It is back up. Try again.").work(), model.FinalAnswer)
			rig.Equal(t, len(a.ran), 4)
		})
	}

	w.each(t, "with no sign of failure", func(t *testing.T, a *agent, _ func() []*model.Request) {
		a.tool = func(model.Call) string { return "The invoice service did not answer." }
		rig.Equal(t, lastWords(t, a.say(loop).work()), model.FinalAnswer)
		rig.Equal(t, len(a.ran), 3)
	})

	w.each(t, "over two gateways", func(t *testing.T, a *agent, _ func() []*model.Request) {
		a.gateways = w.gateways
		if a.chained || a.api == model.Gemini { // nothing in their histories names the run
			a.named()
		}
		rig.Equal(t, lastWords(t, a.say(loop).work()), model.FinalAnswer)
		if !a.chained { // whose requests do not show the repeat
			rig.Equal(t, len(a.ran), 2)
		}
	})

	w.each(t, "the model recovers, and another gateway goes on", func(t *testing.T, a *agent, _ func() []*model.Request) {
		a.say(recovering)
		for range 3 {
			a.step()
		}
		a.gateways = w.gateways[1:]
		rig.Equal(t, a.work(), allDone)
		rig.Equal(t, len(a.ran), 3)
		rig.Equal(t, a.ran[2].Args, fromArchive)
	})

	for i, through := range w.gateways {
		w.each(t, fmt.Sprint("one of two calls is blocked, and gateway ", i, " goes on"), func(t *testing.T, a *agent, asks func() []*model.Request) {
			a.say(mixed)
			for range 3 {
				a.step()
			}
			a.gateways = []*gateway{through}
			rig.Equal(t, a.work(), allDone)
			rig.Equal(t, len(a.ran), 3)
			rig.Equal(t, a.ran[2].Args, fromArchive)
			rig.Equal(t, asks()[3].Told(`also called fetch_invoice with {"id":"INV-1"}. This call was not run.`), i == 0)
		})
	}

	w.each(t, "the upstream refuses to go on", func(t *testing.T, a *agent, _ func() []*model.Request) {
		rig.Contains(t, a.say(unaskable).work(), "Attempt 3.", "[doomstop] This call was not run.")
		rig.Equal(t, len(a.ran), 2)
		a.say("Look, it is in the archive.").step()
	})
	w.checkCharged(t)
}

func TestABlockWithNoObserveBeforeItHolds(t *testing.T) {
	t.Parallel()
	w := newModelWorld(t, "rules: {repeat_failing: {observe: off, block: 2}}")
	a := newAgent(t, wire{api: model.Chat, stream: true}, w.gateways[0])
	rig.Equal(t, lastWords(t, a.say(loop).work()), model.FinalAnswer)
	rig.Equal(t, len(a.ran), 1)
}

func TestTokensAreCountedForNothing(t *testing.T) {
	t.Parallel()
	w := newModelWorld(t, perKey(0.000001))
	for _, route := range []string{"POST /v1/messages/count_tokens?beta=true", "POST /v1/responses/input_tokens", "POST /v1beta/models/g:countTokens"} {
		w.gateways[0].call(route, "", ask(""), "X-Api-Key", "secret-a").expect(t, 200, "okens")
	}
	rig.Equal(t, len(w.events("a", events.Usage)), 0)
}

func TestHealthyRunsAreLeftAlone(t *testing.T) {
	t.Parallel()
	w := newModelWorld(t, "")
	w.each(t, "ten steps", func(t *testing.T, a *agent, asks func() []*model.Request) {
		rig.Equal(t, a.say(healthy).work(), allDone)
		rig.Equal(t, len(asks()), 11)
	})
	w.checkCharged(t)

	runs := len(wires())
	rig.Eventually(t, "the last text", func() bool { return len(w.events("a", events.Text)) == runs })
	for kind, want := range map[events.Type]int{events.Turn: 1, events.Usage: 11, events.ToolCall: 10, events.ToolResult: 10, events.Text: 1} {
		sessions := map[string]int{}
		for _, e := range w.events("a", kind) {
			sessions[e.SessionID]++
			if e.Await || e.Output != nil || e.Text != nil {
				t.Fatalf("a healthy session waited, or sent its words: %+v", e)
			}
		}
		rig.Equal(t, len(sessions), runs)
		for session, count := range sessions {
			if count != want {
				t.Errorf("%s has %d events of type %s, want %d", session, count, kind, want)
			}
		}
	}
}
