package workload

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
)

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if math.Abs(got-want) > want*tolerance {
		t.Errorf("%s is %.4g, want %.4g within %.0f%%", what, got, want, 100*tolerance)
	}
}

func decode(t *testing.T, e Event) *events.Event {
	t.Helper()
	decoded, err := events.Decode(e.JSON)
	if err != nil {
		t.Fatalf("%v: %s", err, e.JSON)
	}
	return decoded
}

func TestSizesFollowRealSessions(t *testing.T) {
	w := New(Shape{Seed: 1, Events: 60_000, Sessions: 600})
	var arguments, outputs []float64
	for e := range w.Range(0, w.Events, nil) {
		switch d := decode(t, e); d.Type {
		case events.ToolCall:
			arguments = append(arguments, float64(len(events.Canonical(nil, d.Arguments))))
		case events.ToolResult:
			text, _ := jsontext.AppendUnquote(nil, d.Output)
			outputs = append(outputs, float64(len(text)))
		}
	}
	slices.Sort(arguments)
	slices.Sort(outputs)
	near(t, "the median of arguments", arguments[len(arguments)/2], 71, 0.1)
	near(t, "p90 of arguments", arguments[len(arguments)*9/10], 241, 0.1)
	near(t, "the median of outputs", outputs[len(outputs)/2], 122, 0.1)
	near(t, "p90 of outputs", outputs[len(outputs)*9/10], 1566, 0.1)

	mean := func(table []quantile) (sum float64) {
		const n = 100_000
		for i := range n {
			sum += float64(size(table, (float64(i)+0.5)/n))
		}
		return sum / n
	}
	near(t, "the mean of arguments", mean(w.arguments), 177, 0.05)
	near(t, "the mean of outputs", mean(w.outputs), 917, 0.05)

	share := func(characters string) (sum float64) {
		for i := range characters {
			sum += float64(bytes.Count(w.prose, []byte{characters[i]}))
		}
		return sum / float64(len(w.prose))
	}
	near(t, "the share of digits", share("0123456789"), 0.061, 0.15)
	near(t, "the share of line ends", share("\n"), 0.020, 0.15)
	near(t, "the share of quotes", share(`"`), 0.015, 0.15)
}

func TestOnlyLoopingSessionsRepeatCalls(t *testing.T) {
	w := New(Shape{Seed: 1, Events: 50_000, Sessions: 500, Hashed: true})
	calls, repeating := map[string]bool{}, map[int]bool{}
	for e := range w.Range(0, w.Events, nil) {
		if d := decode(t, e); d.Type == events.ToolCall {
			call := d.SessionID + events.Fingerprint(d.Tool, events.Canonical(nil, d.Arguments))
			if calls[call] {
				repeating[e.Session] = true
			}
			calls[call] = true
		}
	}
	for session := range w.Sessions {
		if repeating[session] != (w.Conduct(session) == Looping) {
			t.Errorf("session %d has conduct %d, and repeating is %t", session, w.Conduct(session), repeating[session])
		}
	}
	near(t, "the share of looping sessions", float64(len(repeating))/float64(w.Sessions), 0.02, 0)
}

func TestAPartIsTheSameAsInTheWhole(t *testing.T) {
	shape := Shape{Seed: 7, Events: 3000, Sessions: 20}
	odd := func(session int) bool { return session%2 == 1 }
	var whole, part []string
	n := 0
	for e := range New(shape).Range(0, shape.Events, nil) {
		if n++; n > 1000 && odd(e.Session) {
			whole = append(whole, string(e.JSON))
		}
	}
	for e := range New(shape).Range(1000, shape.Events, odd) {
		part = append(part, string(e.JSON))
	}
	if len(part) == 0 || !slices.Equal(part, whole) {
		t.Errorf("the part (%d events) differs from its place in the whole (%d)", len(part), len(whole))
	}
}
