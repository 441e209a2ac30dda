// Package e2e_test runs the binary against a broker: the embedded one, or the one that
// DOOMSTOP_TEST_BROKER names.
package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/rig"
)

var broker *rig.Broker

func TestMain(m *testing.M) { rig.Main(m, &broker) }

const partitions = 3

type world struct {
	*rig.Rig
	t   *testing.T
	dir string
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	return &world{broker.Rig(t, topics.Layout{Partitions: partitions}), t, t.TempDir()}
}

func (w *world) start(policy string) *rig.Process {
	var args []string
	if policy != "" {
		args = []string{"--policy", rig.File(w.t, "policy.yaml", policy)}
	}
	p := w.Processor(w.dir, args...)
	p.AwaitLog("policy in force")
	return p
}

// loop returns steps from to to of a session that repeats a failing call at 10 cents a step.
func loop(session string, from, to int) (lines []string) {
	for step := from; step <= to; step++ {
		head := fmt.Sprintf(`{"session_id":%q,"step":%d,"call_id":"c%d","type":`, session, step, step)
		lines = append(lines, head+`"usage","cost_usd":0.1}`, head+`"tool_call","tool":"fetch","arguments":{"id":"private"}}`, head+`"tool_result","status":"error","output":"private"}`)
	}
	return lines
}

const ladder = "2 observe, 3 block, 4 block, 5 block, 6 stop"

// expect settles, and checks all that a session has been told.
func (w *world) expect(session, want string) {
	w.t.Helper()
	w.Settle()
	commands, _ := w.Control()
	var got []string
	for _, c := range commands {
		if c.SessionID == session {
			got = append(got, strings.TrimSpace(fmt.Sprint(c.Step, " ", c.Action)))
		}
	}
	if strings.Join(got, ", ") != want {
		w.t.Fatalf("%s was told %q, want %q", session, got, want)
	}
}

// commandIDs returns the sorted ids of the sessions' commands in lines of JSON.
func commandIDs(t *testing.T, lines string) (ids []string) {
	for line := range strings.Lines(lines) {
		var c events.Command
		rig.Must(t, json.Unmarshal([]byte(line), &c))
		if c.Kind == events.KindCommand && c.SessionID != "" {
			ids = append(ids, c.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (w *world) expectLiveIDs(replayed string) {
	w.t.Helper()
	live, want := commandIDs(w.t, w.Run("tail", "--no-follow", "--format", "json")), commandIDs(w.t, replayed)
	if w.t.Logf("%d commands", len(live)); len(live) == 0 || !slices.Equal(live, want) {
		w.t.Fatalf("%d commands live and %d replayed, or their ids differ", len(live), len(want))
	}
}
