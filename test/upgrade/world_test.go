// Package upgrade_test runs a released build, and then this one on what that has stored.
package upgrade_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/rig"
)

// A release is a commit whose stored data must keep opening.
type release struct {
	commit string
	// lostCharge is what its gateway's journal holds for the request that crashOldGateway loses.
	lostCharge events.Money
	// refusal is what it says when it is started again after the upgrade.
	refusal string
}

// eachRelease runs a test on each release, beside the others.
func eachRelease(t *testing.T, test func(*testing.T, release)) {
	t.Parallel()
	for name, r := range map[string]release{
		"version 1": {commit: "6a4e4a5", lostCharge: events.Dollar, refusal: "format version 3"},
		"version 2": {commit: "d3d2a21", lostCharge: events.Dollar, refusal: "version 3"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, r)
		})
	}
}

var building sync.Mutex

// released builds a commit of this repository, once, into the user's cache.
func released(t *testing.T, commit string) string {
	rig.Need(t, "git", "tar")
	building.Lock()
	defer building.Unlock()
	cache, err := os.UserCacheDir()
	rig.Must(t, err)
	binary := filepath.Join(cache, "doomstop", "release-"+commit, "doomstop")
	if _, err := os.Stat(binary); err == nil {
		return binary
	}
	source, archive := t.TempDir(), filepath.Join(t.TempDir(), "source.tar")
	run(t, rig.Root(t), "git", "archive", "--output", archive, commit)
	run(t, source, "tar", "-xf", archive)
	run(t, source, "go", "build", "-buildvcs=false", "-o", binary, "./cmd/doomstop")
	return binary
}

func run(t *testing.T, dir, program string, args ...string) {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

type world struct {
	*rig.Rig
	t      *testing.T
	binary string // of the released build
}

// newWorld has no topics: the released build creates those that it knows.
func newWorld(t *testing.T, r release, start func() (*rig.Broker, error)) *world {
	binary := released(t, r.commit)
	broker, err := start()
	rig.Must(t, err)
	t.Cleanup(broker.Close)
	return &world{Rig: broker.Bare(t), t: t, binary: binary}
}

// old starts a command of the released build.
func (w *world) old(args ...string) *rig.Process {
	return rig.StartBinary(w.t, w.binary, w.Env("operator"), args...)
}

func (w *world) oldProcessor(dataDir string, args ...string) *rig.Process {
	return w.old(append([]string{"run", "--data-dir", dataDir, "--http", "127.0.0.1:0", "--partitions", "6"}, args...)...)
}

// stepCost is what each step costs, in the price list of either build.
const stepCost = events.Dollar / 100

// began is the time of every session's step 0.
var began = time.Now().UTC()

// step returns one step of a session of the key "k". Its result is the end of an event. Steps say
// that they are a millisecond apart, so that a slow upgrade does not make a loop look like polling.
func step(session string, n int, arguments, result string) []string {
	at := began.Add(time.Duration(n) * time.Millisecond).Format(time.RFC3339Nano)
	head := fmt.Sprintf(`{"session_id":%q,"key_id":"k","time":%q,"step":%d,"call_id":"c%[3]d","id":`, session, at, n)
	return []string{
		head + fmt.Sprintf(`"u%d","type":"usage","model":"gpt-4.1","input_tokens":1000,"output_tokens":1000}`, n),
		head + fmt.Sprintf(`"c%d","type":"tool_call","tool":"fetch","arguments":%s}`, n, arguments),
		head + fmt.Sprintf(`"r%d","type":"tool_result",%s}`, n, result),
	}
}

const timedOut = `"status":"error","output":"timed out after 30s"`

func repeat(session string, from, to int, result string) (lines []string) {
	for n := from; n <= to; n++ {
		lines = append(lines, step(session, n, `{"id":1}`, result)...)
	}
	return lines
}

const ladder = "2 observe, 3 block, 4 block, 5 block, 6 stop"

// told returns what each session has been told, in order and without redeliveries.
func (w *world) told() map[string]string {
	w.AwaitCommits()
	commands, _ := w.Control()
	told := map[string]string{}
	for _, c := range commands {
		entry := strings.TrimSpace(fmt.Sprint(c.Step, " ", c.Action))
		told[c.SessionID] = strings.TrimPrefix(told[c.SessionID]+", "+entry, ", ")
	}
	return told
}

// records decodes the lines of JSON that are of one kind.
func records[T any](t *testing.T, lines, kind string) (found []T) {
	for line := range bytes.Lines([]byte(lines)) {
		if gjson.GetBytes(line, "kind").Str == kind {
			var record T
			rig.Must(t, json.Unmarshal(line, &record))
			found = append(found, record)
		}
	}
	return found
}

// spent returns what a key has spent in all, by this build's account.
func (w *world) spent(key string) events.Money {
	type budget struct {
		Spent events.Money `json:"spent_usd"`
	}
	lines := records[budget](w.t, w.Run("budget", "show", "--key-id", key, "--format", "json"), "budget")
	if len(lines) == 0 {
		return 0
	}
	return lines[0].Spent
}

// listed returns the commands in the JSON of a replay.
func listed(t *testing.T, replayed string) (list []string) {
	for _, c := range records[events.Command](t, replayed, events.KindCommand) {
		list = append(list, fmt.Sprint(c.SessionID, " ", c.Step, " ", c.Action, " ", c.ID))
	}
	return list
}
