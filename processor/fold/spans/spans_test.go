package spans_test

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/importers/otlp"
	"github.com/doomstop/doomstop/events/importers/otlp/otlptest"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/seeded"
)

type (
	Span       = otlptest.Span
	Attributes = otlptest.Attributes
	Run        = otlptest.Run
)

const cent = events.Dollar / 100

// An outcome is what the folds of all sessions made of some exports.
type outcome struct {
	cost                   events.Money
	steps, calls, sessions int
	blocked, stopped       bool
}

// fold takes exports as the processors do, and stores each session's state after every one.
func fold(t rapid.TB, exports ...[]Span) outcome {
	var o outcome
	var folder session.Folder
	decoder := events.Decoder{Borrow: true}
	p := policy.Default()
	stored := map[string][]byte{}
	known := otlp.Placements{}
	for _, spans := range exports {
		var export otlp.Export
		if err := export.AddProtobuf(otlptest.Protobuf(spans...)); err != nil || export.Rejected > 0 {
			t.Fatal(err, export.Cause)
		}
		for trace, told := range export.Placements() {
			known[trace] = known[trace].Then(told)
		}
		states := map[string]*session.State{}
		for e := range export.Events(known) {
			state := states[e.SessionID]
			if state == nil {
				state = new(session.State)
				states[e.SessionID] = state
				if err := state.Decode(bytes.Clone(stored[e.SessionID])); err != nil {
					t.Fatal(err)
				}
			}
			record, _ := e.Encode()
			if err := decoder.Decode(record, &e); err != nil {
				t.Fatal(err)
			}
			o.add(&e, folder.Fold(p, state, &e, otlptest.Start().UnixMilli()))
			clear(record) // as a worker uses its buffers again
		}
		for id, state := range states {
			stored[id] = state.Encode(nil)
		}
	}
	o.sessions = len(stored)
	return o
}

func (o *outcome) add(e *events.Event, out *session.Output) {
	o.cost += out.Spend
	if out.NewStep {
		o.steps++
	}
	if e.Type == events.ToolCall && !out.Repeat {
		o.calls++
	}
	for _, c := range out.Commands {
		o.blocked = o.blocked || c.Action == events.Block
		o.stopped = c.Action == events.Stop || o.stopped && c.Action != events.Resume
	}
}

func apart(spans []Span) [][]Span { return slices.Collect(slices.Chunk(spans, 1)) }

func byEnd(lists ...[]Span) []Span {
	all := slices.Concat(lists...)
	slices.SortStableFunc(all, func(a, b Span) int { return int(1000 * (a.To - b.To)) })
	return all
}

func without(spans []Span, keys ...string) []Span {
	gone := Attributes{}
	for _, key := range keys {
		gone[key] = nil
	}
	spans = slices.Clone(spans)
	for i := range spans {
		spans[i] = spans[i].With(gone)
	}
	return spans
}

func only(spans []Span, operation string) []Span {
	return slices.DeleteFunc(slices.Clone(spans), func(s Span) bool { return s.Attributes["gen_ai.operation.name"] != operation })
}

func TestALoopIsStoppedAndPaidOnceHoweverItIsTraced(t *testing.T) {
	run := Run{Trace: 1, Session: "s", Steps: 8}
	genAI, openInference := run.GenAI(), run.OpenInference()
	siblings := slices.Clone(openInference)
	for i := range siblings {
		siblings[i].Parent = 1
	}
	rootOnly := append(without(genAI[:16], "gen_ai.conversation.id"), genAI[16])
	for name, spans := range map[string][]Span{
		"GenAI":                       genAI,
		"OpenInference":               openInference,
		"one within the other":        byEnd(genAI, openInference),
		"side by side":                byEnd(genAI, siblings),
		"no messages":                 without(genAI, "gen_ai.input.messages", "gen_ai.output.messages"),
		"no ids":                      without(genAI, "gen_ai.response.id", "gen_ai.tool.call.id"),
		"no spans of tools":           only(genAI, "chat"),
		"no session":                  without(genAI, "gen_ai.conversation.id"),
		"a session only on the root":  rootOnly,
		"a session only on the model": byEnd(only(genAI, "chat"), without(only(genAI, "execute_tool"), "gen_ai.conversation.id")),
	} {
		want := outcome{cost: 8 * cent, steps: 8, calls: 8, sessions: 1, blocked: true, stopped: true}
		for way, exports := range map[string][][]Span{"whole": {spans}, "twice": {spans, spans}, "apart": apart(spans)} {
			if got := fold(t, exports...); got != want {
				t.Errorf("%s, %s: %+v", name, way, got)
			}
		}
		backward := slices.Clone(spans)
		slices.Reverse(backward)
		if got := fold(t, apart(backward)...); got.cost != want.cost || got.calls < 8 || !got.stopped {
			t.Errorf("%s, backward: %+v", name, got)
		}
	}
}

func TestAnyOrderAndAnyRetriesCountEachCallOnce(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		run := Run{Trace: 1, Session: "s", Steps: rapid.IntRange(1, 12).Draw(t, "steps"), Healthy: rapid.Bool().Draw(t, "healthy")}
		second := run.OpenInference()
		named := rapid.Bool().Draw(t, "both name the session")
		if !named {
			second = without(second, "session.id")
		}
		// Without ids, calls whose spans are shuffled cannot always be paired.
		withIDs := rapid.Bool().Draw(t, "both have call ids")
		for i := 0; withIDs && i < len(second); i += 2 {
			id := second[i].Attributes["llm.output_messages.0.message.tool_calls.0.tool_call.id"]
			second[i+1] = second[i+1].With(Attributes{"tool.id": id})
		}
		spans := rapid.Permutation(append(run.GenAI(), second...)).Draw(t, "order")
		var exports [][]Span
		for len(spans) > 0 {
			size := rapid.IntRange(1, len(spans)).Draw(t, "size")
			exports = append(exports, spans[:size])
			spans = spans[size:]
			if rapid.Bool().Draw(t, "retry") {
				exports = append(exports, rapid.SampledFrom(exports).Draw(t, "retried"))
			}
		}
		got := fold(t, exports...)
		if got.cost != events.Money(run.Steps)*cent || got.calls < run.Steps {
			t.Fatalf("%+v", got)
		}
		if run.Healthy && (got.blocked || got.stopped) || named && withIDs && got.calls != run.Steps {
			t.Fatalf("%+v", got)
		}
	})
}

func TestARetryOfALongExportChangesNothing(t *testing.T) {
	spans := Run{Trace: 1, Session: "s", Steps: 2000, Healthy: true}.GenAI()
	if once, twice := fold(t, spans), fold(t, spans, spans); once != twice || once.cost != 2000*cent {
		t.Errorf("%+v, and then %+v", once, twice)
	}
}

func TestASumOverModelCallsIsNotAdded(t *testing.T) {
	calls := only(Run{Trace: 1, Session: "s", Steps: 3, Healthy: true}.GenAI(), "chat")
	sum := without(calls, "gen_ai.response.id", "gen_ai.output.messages")[0].With(Attributes{"gen_ai.usage.input_tokens": 3000, "gen_ai.usage.output_tokens": 3000})
	sum.ID, sum.Parent, sum.From, sum.To = 1, 0, 0, 3
	for _, exports := range [][][]Span{{append(calls, sum)}, {calls, {sum}}, {{sum}, calls}, {calls[:1], append(calls[1:], sum)}, {calls[:2], {calls[2], sum}}} {
		if got := fold(t, exports...); got.cost != 3*cent {
			t.Errorf("%d and then the rest: %+v", len(exports[0]), got)
		}
	}
}

func TestParallelCallsAreOneStepAndEqualModelCallsStayApart(t *testing.T) {
	spans := without(Run{Trace: 1, Session: "s", Steps: 8}.GenAI(), "gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.response.id")
	for i := range spans[:16] {
		spans[i].From, spans[i].To = spans[i%2].From, spans[i%2].To
	}
	if got := fold(t, apart(append(spans[:1:1], only(spans, "execute_tool")...))...); got.steps != 1 || got.calls != 8 || got.blocked {
		t.Errorf("tools: %+v", got)
	}
	if got := fold(t, only(spans, "chat")); got.cost != 8*cent {
		t.Errorf("models: %+v", got)
	}
}

func TestHiddenContentIsNoLoop(t *testing.T) {
	testHiddenContent(t, Run{Trace: 1, Session: "s", Steps: 60, Healthy: true})
	testHiddenContent(t, Run{Trace: 1, Session: "s", Steps: 10})
}

func testHiddenContent(t *testing.T, run Run) {
	hidden := run.OpenInference()
	for i, s := range hidden {
		hidden[i] = s.With(Attributes{"input.value": "__REDACTED__", "output.value": "__REDACTED__",
			"llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": "__REDACTED__"})
	}
	off := without(run.GenAI(), "gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.tool.call.arguments", "gen_ai.tool.call.result")
	for _, spans := range [][]Span{hidden, off} {
		if got := fold(t, apart(spans)...); got != (outcome{cost: events.Money(run.Steps) * cent, steps: run.Steps, calls: run.Steps, sessions: 1}) {
			t.Errorf("%+v", got)
		}
	}
}

func TestEachRunOfAConversationIsATurn(t *testing.T) {
	var runs [][]Span
	for i := range 8 {
		runs = append(runs, Run{Trace: i + 1, Session: "s", Steps: 1, From: float64(10 * i)}.GenAI())
	}
	want := outcome{cost: 8 * cent, steps: 8, calls: 8, sessions: 1}
	if got := fold(t, runs...); got != want {
		t.Errorf("in order: %+v", got)
	}
	slices.Reverse(runs)
	if got := fold(t, runs...); got != want {
		t.Errorf("backward: %+v", got)
	}
	// The turn of an earlier run, come late, lifts no stop.
	if got := fold(t, Run{Trace: 9, Session: "s", Steps: 8, From: 100}.GenAI(), runs[0]); !got.stopped {
		t.Errorf("late: %+v", got)
	}
}

func TestALongSessionStaysWithinItsSize(t *testing.T) {
	run := Run{Trace: 1, Session: "s", Steps: 2500, Healthy: true}
	var export otlp.Export
	if err := export.AddProtobuf(otlptest.Protobuf(append(run.GenAI(), run.OpenInference()...)...)); err != nil {
		t.Fatal(err)
	}
	p, err := policy.Parse("policy", "{max_steps: off, max_cost_usd: off}")
	if err != nil {
		t.Fatal(err)
	}
	var folder session.Folder
	var state session.State
	for e := range export.Events(export.Placements()) {
		folder.Fold(p, &state, &e, otlptest.Start().UnixMilli())
	}
	if size := len(state.Encode(nil)); size > session.MaxSingleAgentBytes {
		t.Errorf("it takes %d bytes", size)
	} else {
		t.Logf("it takes %d bytes", size)
	}
}

func TestUsageOnAnUnknownSpanIsChargedUnlessItIsASum(t *testing.T) {
	calls := only(Run{Trace: 1, Session: "s", Steps: 3, Healthy: true}.GenAI(), "chat")
	for i := range calls {
		calls[i] = calls[i].With(Attributes{"gen_ai.operation.name": "ponder"})
	}
	between := Span{Trace: 1, ID: 1, Parent: 2, To: 3, Attributes: Attributes{}}
	sum := calls[0].With(Attributes{"gen_ai.response.id": nil, "gen_ai.output.messages": nil, "gen_ai.usage.input_tokens": 3000, "gen_ai.usage.output_tokens": 3000})
	sum.ID, sum.Parent, sum.From, sum.To = 2, 0, 0, 3
	parallel := slices.Clone(calls)
	for i := range parallel { // each ends later than the one before, and began sooner
		parallel[i].From, parallel[i].To = 1-float64(i)/10, 2+float64(i)/10
	}
	for _, spans := range [][]Span{append(calls, between, sum), parallel} {
		for _, exports := range [][][]Span{{spans}, apart(spans)} {
			if got := fold(t, exports...); got.cost != 3*cent || got.steps != 3 {
				t.Errorf("%d spans in %d exports: %+v", len(spans), len(exports), got)
			}
		}
	}
}
