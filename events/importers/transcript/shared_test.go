package transcript

import (
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/outside"
)

func TestSamplesGiveTheirStepsAndCalls(t *testing.T) {
	for name, want := range map[string][2]int{
		"openai-request.json": {2, 2}, "anthropic-request.json": {2, 2},
		"claude-code.jsonl": {6, 4}, "claude-code-subagent.jsonl": {3, 12},
	} {
		steps, calls := map[events.Step]bool{}, 0
		r := Reader{Problem: func(p *Problem) { t.Error(p) }, Event: func(it *Item) error {
			if it.Event.Step != "" {
				steps[it.Event.Step] = true
			}
			if it.Event.Type == events.ToolCall {
				calls++
			}
			return nil
		}}
		if err := r.Read(t.Context(), outside.Path(t, "samples/"+name)); err != nil {
			t.Fatal(err)
		}
		if got := [2]int{len(steps), calls}; got != want {
			t.Errorf("%s: steps and calls %v, want %v", name, got, want)
		}
	}
}

func TestCorpusIsReadWhole(t *testing.T) {
	files := outside.Corpus(t)
	outcomes, kinds := map[string]bool{}, map[string]int{}
	r := Reader{Problem: func(p *Problem) { t.Error(p) }, Event: func(it *Item) error {
		outcomes[it.Event.SessionID] = *it.Label.Success
		kinds[it.Label.Source+" "+string(it.Event.Status)+string(it.Event.Source)]++
		return nil
	}}
	if err := r.Read(t.Context(), files...); err != nil {
		t.Fatal(err)
	}
	t.Log(kinds)
	if len(outcomes) == 0 || kinds["swe-mini retry"] == 0 || kinds["tau2 retry"] != 0 {
		t.Errorf("%d sessions, %v", len(outcomes), kinds)
	}
}
