// Package ways_test sends one run by every way in, to one real processor, and expects one verdict.
//
// DOOMSTOP_TEST_ROUNDS says how many rounds of runs to draw. A failure shows the run and what was
// drawn for it, and -only plays it again by itself.
package ways_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/replay"
	"github.com/doomstop/doomstop/test/rig"
)

var only = flag.String("only", "", "play only the trials whose \"RUN by WAY\" matches this, and show the events of those that fail")

// A way is one way in.
type way struct {
	name string
	send func(*world, *trial) error
	// A live way runs in real time, and must keep a blocked call from the agent.
	live bool
	// native is set for a program that never writes its calls as text.
	native bool
	ids    []string
	// mayLack is what its senders are known to leave out.
	mayLack []omission
}

func ways() []way {
	anyIDs := []string{uniqueIDs, numberedIDs, emptyIDs, oneID}
	anything := []omission{outputs, arguments, content, words, usage, someResults}
	all := []way{
		{name: "events", send: sendEvents, ids: []string{uniqueIDs, numberedIDs}, mayLack: anything},
		{name: "GenAI spans", send: sendSpans(genAI{}), ids: anyIDs, mayLack: anything},
		{name: "OpenInference spans", send: sendSpans(openInference{}), ids: anyIDs, mayLack: anything},
	}
	for _, api := range []api{chat{}, responses{}, messages{}, gemini{}} {
		all = append(all,
			way{name: api.name(), send: sendThroughGateway(api, false), live: true, ids: anyIDs, mayLack: []omission{usage, words}},
			way{name: api.name() + " stream", send: sendThroughGateway(api, true), live: true, ids: append(anyIDs, api.streamIDs()...), mayLack: []omission{usage, words}},
			way{name: api.name() + " log", send: writeConversation(api), ids: anyIDs, mayLack: []omission{usage, words, someResults}})
	}
	for _, p := range programs() {
		all = append(all,
			way{name: p.name + " hooks", send: p.sendHooks, live: true, native: true, ids: p.ids, mayLack: []omission{usage, words}},
			way{name: p.name + " log", send: p.writeLog, native: true, ids: p.ids, mayLack: []omission{usage, words, someResults}})
	}
	return all
}

// A verdict is a run's first block or stop. The zero value is none.
type verdict struct {
	action events.Action
	rule   string
	step   int
	atCall bool
}

func (v verdict) String() string {
	if v == (verdict{}) {
		return "no interruption"
	}
	return fmt.Sprintf("%s by %s at step %d", v.action, v.rule, v.step)
}

func verdictOf(c *events.Command, step int) verdict {
	if c.Action != events.Block && c.Action != events.Stop {
		return verdict{}
	}
	return verdict{action: c.Action, rule: cmp.Or(c.Rule, string(c.Reason)), step: step, atCall: c.Tool != ""}
}

// judge folds a run's plain events. Every way in is held to the result.
func judge(t *testing.T, r run, pace time.Duration) (first verdict) {
	plain := &trial{name: "plain"}
	step := 0
	history := func(_ context.Context, fold func(*replay.Entry) error) error {
		for _, s := range plainSteps(r, pace) {
			for _, fields := range plain.eventsOf(s) {
				e, err := events.Decode([]byte(encode(fields)))
				rig.Must(t, err)
				if e.Type == events.Usage {
					step = s.number
				}
				rig.Must(t, fold(&replay.Entry{Event: e}))
			}
		}
		return nil
	}
	result, err := replay.Fold(t.Context(), history, replay.Options{Control: func(c events.Control, _ *replay.Entry) error {
		if c.Command != nil {
			first = cmp.Or(first, verdictOf(c.Command, step))
		}
		return nil
	}})
	rig.Must(t, err)
	result.Close()
	return first
}

func rounds(t *testing.T) int {
	n, err := strconv.Atoi(cmp.Or(os.Getenv("DOOMSTOP_TEST_ROUNDS"), "1"))
	rig.Must(t, err)
	return n
}

func TestGeneratedRunsGetOneVerdict(t *testing.T) {
	var runs []run
	for round := range rounds(t) {
		runs = append(runs, generate(uint64(round))...)
	}
	compare(t, runs)
}

func TestRealRunsGetOneVerdict(t *testing.T) { compare(t, sampleCorpus(t, rounds(t))) }

func compare(t *testing.T, runs []run) {
	picked, err := regexp.Compile(*only)
	rig.Must(t, err)
	var trials []*trial
	wanted := map[*trial]verdict{}
	for i, r := range runs {
		byPace := map[time.Duration]verdict{}
		for _, pace := range []time.Duration{quick, 3 * time.Second, 40 * time.Second} {
			byPace[pace] = judge(t, r, pace)
		}
		if quiet := (byPace[quick] == verdict{}); r.healthy && !quiet || r.stuck && quiet {
			t.Errorf("%s: its plain events draw %v\n%v", r.name, byPace[quick], r)
			continue
		}
		for _, trial := range plan(i, r) {
			want := byPace[trial.pace]
			if !picked.MatchString(trial.String()) {
				continue
			}
			if trial.leftOut != nothing && want != (verdict{}) {
				continue // it is healthy only at another pace
			}
			if want.step > 0 { // enough to show a verdict that comes late
				trial.run.steps = r.steps[:min(len(r.steps), want.step+3)]
			}
			wanted[trial] = want
			trials = append(trials, trial)
		}
	}

	w := newWorld(t, trials)
	w.play(trials)
	got := w.outcomes()
	shown := map[string]bool{}
	for _, trial := range trials {
		if got[trial.name] == nil {
			t.Fatalf("%v: no event arrived", trial)
		}
		fault := trial.fault(got[trial.name].verdict, wanted[trial])
		if fault == "" {
			continue
		}
		t.Errorf("%v: %s\n(%s)", trial, fault, strings.Join(trial.drawn, "; "))
		if *only != "" {
			t.Logf("its events:\n%s", &got[trial.name].events)
		}
		if !shown[trial.run.name] {
			t.Logf("%s:\n%v", trial.run.name, trial.run)
		}
		shown[trial.run.name] = true
	}
	t.Logf("%d runs in %d trials", len(runs), len(trials))
}

// plan sends a run whole by every way. A healthy one goes again by each, with something left out.
func plan(index int, r run) (trials []*trial) {
	add := func(w way, whole bool) {
		t := &trial{name: fmt.Sprintf("run%d-%s-%t", index, strings.ReplaceAll(w.name, " ", "-"), whole), run: r, way: w, pace: quick}
		seed := fnv.New64a()
		fmt.Fprint(seed, t.name)
		t.random = rand.New(rand.NewPCG(seed.Sum64(), 1))
		if !whole {
			t.leftOut = draw(t, "left out", w.mayLack...)
		}
		if !w.live {
			t.pace = draw(t, "pace", quick, 3*time.Second, 40*time.Second)
		}
		trials = append(trials, t)
	}
	for _, w := range ways() {
		if w.native && r.actsInText() {
			continue
		}
		add(w, true)
		if r.healthy {
			add(w, false)
		}
	}
	return trials
}

func (t *trial) String() string { return t.run.name + " by " + t.way.name }

func (t *trial) fault(got, want verdict) string {
	switch {
	case got.String() != want.String():
		return fmt.Sprintf("got %v, want %v", got, want)
	case t.way.live && want.atCall && t.refusedAt != want.step:
		return fmt.Sprintf("%v, but the first call that was refused is at step %d", got, t.refusedAt)
	case want == verdict{} && t.refusedAt > 0:
		return fmt.Sprintf("step %d was refused, with no command", t.refusedAt)
	}
	return ""
}
