package corpus_test

import (
	"compress/gzip"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/replay/report"
	"github.com/doomstop/doomstop/processor/words"
	"github.com/doomstop/doomstop/test/outside"
	"github.com/doomstop/doomstop/test/rig"
)

func TestDetection(t *testing.T) {
	for _, corpus := range []struct {
		dir string
		// The least that is good enough, on so many sessions.
		target report.Outcomes
	}{
		{dir: "corpus", target: report.Outcomes{Successful: 1113, Interrupted: 2, Failed: 667, Caught: 201}},
		{dir: "corpus/long", target: report.Outcomes{Successful: 89, Interrupted: 1, Failed: 310, Caught: 65}},
		{dir: "corpus/labelled", target: report.Outcomes{Successful: 164, Interrupted: 1, Failed: 188, Caught: 18}},
	} {
		t.Run(corpus.dir, func(t *testing.T) {
			files, _ := filepath.Glob(outside.Path(t, corpus.dir+"/*.jsonl.gz"))
			sessions := fold(t, "", asItCame, files...)
			sameCommands(t, sessions, fold(t, "", concealed, files...))
			ours := outcomes(sessions)
			logTable(t, ours, outcomes(fold(t, "mode: strict", asItCame, files...)))
			for id, s := range sessions {
				if c := s.first(events.Block, events.Stop); *s.Success && c.Action != "" {
					t.Logf("interrupted %s at step %s: %s", id, c.Step, report.Sentence(&c))
				}
			}
			got, target := ours[total], corpus.target
			if got.Interrupted*target.Successful > target.Interrupted*got.Successful || got.Caught*target.Failed < target.Caught*got.Failed {
				t.Errorf("got %+v, want at least %+v", *got, target)
			}
		})
	}
}

// Most failures hold no loop, so recall is measured apart, where people have marked repeated steps.
func TestRecallOnPeoplesLabels(t *testing.T) {
	path := outside.Path(t, "corpus/labelled/repairagent.jsonl.gz")
	sessions := fold(t, "", asItCame, path)
	lines := linesOf(t, path)
	all, flagged := map[bool]int{}, map[bool]int{} // by whether it looped
	for range sessions {
		var s struct {
			ID     string `json:"id"`
			Looped bool   `json:"looped"`
		}
		rig.Must(t, json.UnmarshalDecode(lines, &s))
		all[s.Looped]++
		if sessions[s.ID].first(events.Block, events.Stop).Action != "" {
			flagged[s.Looped]++
		}
	}
	t.Logf("blocked or stopped: %d of %d that looped, and %d of %d others", flagged[true], all[true], flagged[false], all[false])
	if 2*flagged[true] < all[true] {
		t.Error("fewer than half of those that looped were caught")
	}
}

func linesOf(t *testing.T, path string) *jsontext.Decoder {
	file, err := os.Open(path)
	rig.Must(t, err)
	t.Cleanup(func() { file.Close() })
	text, err := gzip.NewReader(file)
	rig.Must(t, err)
	return jsontext.NewDecoder(text)
}

const total = "total"

// outcomes counts the sessions of each source, and of all together.
func outcomes(sessions map[string]*session) map[string]*report.Outcomes {
	bySource := map[string]*report.Outcomes{total: {}}
	for _, s := range sessions {
		if bySource[s.Source] == nil {
			bySource[s.Source] = &report.Outcomes{}
		}
		bySource[s.Source].Add(&s.Session)
		bySource[total].Add(&s.Session)
	}
	return bySource
}

func logTable(t *testing.T, ours, strict map[string]*report.Outcomes) {
	table := report.NewTable("SOURCE", "SUCCESSFUL", "INTERRUPTED", "STRICT", "FAILED", "CAUGHT", "STRICT", "STEPS SAVED", "STRICT")
	saved := func(o *report.Outcomes) string {
		return fmt.Sprintf("%.1f%%", 100*float64(o.StepsSaved)/float64(o.FailedSteps))
	}
	for _, source := range slices.Sorted(maps.Keys(ours)) {
		o, s := ours[source], strict[source]
		table.Row(source, words.Count(o.Successful), words.Count(o.Interrupted), words.Count(s.Interrupted),
			words.Count(o.Failed), words.Count(o.Caught), words.Count(s.Caught), saved(o), saved(s))
	}
	t.Log("\n" + table.String())
}

func TestStrictBlocksWhereOpenRouterDoes(t *testing.T) {
	data, err := os.ReadFile(outside.Path(t, "corpus/openrouter-first-block.json"))
	rig.Must(t, err)
	var want map[string]events.Step
	rig.Must(t, json.Unmarshal(data, &want))
	for id, s := range fold(t, "mode: strict", asItCame, outside.Corpus(t)...) {
		got := s.first(events.Block, events.Stop).Step
		if got != want[id] {
			t.Errorf("%s: first block at step %q, want %q", id, got, want[id])
		}
		delete(want, id)
	}
	if len(want) > 0 {
		t.Errorf("not in the corpus: %v", want)
	}
}

func TestCostsAreTheSumOfEachMessage(t *testing.T) {
	path := outside.Path(t, "corpus/swe-mini.jsonl.gz")
	sessions := fold(t, "", asItCame, path)
	lines := linesOf(t, path)
	for range sessions {
		var s struct {
			ID    string  `json:"id"`
			Total float64 `json:"cost_usd"`
			Usage []struct {
				Cost    float64 `json:"cost"`
				BYOK    bool    `json:"is_byok"`
				Details struct {
					Upstream float64 `json:"upstream_inference_cost"`
				} `json:"cost_details"`
			} `json:"usage"`
		}
		rig.Must(t, json.UnmarshalDecode(lines, &s))
		var want events.Money
		for _, u := range s.Usage {
			if want += events.Money(math.Round(u.Cost * 1e9)); u.BYOK {
				want += events.Money(math.Round(u.Details.Upstream * 1e9))
			}
		}
		if want == 0 { // its messages have no cost
			want = events.Money(math.Round(s.Total * 1e9))
		}
		if got := sessions[s.ID].Cost; got != want {
			t.Errorf("%s cost $%s, want $%s", s.ID, got, want)
		}
	}
}
