package session

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/spans"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/seeded"
)

func somePolicy(t *rapid.T) *policy.Policy {
	p, err := policy.Parse("policy", rapid.SampledFrom([]string{"", "mode: strict", "enforce: false", "rules: {stall: {enforce: false}}",
		"{max_steps: 8, max_cost_usd: 2, max_cost_window: turn, max_agents: 3}", "tools: {a: {loop_key: [q]}, b: {loop_key: false}}",
		"{escalation: {model: big}, rules: {repeat_failing: {steer: 2, escalate: 3, block: 4}, repeat_text: {steer: 2}}}"}).Draw(t, "policy"))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// someEvents draws from few values, so that they collide, in any order that a runtime might send.
func someEvents(t *rapid.T) (all []*events.Event) {
	pick := func(values ...string) string { return rapid.SampledFrom(values).Draw(t, "value") }
	step := 1
	for i := range rapid.IntRange(20, 150).Draw(t, "events") {
		step += rapid.IntRange(0, 1).Draw(t, "advance")
		e, err := events.Decode(fmt.Appendf(nil, `{"session_id":"s","id":"e%d","step":%d,"agent_id":%q,"call_id":%q,"await":%s,"time":%d,%s}`,
			i, step-rapid.IntRange(0, 9).Draw(t, "late")/9, pick("", "", "", "", "x", "y"), pick("c1", "c2"), pick("false", "false", "true"), 1_790_000_000+i*i/9, pick(
				`"type":"tool_call","tool":"a","arguments":{"q":"secret"}`, `"type":"tool_call","tool":"a","arguments":{"q":"secret"}`,
				`"type":"tool_result","status":"error","output":"secret"`, `"type":"tool_call","tool":"a","arguments":{"q":"SECRET"}`,
				`"type":"usage","cost_usd":0.1`, `"type":"usage","input_tokens":9000,"response_id":"r"`, `"type":"tool_call","tool":"b"`,
				`"type":"tool_result","output":"secret"`, `"type":"tool_result","status":"blocked"`, `"type":"turn","source":"retry"`, `"type":"turn"`, `"type":"session_end"`,
				`"type":"text","text":"secret"`, `"type":"text","text":"`+strings.Repeat("secret ", 50)+`"`, `"type":"compaction"`,
				`"type":"turn","source":"unknown","output":"the secret that was asked for"`, `"type":"text","text":"<read>secret</read>"`,
				`"type":"tool_call","tool":"a","arguments":{"command":"sleep 3"}`,
				`"type":"tool_result","output":`+strconv.Quote(page(step%3)), `"type":"tool_result","output":[]`)))
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, e)
	}
	return all
}

func TestStoringAndRedeliveryChangeNothing(t *testing.T) {
	var stored, other State // they carry what earlier rounds left in them
	seeded.Check(t, func(t *rapid.T) {
		p := somePolicy(t)
		var kept State
		var data []byte
		for _, e := range someEvents(t) {
			want := slices.Clone(new(Folder).Fold(p, &kept, e, 1).Commands)
			stored, other = other, stored
			if err := stored.Decode(data); err != nil {
				t.Fatal(err)
			}
			got := new(Folder).Fold(p, &stored, e, 1).Commands
			again := new(Folder).Fold(p, &stored, e, 1)
			if data = stored.Encode(nil); !reflect.DeepEqual(got, want) || !bytes.Equal(data, kept.Encode(nil)) || !again.Repeat {
				t.Fatalf("after %+v: %+v, want %+v", e, got, want)
			}
			answer := slices.DeleteFunc(want, func(c events.Command) bool { return c.EventID != e.ID })
			if e.Await && (len(answer) == 0 || len(again.Commands) != 1 || again.Commands[0].ID != answer[len(answer)-1].ID) || !e.Await && len(again.Commands) > 0 {
				t.Fatalf("%+v was answered with %+v, and then with %+v", e, answer, again.Commands)
			}
		}
	})
}

func TestCommandsKeepTheirPromises(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		p := somePolicy(t)
		var s State
		var spent events.Money
		ids, observed := map[string]bool{}, map[string]bool{}
		for _, e := range someEvents(t) {
			out := new(Folder).Fold(p, &s, e, 1)
			if spent += out.Spend; s.Summary().Cost != spent || out.Spend < 0 {
				t.Fatalf("the cost is %s after spending %s", s.Summary().Cost, spent)
			}
			for _, c := range out.Commands {
				text, err := events.Control{Command: &c}.Encode()
				switch refusal := c.Action == events.Block || c.Action == events.Stop; {
				case err != nil || ids[c.ID] || bytes.Contains(bytes.ToLower(text), []byte("secret")):
					t.Fatalf("%s repeats an id or quotes content (%v)", text, err)
				case refusal && !p.For("").Enforce:
					t.Fatalf("shadow mode gave %s", text)
				case c.Action == events.Block && !observed[c.AgentID]:
					t.Fatalf("%s came before any observe", text)
				}
				ids[c.ID], observed[c.AgentID] = true, observed[c.AgentID] || c.Action == events.Observe
			}
		}
	})
}

func TestDamagedStateIsRefusedOrHarmless(t *testing.T) {
	p := policy.Default()
	seeded.Check(t, func(t *rapid.T) {
		var s State
		for _, e := range someEvents(t) {
			new(Folder).Fold(p, &s, e, 1)
		}
		data := s.Encode(nil)
		if s.Decode(data[:rapid.IntRange(1, len(data)-1).Draw(t, "cut")]) == nil {
			t.Fatal("a cut state was read")
		}
		data[rapid.IntRange(0, len(data)-1).Draw(t, "at")] ^= rapid.ByteMin(1).Draw(t, "flip")
		if s.Decode(data) == nil && s.Decode(s.Encode(nil)) != nil {
			t.Fatal("a state that was read cannot be stored")
		}
	})
}

// Each agent's tables are filled with the longest entries that they take.
func TestStateIsBounded(t *testing.T) {
	p, err := policy.Parse("policy", "{max_steps: off, max_cost_usd: off, enforce: false}")
	must(t, err)
	const callsEach = 700
	long := strings.Repeat("x", events.MaxIdentifier-10)
	size := func(subAgents, rounds int) (largest int) {
		var s State
		var folder Folder
		for i := range rounds * callsEach {
			n := strconv.Itoa(i)
			e := events.Event{Type: events.ToolCall, SessionID: "s", ID: n, Await: true, Step: events.Step(n), Tool: long + n, CallID: n, Arguments: []byte(n)}
			if subAgents > 0 {
				e.AgentID = long + strconv.Itoa(i/callsEach%subAgents)
			}
			folder.Fold(p, &s, &e, 1)
			e.ID = "r" + n
			switch at := i % callsEach; {
			case at == 250:
				e.Type = events.Compaction
				folder.Fold(p, &s, &e, 1)
			case at < 550:
				e.Type = events.ToolResult
				e.Status = []events.Status{events.OK, events.Failed}[at/500]
				e.Output = []byte(strconv.Quote(page(i)))
				folder.Fold(p, &s, &e, 1)
			case at < 570:
				e.Type = events.Turn
				e.Source = events.Unknown
				e.Output = []byte(strconv.Quote(page(i)))
				folder.Fold(p, &s, &e, 1)
			case at == callsEach-1:
				largest = max(largest, len(s.Encode(nil)))
			}
		}
		return largest
	}
	if got := size(0, 20); got > MaxSingleAgentBytes-spans.MaxBytes {
		t.Errorf("one agent takes %d bytes", got)
	}
	// Each sub-agent of a crowd takes the same room.
	few, more := size(crowd+10, crowd+10), size(crowd+20, crowd+20)
	if all := few + (more-few)/10*(policy.MaxAgentsLimit-crowd-10) + 8*mostRetired; all > MaxStateBytes {
		t.Errorf("%d sub-agents take %d bytes", policy.MaxAgentsLimit, all)
	}
}

func TestAnEventsOwnDateExpiresNothing(t *testing.T) {
	var s State
	for _, year := range []int{2026, 2099, 2026} {
		e := events.Event{Type: events.Usage, Step: "1", Cost: new(events.Dollar), Time: time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)}
		new(Folder).Fold(policy.Default(), &s, &e, 1_790_000_000_000)
	}
	if got := s.Summary().Cost; got != 3*events.Dollar {
		t.Errorf("the cost is %s", got)
	}
}

// Whatever is read as a state can be folded into, and stored again.
func FuzzStoredState(f *testing.F) {
	p := policy.Default()
	r := newRuntime(p, habits{})
	for i := range 6 {
		r.try("", work(i))
		r.try("a", timeout)
	}
	f.Add(r.state.Encode(nil))
	story, err := os.ReadFile("testdata/version1-agents.txt")
	must(f, err)
	version1, err := base64.StdEncoding.DecodeString(regexp.MustCompile(`restore \d+ (.*)`).FindStringSubmatch(string(story))[1])
	must(f, err)
	f.Add(version1)
	f.Fuzz(func(t *testing.T, data []byte) {
		var row Row
		if row.Decode(data) == nil {
			row.Summary()
		}
		Shrink(data, 1)
		r := newRuntime(p, habits{})
		if r.state.Decode(data) != nil {
			return
		}
		r.state.Summary()
		for _, agent := range []string{"", "a", "b"} {
			r.try(agent, timeout)
			r.try(agent, work(0))
		}
		must(t, r.state.Decode(r.state.Encode(nil)))
	})
}
