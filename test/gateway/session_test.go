package gateway_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/rig"
)

var plainChat = wire{api: model.Chat}

func TestSessionsAreNamedAsProgramsNameThem(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	g := w.gateway(t.TempDir(), "")
	cases := []struct {
		fields  string
		headers []string
		want    string
	}{
		{fields: `"session_id":7,`, headers: []string{"X-Session-Id", "other"}, want: "7/"},
		{headers: []string{"X-Claude-Code-Session-Id", "claude"}, want: "claude/"},
		{headers: []string{"X-Claude-Code-Session-Id", "claude", "X-Claude-Code-Agent-Id", "helper"}, want: "claude/helper"},
		{fields: `"metadata":{"user_id":"{\"session_id\":\"in-body\"}"},`, want: "in-body/"},
		{headers: []string{"Session-Id", "codex", "Thread-Id", "codex"}, want: "codex/"},
		{headers: []string{"Session_id", "codex", "Thread_id", "worker"}, want: "codex/worker"},
		{headers: []string{"X-Session-Id", "child", "X-Parent-Session-Id", "opencode"}, want: "opencode/child"},
		{headers: []string{"X-Session-Id", "grandchild", "X-Parent-Session-Id", "child"}, want: "opencode/grandchild"},
		{want: events.Unattached + "a/"},
	}
	for i, c := range cases {
		body := strings.Replace(ask(c.fields), "1000", fmt.Sprint(i+1), 1) // the output tells the cases apart
		g.call(completions, "a", body, c.headers...).expect(t, 200)
	}
	rig.Eventually(t, "the usage", func() bool { return len(w.events("a", events.Usage)) == len(cases) })
	for _, used := range w.events("a", events.Usage) {
		rig.Equal(t, used.SessionID+"/"+used.AgentID, cases[used.OutputTokens-1].want)
	}
}

func TestRequestsOutsideARunNeverAddUp(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "max_steps: 3\nmax_cost_usd: 0.02\n"+perKey(10))
	g := w.gateway(t.TempDir(), patient)
	for range 10 {
		g.chat("a", "").expect(t, 200, "Hello")
	}
	g.quiet()
	w.Settle()
	commands, _ := w.Control()
	rig.Equal(t, len(commands), 0)
	rig.Equal(t, w.spent("acme", "a"), w.upstream.spent())
	sessions := map[string]bool{}
	for _, used := range w.events("a", events.Usage) {
		sessions[used.SessionID] = true
	}
	rig.Equal(t, len(sessions), 1)
}

func TestARequestSentAgainIsNotRepeatedText(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	g := w.gateway(t.TempDir(), patient)
	for range 20 {
		g.chat("a", `"session_id":"probe",`).expect(t, 200, "Hello")
	}
	g.quiet()
	rig.Equal(t, len(w.events("a", events.Text)), 1)
}

func TestRepeatedTextEndsARunThatAHarnessKeepsAlive(t *testing.T) {
	t.Parallel()
	w := newModelWorld(t, "")
	a := newAgent(t, wire{api: model.Messages, stream: true}, w.gateways[0]).named().say("It is in the archive.")
	for range 30 {
		r := a.send()
		if r.status == 403 {
			r.expect(t, 403, "doom_loop")
			return
		}
		a.history = append(a.history, hear(t, a.wire, r.expect(t, 200).body).entries...)
		a.say("Stop hook feedback: keep going.")
	}
	t.Error("the run was never stopped")
}

func TestStops(t *testing.T) {
	t.Parallel()
	w := newModelWorld(t, "tenants: {zeta: {allow_final_response: false, max_steps: 8}}")
	one, other := w.gateways[0], w.gateways[1]

	t.Run("a retry never lifts a stop", func(t *testing.T) {
		a := newAgent(t, plainChat, one).named().say(loop)
		opening := a.fork()
		a.step()
		a.step()
		a.say("Reminder: be brief.") // as a framework adds between steps
		last := a.fork()
		rig.Equal(t, lastWords(t, a.work()), model.FinalAnswer)
		for i := range 70 { // the processor forgets the ids of the run's own events
			w.Publish(fmt.Sprintf(`{"type":"session_end","tenant":"acme","session_id":%q,"id":"filler-%d"}`, t.Name(), i))
		}
		for _, g := range []*gateway{one, one, other, other} {
			for _, retry := range []*agent{last, opening} {
				retry.gateways = []*gateway{g}
				r := retry.send().expect(t, 403, "session_stopped", "doom_loop")
				rig.Equal(t, r.header.Get("X-Should-Retry"), "false")
			}
		}
		last.say("It is back up. Try again.").step()
		rig.Equal(t, len(last.ran), 3)
	})

	t.Run("a request for a title neither lifts a stop nor ends a streak", func(t *testing.T) {
		a := newAgent(t, plainChat, one).named().say(loop)
		title := func(n int) reply {
			return one.call(completions, "a", fmt.Sprintf(`{"model":"gpt-5","messages":[{"role":"user","content":"Title %d"}]}`, n), a.headers...)
		}
		for n := range 2 {
			a.step()
			title(n).expect(t, 200)
		}
		rig.Equal(t, lastWords(t, a.work()), model.FinalAnswer)
		rig.Equal(t, len(a.ran), 2)
		title(2).expect(t, 403)
	})

	t.Run("only a person's prompt lifts a stop", func(t *testing.T) {
		a := newAgent(t, plainChat, one).named().say(loop)
		a.history = append(a.history,
			`{"role":"assistant","tool_calls":[{"id":"w","function":{"name":"ScheduleWakeup","arguments":"{\"prompt\":\"Look again.\"}"}}]}`,
			`{"role":"tool","tool_call_id":"w","content":"Scheduled."}`)
		rig.Equal(t, lastWords(t, a.work()), model.FinalAnswer)
		for _, text := range []string{"Look again.", "Another Claude session sent a message:\nTry once more."} {
			a.fork().say(text).send().expect(t, 403, "session_stopped")
		}
		a.say("Try once more.").step()
	})

	t.Run("a sub-agent is stopped alone", func(t *testing.T) {
		child := newAgent(t, plainChat, one).named().say(loop)
		child.headers = append(child.headers, "X-Claude-Code-Agent-Id", "child")
		rig.Equal(t, lastWords(t, child.work()), model.FinalAnswer)
		child.say("Try again.").send().expect(t, 403)
		root := newAgent(t, plainChat, one).named().say(healthy)
		root.tool = invoices
		rig.Equal(t, root.work(), allDone)
	})

	t.Run("an operator's stop gets one final turn, which can be retried", func(t *testing.T) {
		a := newAgent(t, plainChat, one).named().say(healthy)
		a.step()
		w.Run("session", "stop", t.Name(), "--tenant", "acme", "--why", "It went wrong.")
		a.gateways = []*gateway{w.launchBefore(w.model.URL+"/v1", t.TempDir(), patient).ready()}
		a.headers = append(a.headers, "X-Fail", "once")
		a.send().expect(t, 500)
		a.named()
		rig.Equal(t, lastWords(t, a.work()), model.FinalAnswer)
		a.say("Go on.").send().expect(t, 403, "operator")
	})

	for _, wire := range wires() {
		t.Run("with no final response "+wire.String(), func(t *testing.T) {
			a := newAgent(t, wire, one).say(chattyLoop)
			a.key = "z"
			a.step()
			a.step()
			a.send().expect(t, 403, "session_stopped")
		})
	}

	t.Run("the calls of the step that reaches a cap do not run", func(t *testing.T) {
		a := newAgent(t, wire{api: model.Chat, stream: true}, one).say(healthy)
		a.key = "z"
		a.tool = invoices
		for range 7 {
			a.step()
		}
		a.send().expect(t, 403, "max_steps")
	})
}

func TestAStopEndsWithItsSession(t *testing.T) {
	t.Parallel()
	w := newModelWorld(t, "session_ttl: 3s\n")
	a := newAgent(t, plainChat, w.gateways[0]).named().say(loop)
	again := a.fork()
	a.work()
	rig.Eventually(t, "the session to expire", func() bool {
		r := again.send()
		return r.status == 200 && strings.Contains(r.body, `"tool_calls"`)
	})
}

func TestAForgottenStopIsAskedAbout(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "allow_final_response: false\n")
	w.processor.AwaitLog("policy in force")
	w.Run("session", "stop", "old", "--tenant", "acme", "--why", "It went wrong.")
	var noise []string
	for i := range 21_000 { // more commands than a gateway reads when it starts
		noise = append(noise, fmt.Sprintf(`{"type":"ping","tenant":"zeta","session_id":"s%d","id":"p","await":true}`, i))
	}
	w.Publish(noise...)
	w.Settle()
	g := w.gateway(t.TempDir(), patient)
	g.chat("a", `"session_id":"old",`).expect(t, 403, "operator")
	g.chat("a", `"session_id":"new",`).expect(t, 200)
	g.chat("a", `"session_id":"new",`).expect(t, 200)
	rig.Equal(t, len(w.events("a", events.Ping)), 2)
}

func TestCompactionsAreReported(t *testing.T) {
	t.Parallel()
	w := newModelWorld(t, "")
	a := newAgent(t, plainChat, w.gateways[0]).say(healthy)
	a.tool = func(call model.Call) string { return strings.Repeat(call.Args, 50) }
	for range 6 {
		a.step()
	}
	a.history = append(a.history[:1], a.history[len(a.history)-2:]...) // the first call goes too
	a.step()
	a.headers = []string{"X-Session-Id", w.events("a", events.Turn)[0].SessionID}
	a.history = nil
	a.say("This session is being continued from a previous conversation. " + healthy).step()

	rig.Eventually(t, "the last call", func() bool { return len(w.events("a", events.ToolCall)) == 8 })
	rig.Equal(t, len(w.events("a", events.Turn)), 1)
	compactions := w.events("a", events.Compaction)
	rig.Equal(t, len(compactions), 2)
	for _, e := range compactions {
		rig.Equal(t, e.SessionID, a.headers[1])
	}
}

func TestSteerAndEscalate(t *testing.T) {
	t.Parallel()
	w := newModelWorld(t, perKey(100)+`
rules: {repeat_failing: {observe: 2, steer: 3, escalate: 4, block: 6, stop: 7}}
escalation: {model: gpt-5.4, max: 1}
`)
	w.each(t, "each is followed for one step", func(t *testing.T, a *agent, asks func() []*model.Request) {
		if !a.chained {
			a.gateways = w.gateways
		}
		if a.api == model.Gemini { // it has no call ids by which two gateways could know one run
			a.named()
		}
		rig.Equal(t, lastWords(t, a.say(loop).work()), model.FinalAnswer)
		rig.Equal(t, len(a.ran), 5)
		for i, ask := range asks()[:5] {
			rig.Equal(t, ask.Told("[doomstop]"), i == 3 || i == 4 && a.chained) // whose history keeps the advice
		}
		for i, ask := range asks() {
			rig.Equal(t, ask.Model == "gpt-5.4", i == 4)
		}
	})
	w.checkCharged(t)
}
