package gateway_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/rig"
)

// patient keeps a slow machine from changing which step meets which command.
const patient = "await_timeout: 1m\n"

// An agent is a plain loop: it runs whatever the model asks for, and resends its history.
type agent struct {
	g                    *gateway
	key, session, script string
	history              []string
	ran                  int
}

func (a *agent) say(text string) {
	a.history = append(a.history, fmt.Sprintf(`{"role":"user","content":%q}`, text))
}

func (a *agent) body() string {
	return fmt.Sprintf(`{"model":"m","max_tokens":1000,"script":%q,"tools":[{"type":"function","function":{"name":"fetch_invoice"}}],"messages":[%s]}`,
		a.script, strings.Join(a.history, ","))
}

func (a *agent) send() reply {
	return a.g.call(completions, a.key, a.body(), "X-Session-Id", a.session)
}

// take adds a reply and its tools' results to the history, and returns the answer if it is one.
func (a *agent) take(t testing.TB, r reply) (answer string) {
	var wire struct {
		Choices []struct {
			Message jsontext.Value `json:"message"`
		} `json:"choices"`
	}
	var message struct {
		Content string `json:"content"`
		Calls   []struct {
			ID string `json:"id"`
		} `json:"tool_calls"`
	}
	rig.Must(t, json.Unmarshal([]byte(r.expect(t, 200).body), &wire))
	rig.Must(t, json.Unmarshal(wire.Choices[0].Message, &message))
	a.history = append(a.history, string(wire.Choices[0].Message))
	for _, call := range message.Calls {
		a.ran++
		result := "Error: the invoice service timed out"
		if a.script == "work" {
			result = fmt.Sprintf("invoice %d is paid", a.ran)
		}
		a.history = append(a.history, fmt.Sprintf(`{"role":"tool","tool_call_id":%q,"content":%q}`, call.ID, result))
	}
	return message.Content
}

func TestAgents(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "tenants: {zeta: {allow_final_response: false, max_steps: 8}}")
	g := w.gateway(t.TempDir(), patient)
	lastSeen := func() string { in := w.upstream.last(); return in.Messages[len(in.Messages)-1].Content }

	for _, script := range []string{"loop", "loop with one id"} {
		t.Run("a "+script+" ends with a final answer", func(t *testing.T) {
			a := &agent{g: g, key: "a", session: script, script: script}
			a.say("Fetch invoice 1")
			answer := ""
			for answer == "" && a.ran < 20 {
				before := a.ran
				answer = a.take(t, a.send())
				if told := strings.Contains(lastSeen(), "timed out\n\n[doomstop] "); told != (before >= 3) {
					t.Fatalf("after %d calls the model read %q", before, lastSeen())
				}
			}
			if a.ran != 6 || answer != "I could not fetch the invoice." {
				t.Fatalf("ran the tool %d times, and the answer is %q", a.ran, answer)
			}
			whole := a.history
			a.history = whole[:len(whole)-1]
			if r := a.send().expect(t, 403, "session_stopped", "doom_loop"); r.header.Get("X-Should-Retry") != "false" {
				t.Error("the refusal may be retried")
			}
			a.history = whole
			a.say("It is back up. Try again.")
			if a.take(t, a.send()); a.ran != 7 {
				t.Error("a person's new turn did not lift the stop")
			}
		})
	}

	t.Run("a policy without a final response refuses at once", func(t *testing.T) {
		a := &agent{g: g, key: "z", session: "loop", script: "loop"} // another tenant's session of the same name
		a.say("Fetch invoice 1")
		for range 6 {
			a.take(t, a.send())
		}
		a.send().expect(t, 403, "session_stopped")
	})

	t.Run("a step cap ends a run with no extra step", func(t *testing.T) {
		a := &agent{g: g, key: "z", session: "capped", script: "work"}
		a.say("Check every invoice")
		for range 8 {
			a.take(t, a.send())
		}
		a.send().expect(t, 403, "max_steps")
	})

	t.Run("a failed final turn can be retried", func(t *testing.T) {
		a := &agent{g: g, key: "c", session: "retried", script: "loop"}
		a.say("Fetch invoice 1")
		for range 6 {
			a.take(t, a.send())
		}
		a.script = "fail"
		a.send().expect(t, 500)
		a.script = "loop"
		a.send().expect(t, 200, "I could not")
	})

	t.Run("resent history counts once", func(t *testing.T) {
		a := &agent{g: g, key: "b", session: "long", script: "fail"}
		a.say("Check every invoice")
		a.send().expect(t, 500)
		for step := range 100 {
			if a.script = "fail"; step%10 == 5 {
				a.send().expect(t, 500)
			}
			a.script = "work"
			a.take(t, a.send())
		}
		rig.Eventually(t, "the last call", func() bool { return len(w.events("b", events.ToolCall)) >= 100 })
		for kind, want := range map[events.Type]int{events.Turn: 1, events.Usage: 100, events.ToolCall: 100, events.ToolResult: 99} {
			found := w.events("b", kind)
			if len(found) != want {
				t.Errorf("%d events of type %s, want %d", len(found), kind, want)
			}
			for _, e := range found {
				if e.Await || e.Output != nil {
					t.Fatalf("a healthy session waited, or sent an output: %+v", e)
				}
			}
		}
	})
}
