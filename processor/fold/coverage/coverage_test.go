package coverage_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/coverage"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/seeded"
)

// words are the events that a script may name. N stands for the step's number, and W for a new word.
var words = map[string]string{
	"usage":     `"type":"usage","key_id":"k","model":"gpt-4.1","input_tokens":9,"output_tokens":9`,
	"mark":      `"type":"usage","key_id":"k"`,
	"guess":     `"type":"usage","key_id":"k","model":"gpt-4.1","estimated":true`,
	"embed":     `"type":"usage","key_id":"k","model":"text-embedding-3-small","input_tokens":9`,
	"unread":    `"type":"usage","key_id":"k","cost_usd":1,"span":{"trace":"tN","id":"sN","start":"2026-11-12T09:00:00Z","end":"2026-11-12T09:00:00Z","unread":"x.tokens"}`,
	"call":      `"type":"tool_call","tool":"t","call_id":"cN","arguments":{"q":"W"}`,
	"same":      `"type":"tool_call","tool":"t","call_id":"cN","arguments":{}`,
	"keyed":     `"type":"tool_call","tool":"t","call_id":"cN","loop_key":"W"`,
	"bare":      `"type":"tool_call","tool":"t","call_id":"cN"`,
	"result":    `"type":"tool_result","call_id":"cN","output":"W"`,
	"failure":   `"type":"tool_result","call_id":"cN","status":"error"`,
	"mute":      `"type":"tool_result","call_id":"cN"`,
	"stray":     `"type":"tool_result","call_id":"other","output":"W"`,
	"text":      `"type":"text","text":"W"`,
	"prompt":    `"type":"turn"`,
	"retry":     `"type":"turn","source":"retry"`,
	"message":   `"type":"turn","source":"unknown","output":"W"`,
	"ping":      `"type":"ping","key_id":"k"`,
	"hookfault": `"type":"ping","key_id":"k","message":"no space left"`,
}

// A fleet folds sessions, and stores each one's state after every event.
type fleet struct {
	t      rapid.TB
	policy *policy.Policy
	folder session.Folder
	stored map[string][]byte
	byKey  map[string]coverage.Counts
	step   int
	clock  int64
}

func newFleet(t rapid.TB) *fleet {
	return &fleet{t: t, policy: policy.Default(), stored: map[string][]byte{}, byKey: map[string]coverage.Counts{}, clock: 1_790_000_000_000}
}

// play folds steps that each have the same events. The word "pause" is a minute's.
func (f *fleet) play(sessionID string, steps int, script ...string) {
	for range steps {
		f.step++
		word := strings.Map(func(digit rune) rune { return 'k' + digit - '0' }, fmt.Sprint(f.step))
		for _, name := range script {
			f.clock += 500
			if name == "pause" {
				f.clock += 60_000
				continue
			}
			fields := strings.NewReplacer("N", fmt.Sprint(f.step), "W", word).Replace(words[name])
			f.fold(fmt.Sprintf(`{"session_id":%q,"step":%d,%s}`, sessionID, f.step, fields))
		}
	}
}

func (f *fleet) fold(line string) {
	e, err := events.Decode([]byte(line))
	if err != nil {
		f.t.Fatal(line, err)
	}
	var state session.State
	if err := state.Decode(bytes.Clone(f.stored[e.SessionID])); err != nil {
		f.t.Fatal(err)
	}
	if out := f.folder.Fold(f.policy, &state, e, f.clock); !out.Coverage.IsZero() {
		f.byKey[out.KeyID] = f.byKey[out.KeyID].Plus(out.Coverage)
	}
	f.stored[e.SessionID] = state.Encode(nil)
}

// summary is that of the only key with traffic.
func (f *fleet) summary() coverage.Summary {
	if len(f.byKey) != 1 {
		f.t.Fatalf("the traffic went to %+v", f.byKey)
	}
	counts := f.byKey["k"].Plus(f.byKey[events.Default])
	return counts.Summarize(f.policy.For("").Alerts.UnjudgedRuns.Alarm().Rings(counts))
}

func TestWhatEachKindOfRuntimeLacks(t *testing.T) {
	for _, c := range []struct {
		name            string
		sessions, steps int
		script, want    string
	}{
		{"everything", 2, 30, "usage call result", "guarded 60"},
		{"the key only on usage, which comes last", 20, 3, "call result usage", "guarded 60"},
		{"identities for arguments", 2, 30, "usage keyed result", "guarded 60"},
		{"a loop that runs on after its stop", 2, 30, "usage same failure", "guarded 60"},
		{"a plain chat", 2, 30, "message usage text", "guarded 60"},
		{"a chat of usage and prompts", 2, 30, "prompt usage", "guarded 60"},
		{"actions as text", 2, 30, "usage text message", "guarded 60"},
		{"results as user messages", 2, 30, "usage call message", "guarded 60"},
		{"one-shot requests", 60, 1, "usage", "guarded 60"},
		{"embeddings", 2, 30, "embed", "guarded 60"},
		{"calls and usage", 2, 30, "usage call", "partial 60 results"},
		{"results that say nothing", 2, 30, "usage call mute", "partial 60 results"},
		{"results that pair with nothing", 6, 10, "usage call stray", "partial 60 results"},
		{"no usage", 2, 30, "call result", "partial 60 usage"},
		{"usage that only marks steps", 2, 30, "mark call result", "partial 60 usage"},
		{"guessed usage", 2, 30, "guess call result", "partial 60 usage"},
		{"usage that is not read", 60, 1, "unread", "partial 60 usage"},
		{"a chat of usage alone, at a person's pace", 2, 30, "usage pause", "partial 0 calls"},
		{"short runs of usage alone", 12, 5, "usage", "partial 0 calls"},
		{"long runs of usage alone", 2, 30, "usage", "unguarded 0 calls"},
		{"retries of usage alone", 2, 30, "retry usage", "unguarded 0 calls"},
		{"no arguments", 20, 3, "usage bare result", "unguarded 0 arguments"},
		{"no arguments in parallel calls", 20, 3, "usage bare bare", "unguarded 0 arguments results"},
		{"a hook that cannot write", 2, 30, "hookfault ping", "unguarded 0 calls usage"},
	} {
		f := newFleet(t)
		for n := range c.sessions {
			f.play(fmt.Sprint("s", n), c.steps, strings.Fields(c.script)...)
		}
		s := f.summary()
		got := fmt.Sprint(s.State, " ", s.Judged)
		for _, gap := range s.Gaps {
			got += " " + string(gap.Part)
		}
		if got != c.want || s.Steps != 60 {
			t.Errorf("%s: got %q of %d steps, want %q of 60", c.name, got, s.Steps, c.want)
		}
	}
}

func TestRequestsOutsideAnyRunLackNothing(t *testing.T) {
	f := newFleet(t)
	f.play(events.Unattached+"k", 50, "usage")
	if s := f.summary(); s.State != coverage.Guarded || s.Judged != 50 {
		t.Errorf("got %+v", s)
	}
}

func TestASessionThatGoesDarkIsNoticedIfItsRuntimeSendsText(t *testing.T) {
	f := newFleet(t)
	f.play("s", 3, "usage", "text", "call", "result")
	f.play("s", 20, "usage")
	if s := f.summary(); s.State != coverage.Unguarded || s.Missing.Calls != 20 {
		t.Errorf("got %+v", s)
	}
}

func TestALongTalkAmongRunsThatReportTheirCallsRingsNoAlarm(t *testing.T) {
	f := newFleet(t)
	f.play("talk", 25, "usage")
	f.play("work", 240, "usage", "call")
	if s := f.summary(); s.State != coverage.Partial || s.Gaps[0].Part != coverage.Calls || s.Missing.Calls != 25 {
		t.Errorf("got %+v", s)
	}
}

// Whatever else a runtime leaves out, and in whichever order a step's events come.
func TestARuntimeThatReportsItsCallsHasEveryStepJudged(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		f := newFleet(t)
		sendsText := rapid.Bool().Draw(t, "text")
		steps := rapid.IntRange(0, 40).Draw(t, "steps")
		for range steps {
			script := []string{"usage"}
			if rapid.Bool().Draw(t, "calls") {
				script = append(script, "call")
			}
			if sendsText {
				script = append(script, "text")
			}
			f.play("s", 1, rapid.Permutation(script).Draw(t, "order")...)
		}
		f.play("s", 1, "usage", "call")
		if s := f.summary(); s.Steps != int64(steps)+1 || s.Judged != s.Steps || s.Missing.Usage > 0 || s.State == coverage.Unguarded {
			t.Fatalf("got %+v", s)
		}
	})
}

func TestAnyEventsGiveFiguresThatAddUp(t *testing.T) {
	names := []string{"pause"}
	for name := range words {
		names = append(names, name)
	}
	slices.Sort(names)
	seeded.Check(t, func(t *rapid.T) {
		f := newFleet(t)
		f.play("s", 1, "usage")
		for range rapid.IntRange(0, 8).Draw(t, "scripts") {
			f.play("s", rapid.IntRange(1, 12).Draw(t, "steps"), rapid.SliceOfN(rapid.SampledFrom(names), 1, 4).Draw(t, "script")...)
		}
		c := f.byKey["k"]
		negatives := c.With(coverage.Counts{}, func(a, b int64) int64 { return min(a, b) })
		if !negatives.IsZero() || c.SeenLate > c.Unseen || c.Unseen > c.Steps || c.Metered > c.Steps || c.BareSteps > c.BareCalls || c.BareCalls > c.Calls {
			t.Fatalf("got %+v", c)
		}
	})
}
