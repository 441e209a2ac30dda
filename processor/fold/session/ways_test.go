package session

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/seeded"
)

// reportStep returns one step as one way in reports it. Each has its own labels and ids.
func reportStep(via events.Via, step int, a attempt) []events.Event {
	label := string(via) + strconv.Itoa(step)
	return []events.Event{
		{Via: via, Type: events.Usage, KeyID: string(via), Step: events.Step(label), Cost: new(events.Dollar)},
		{Via: via, Type: events.ToolCall, Step: events.Step(label), CallID: label, Await: true, Tool: a.tool, Arguments: []byte(a.arguments)},
		{Via: via, Type: events.ToolResult, CallID: label, Status: a.status, Output: []byte(strconv.Quote(a.output))},
	}
}

func TestARunThatTwoWaysReportCountsOnce(t *testing.T) {
	p := policy.Default()
	seeded.Check(t, func(t *rapid.T) {
		r := newRuntime(p, habits{})
		var steps int64
		spent := map[string]events.Money{}
		want := map[string]events.Money{}
		for range rapid.IntRange(1, 4).Draw(t, "prompts") {
			r.pace(time.Hour)()
			ways := rapid.SampledFrom([][]events.Via{{events.ViaHook, events.ViaGateway}, {events.ViaHook}, {events.ViaGateway}}).Draw(t, "ways")
			for _, via := range ways {
				r.send(events.Event{Via: via, Type: events.Turn, Source: events.Human})
			}
			for range rapid.IntRange(1, 5).Draw(t, "steps") {
				r.pace(2 * time.Minute)()
				steps++
				want[string(ways[len(ways)-1])] += events.Dollar
				for _, via := range rapid.Permutation(ways).Draw(t, "order") {
					for _, e := range reportStep(via, int(steps), work(int(steps))) {
						if got := r.send(e); e.Await && (len(got) != 1 || got[0].Action != events.Allow) {
							t.Fatalf("%+v got %+v", e, got)
						}
						spent[e.KeyID] += r.folder.out.Spend
						must(t, r.state.Decode(r.state.Encode(nil)))
					}
				}
			}
		}
		sum := r.state.Summary()
		if sum.Steps != steps || sum.ToolCalls != steps || spent["hook"] != want["hook"] || spent["gateway"] != want["gateway"] {
			t.Fatalf("%d steps gave %+v, and spent %v of %v", steps, sum, spent, want)
		}
	})
}

func TestTheHookSaysWhoseAPromptIs(t *testing.T) {
	r := newRuntime(policy.Default(), habits{})
	prompt := func(source events.Source) (stopped bool) {
		r.send(events.Event{Via: events.ViaHook, Type: events.Turn, Source: source})
		r.send(events.Event{Via: events.ViaGateway, Type: events.Turn, Source: events.Human})
		return slices.ContainsFunc(r.send(reportStep(events.ViaHook, 0, work(0))[1]), refuses)
	}
	prompt(events.Human)
	for step := range 6 {
		for _, e := range reportStep(events.ViaGateway, step, timeout) {
			r.send(e)
		}
	}
	if !prompt(events.Agent) {
		t.Error("a wake-up lifted the stop")
	}
	if prompt(events.Human) {
		t.Error("a person's prompt left the stop in force")
	}
}
