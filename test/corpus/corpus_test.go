// Package corpus_test measures detection on real sessions with known outcomes.
package corpus_test

import (
	"compress/gzip"
	"context"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/transcript"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/replay"
	"github.com/doomstop/doomstop/sinks/report"
	"github.com/doomstop/doomstop/test/outside"
	"github.com/doomstop/doomstop/test/rig"
)

type outcome struct {
	source  string
	success bool
	first   *events.Command // the first block or stop
	cost    events.Money
}

func fold(t *testing.T, text string, files ...string) map[string]*outcome {
	p, err := policy.Parse("policy", text)
	rig.Must(t, err)
	sessions := map[string]*outcome{}
	history := func(ctx context.Context, fn func(*replay.Entry) error) error {
		return replay.Files(&transcript.Reader{Problem: func(p *transcript.Problem) { t.Error(p) }}, files...)(ctx, func(e *replay.Entry) error {
			if sessions[e.Event.SessionID] == nil {
				sessions[e.Event.SessionID] = &outcome{source: e.Label.Source, success: *e.Label.Success}
			}
			return fn(e)
		})
	}
	result, err := replay.Fold(t.Context(), history, replay.Options{Policy: p, Control: func(c events.Control, _ *replay.Entry) error {
		if s := sessions[c.Command.SessionID]; s.first == nil && (c.Command.Action == events.Block || c.Command.Action == events.Stop) {
			s.first = new(*c.Command)
		}
		return nil
	}})
	rig.Must(t, err)
	defer result.Close()
	rig.Must(t, result.Sessions(func(s *report.Session) error {
		sessions[s.ID].cost = s.Cost
		return nil
	}))
	return sessions
}

func TestDetection(t *testing.T) {
	// For each source: successful, failed, then interrupted and caught in each mode.
	counts := map[string]*[6]int{}
	for mode, text := range []string{"", "mode: strict"} {
		for id, s := range fold(t, text, outside.Corpus(t)...) {
			failed := 1
			if s.success {
				failed = 0
			}
			for _, source := range []string{s.source, "total"} {
				if counts[source] == nil {
					counts[source] = new([6]int)
				}
				counts[source][failed] += 1 - mode
				if s.first != nil {
					counts[source][2+2*mode+failed]++
				}
			}
			if s.success && s.first != nil && mode == 0 {
				t.Logf("interrupted %s at step %s: %s", id, s.first.Step, report.Sentence(s.first))
			}
		}
	}
	table := report.NewTable("SOURCE", "SUCCESSFUL", "FAILED", "INTERRUPTED", "CAUGHT", "STRICT: INTERRUPTED", "CAUGHT")
	for _, source := range slices.Sorted(maps.Keys(counts)) {
		row := []string{source}
		for _, n := range counts[source] {
			row = append(row, strconv.Itoa(n))
		}
		table.Row(row...)
	}
	t.Log("\n" + table.String())
	if all := counts["total"]; all[2]*1113 > 2*all[0] || all[3]*667 < 180*all[1] {
		t.Errorf("interrupted %d of %d successful sessions, and caught %d of %d failed ones", all[2], all[0], all[3], all[1])
	}
}

func TestStrictBlocksWhereOpenRouterDoes(t *testing.T) {
	data, err := os.ReadFile(outside.Path(t, "corpus/openrouter-first-block.json"))
	rig.Must(t, err)
	var want map[string]events.Step
	rig.Must(t, json.Unmarshal(data, &want))
	for id, s := range fold(t, "mode: strict", outside.Corpus(t)...) {
		var got events.Step
		if s.first != nil {
			got = s.first.Step
		}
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
	sessions := fold(t, "", path)
	file, err := os.Open(path)
	rig.Must(t, err)
	defer file.Close()
	text, err := gzip.NewReader(file)
	rig.Must(t, err)
	lines := jsontext.NewDecoder(text)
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
		if got := sessions[s.ID].cost; got != want {
			t.Errorf("%s cost $%s, want $%s", s.ID, got, want)
		}
	}
}
